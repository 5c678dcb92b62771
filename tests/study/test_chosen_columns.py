"""Columns chosen inside the folds: for wide tables, and for `max_columns`."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import roc_auc_score

import foldwise as fw
from foldwise.data.labels import as_labels
from foldwise.features.recipe import choose_panel
from foldwise.features.training import TrainingRows
from foldwise.schema.frames import as_table
from foldwise.study.tuning.deriving import _quick_booster
from support import shared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def compare(X, y, methods=("logistic",), **options):
    return fw.compare(X, y, list(methods), **{"folds": 3, "progress": False, **options})


def shifted(n_rows, n_shifted, shift, seed=0):
    y = np.arange(n_rows) % 2
    X = np.random.default_rng(seed).normal(size=(n_rows, 600))
    X[:, 100 : 100 + n_shifted] += shift * y[:, None]
    return X, y


def customers(n_rows=600):
    """Only `debt` (or its copy), `plan` and the words of `note` tell."""
    random = np.random.default_rng(0)
    debt, plan, is_angry = random.normal(size=n_rows), *random.integers(2, size=(2, n_rows))
    words = random.choice([f"word{n}" for n in range(200)], (n_rows, 6))
    X = pl.DataFrame(
        {
            **{f"noise{n}": random.normal(size=n_rows) for n in range(4)},
            "shop": [f"shop {n}" for n in random.integers(90, size=n_rows)],
            "debt": debt,
            "debt_again": 2 * debt + random.normal(scale=0.02, size=n_rows),
            "plan": np.array(["basic", "plus"])[plan],
            "note": [
                " ".join([*row, "awful" if angry else "fine"])
                for row, angry in zip(words, is_angry, strict=True)
            ],
        }
    )
    return X, (3 * debt + 3 * plan + 3 * is_angry - 3 > random.logistic(size=n_rows)).astype(int)


@pytest.mark.parametrize(
    ("n_shifted", "shift", "least", "budget"),
    [(4, 1.3, 0.93, None), (4, 1.3, 0.93, 60), (300, 0.3, 0.97, None)],
)
def test_the_folds_choose_between_a_few_columns_and_all(n_shifted, shift, least, budget):
    model = compare(*shifted(100, n_shifted, shift), metric="roc_auc", budget=budget).model
    X, y = shifted(1000, n_shifted, shift, seed=1)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > least


@pytest.mark.parametrize("max_columns", [None, 5])
def test_columns_chosen_from_noise_show_no_skill(max_columns):
    """Chosen on all the rows, five such columns would score about 0.85."""
    studies = [
        compare(*shifted(60, 0, 0, seed), metric="roc_auc", max_columns=max_columns)
        for seed in range(4)
    ]
    assert np.mean([study.estimate.value for study in studies]) < 0.6


def test_a_panel_takes_texts_and_categories_and_no_copies(tmp_path):
    X, y = customers()
    study = compare(X, y, ["logistic", "tree", "blend"], text=["note"], max_columns=3, out=tmp_path)
    panel = study.model.feature_names_in_.tolist()
    assert panel in (["debt", "plan", "note"], ["debt_again", "plan", "note"])
    stored = fw.load(tmp_path / "model.fw")
    np.testing.assert_allclose(stored.predict_proba(X[panel]), study.model.predict_proba(X))
    assert fw.contributions(stored, X[:2]).columns == panel

    results = json.loads((tmp_path / "results.json").read_text())["panel"]
    n_folds = results["folds"]
    assert results["columns"] == panel and results["times_chosen"]["note"] == n_folds
    assert sum(results["times_chosen"].values()) == 3 * n_folds
    assert f"'plan' ({n_folds}/{n_folds})" in " ".join(str(study).split())
    page = (tmp_path / "report.html").read_text()
    assert "Folds that chose it" in page and "awful" in page and "max_columns=3" in page


def test_columns_that_tell_only_together_are_chosen():
    X = np.random.default_rng(0).normal(size=(400, 80))
    model = compare(X, X[:, 17] * X[:, 60] > 0, ["kernel-ridge"], max_columns=2).model
    assert model.feature_names_in_.tolist() == ["x17", "x60"]
    np.testing.assert_array_equal(model.predict(X), model.predict(X[:, [17, 60]]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["copies", "separating", "constant", "gaps"])
def test_degenerate_columns_still_give_the_telling_one(kind):
    random = np.random.default_rng(0)
    y, X = np.arange(900) % 2, random.integers(5, size=(900, 40)).astype(float)
    X[:, 7] += y * (1e6 if kind == "separating" else 2)
    if kind == "copies":
        X[:, 20:] = X[:, [3]]
    elif kind == "constant":
        X[:, 8:] = 1
    elif kind == "gaps":
        X[:, 8:] = np.where(random.random((900, 32)) < 0.99, np.nan, X[:, 8:])
    panel = choose_panel(TrainingRows(as_table(X), as_labels(y, 900)), 3, _quick_booster)
    assert len(set(panel)) == 3 and 7 in panel


@pytest.mark.filterwarnings("error")
def test_levels_that_add_up_to_one_do_not_derail_the_choice():
    frame = pl.read_parquet(shared("tables/credit_g.parquet"))
    table = as_table(frame.drop("target"))
    rows = TrainingRows(table, as_labels(frame["target"], len(frame)))
    panel = [table.schema.names[at] for at in choose_panel(rows, 4, _quick_booster)]
    assert {"checking_status", "duration"} < set(panel)


def test_the_commands_ask_only_for_the_panel(foldwise):
    runtime = pytest.importorskip("onnxruntime")
    X, y = customers()
    X.drop("note").with_columns(left=y).write_csv("all.csv")
    ran = foldwise(
        "compare",
        "all.csv",
        "--target",
        "left",
        "--methods",
        "additive",
        "--folds",
        2,
        "--max-columns",
        2,
        "--out",
        "run",
    )
    assert "It needs only 2 of the 8 columns" in " ".join(ran.out.split()), ran.err
    panel = fw.load("run/model.fw").feature_names_in_.tolist()
    X[panel].with_columns(left=y).write_csv("few.csv")
    assert foldwise("predict", "run/model.fw", "few.csv", "--out", "scored.csv").status == 0
    assert "measures" in json.loads(foldwise("validate", "run/model.fw", "few.csv", "--json").out)
    assert foldwise("export", "run/model.fw", "--out", "model.onnx").status == 0
    assert [each.name for each in runtime.InferenceSession("model.onnx").get_inputs()] == panel


def test_a_panel_keeps_constraints_groups_time_and_weights():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 8))
    weights = (np.arange(400) % 4 == 0).astype(float)
    y = np.where(weights, X[:, 6] + np.sin(4 * X[:, 6]) + X[:, 3] > 0, X[:, 1] > 0)
    rows = {"groups": np.arange(400) // 5, "time": np.arange(400), "sample_weight": weights}
    model = compare(X, y, ["tree"], monotone={0: -1, 6: 1}, max_columns=2, **rows).model
    assert model.feature_names_in_.tolist() == ["x3", "x6"]
    rising = np.column_stack([np.zeros(50), np.linspace(-2, 2, 50)])
    steps = np.diff(model.predict_proba(rising)[:, 1])
    assert steps.min() >= 0 and steps.max() > 0


def test_a_study_resumes_only_with_the_same_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(fw.Study, "report", lambda *_: None)
    X, y = shifted(60, 3, 2)
    runs = [
        compare(X[:, 95:105], y, max_columns=n, n_jobs=jobs, out=tmp_path).to_dict()
        for n, jobs in [(2, 1), (2, 2), (3, 1)]
    ]
    assert [run["reused_tasks"] > 0 for run in runs] == [False, True, False]
    assert (runs[0]["estimate"], runs[0]["panel"]) == (runs[1]["estimate"], runs[1]["panel"])


def test_a_limit_that_does_not_bind_changes_nothing():
    X, y = shifted(60, 3, 2)
    limited, free = (compare(X[:, 98:102], y, max_columns=n).to_dict() for n in (4, None))
    assert limited["panel"] is None and limited["estimate"] == free["estimate"]


def test_a_guest_or_a_bad_limit_is_refused():
    X, y = shifted(20, 0, 0)
    with pytest.raises(ValueError, match="max_columns= cannot limit 'mine'"):
        compare(X, y, [fw.Method(DummyClassifier(), name="mine")], max_columns=2)
    with pytest.raises(ValueError, match="max_columns"):
        compare(X, y, max_columns=0)
