"""A study is reopened from its folder, and its methods are trained again with no search."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise import plots
from support import mixed_table

X, y = mixed_table(240, 2)
X_new, y_new = mixed_table(300, 2, seed=1)
QUICK = {"folds": 3, "progress": False}
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(fw.Study, "_page", lambda self: "<p>A page</p>")


def made_of(model):
    """All of a model that no calibration changes."""
    return sorted(
        (
            member.method,
            member.weight,
            repr(member.estimator.get_params()),
            member.transformer and sorted({kind for kind, _ in member.transformer.derivations()}),
        )
        for member in model._predictor.members
    )


def ratios(seed):
    random = np.random.default_rng(seed)
    cells = random.uniform(1, 9, (400, 3))
    rows = pl.DataFrame(cells, schema=["a", "b", "c"])
    return rows, np.where(cells[:, 0] / cells[:, 1] + random.normal(0, 0.3, 400) > 1, "up", "down")


def test_a_loaded_study_has_the_ranking_predictions_and_plots(tmp_path):
    options = {"costs": {"a": 3}, "test": (X_new, y_new), "out": tmp_path / "run"}
    study = fw.compare(X, y, ["logistic", "tree", "blend"], **options, **QUICK)
    (tmp_path / "run" / "held_out.csv").write_text("edited in a spreadsheet")
    loaded = fw.load_study(tmp_path / "run")
    assert loaded.to_dict() == study.to_dict() and loaded.to_frame().equals(study.to_frame())
    for name in ("winner", "best_method", "estimate", "test", "warnings"):
        assert str(getattr(loaded, name)) == str(getattr(study, name))
    assert study.to_dict()["summary"] in str(loaded) and "logistic" in loaded._repr_html_()
    for method in (None, "tree", "baseline"):
        ours, theirs = (vars(each.predictions(method)) for each in (loaded, study))
        assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)
    for name in ("ranking", "tuning", "roc", "precision_recall", "calibration", "threshold_cost"):
        drawn = [getattr(plots, name)(each, ax=Figure().subplots()) for each in (loaded, study)]
        ours, theirs = ([line.get_xydata().tolist() for line in ax.lines] for ax in drawn)
        assert ours == theirs != []
    with pytest.raises(ValueError, match="needs the study's table"):
        plots.importance(loaded)
    assert loaded.report(tmp_path / "copy.html").read_text().startswith("<p>A page")


def test_a_blend_on_its_own_rows_gets_the_same_members_and_on_new_ones_the_same_recipe(tmp_path):
    (rows, labels), new = ratios(0), ratios(1)
    study = fw.compare(rows, labels, ["logistic", "boosting", "blend"], out=tmp_path, **QUICK)
    assert study.winner == "blend" and study.to_dict()["derived"]
    table = study.model._predictor.rows(new[0])
    again = fw.refit(tmp_path, rows, labels)
    for ours, theirs in zip(again._predictor.members, study.model._predictor.members, strict=True):
        scores = (each.estimator._scores(each.inputs(table)) for each in (ours, theirs))
        assert np.array_equal(*scores)
    live, loaded = (fw.refit(each, *new) for each in (study, fw.load_study(tmp_path)))
    assert made_of(live) == made_of(loaded) == made_of(study.model)
    assert np.array_equal(live.predict_proba(rows), loaded.predict_proba(rows))
    assert [m.method for m in fw.refit(study, *new, "logistic")._predictor.members] == ["logistic"]


def test_calibration_sets_and_promise_are_of_the_new_rows():
    def noisy(seed, n_rows):
        rows, labels = mixed_table(n_rows, 2, seed)
        return rows, np.where(np.random.default_rng(seed).random(n_rows) < 0.5, "a", labels)

    study, (rows, labels) = fw.compare(X, y, ["logistic"], **QUICK), noisy(3, 4000)
    model = fw.refit(study, *noisy(2, 1500))
    assert model.predict_proba(rows)[:, 0].mean() == pytest.approx(np.mean(labels == "a"), abs=0.03)
    covered = model.predict_set(rows, 0.9)[np.arange(4000), (labels == "b") * 1]
    assert covered.mean() == pytest.approx(0.9, abs=0.03)
    promised = model._predictor.origin.promise.estimates["accuracy"]
    assert promised.low < model.score(rows, labels) < promised.high < study.estimate.low


@pytest.mark.parametrize(
    "options",
    [
        {"costs": {"a": 4}},
        {"threshold": 0.3, "positive": "a", "metric": "f1"},
        {"class_weights": {"a": 2}},
        {"order": ["b", "a"], "metric": "qwk"},
        {"monotone": {"size": 1}, "max_columns": 2, "positive": "b"},
        {"settings": {"tree.max_depth": 1}},
    ],
    ids=str,
)
def test_the_rule_and_the_columns_are_kept(options, tmp_path):
    old = fw.compare(X, y, ["tree"], out=tmp_path, **options, **QUICK).model
    new = fw.refit(tmp_path, X_new.select(X.columns[::-1]).with_columns(extra=1), y_new)
    assert made_of(new) == made_of(old) or "monotone" in options
    assert list(new.feature_names_in_) == list(old.feature_names_in_)
    assert str(new.order_) == str(old.order_)
    ours, theirs = (each._predictor.origin.promise for each in (new, old))
    assert ours.names == theirs.names and str(ours.class_weights) == str(theirs.class_weights)
    assert ours.is_for(theirs.decision) or "order" in options
    if "monotone" in options:
        rising = X[[0] * 40].with_columns(size=np.linspace(-2, 3, 40))
        assert new.estimators_[0].monotonic_cst
        assert (np.diff(new.predict_proba(rising)[:, 1]) >= 0).all()


def test_a_tuned_threshold_is_tuned_again_and_infinity_survives(tmp_path):
    options = {"metric": "f1", "threshold": "auto", "settings": {"logistic.C": np.inf}}
    old = fw.compare(X, y, ["logistic"], out=tmp_path, **options, **QUICK).model
    new = fw.refit(tmp_path, X_new, y_new)
    assert None is not new._predictor.decision.threshold != old._predictor.decision.threshold
    assert np.isinf(new.estimators_[0].C)


@pytest.mark.parametrize("rule", [{"capacity": 0.1}, {"min_precision": 0.85}], ids=str)
def test_a_capacity_or_a_minimum_holds_for_the_new_rows(rule, tmp_path):
    def rarer(seed, n_rows):
        rows, labels = mixed_table(n_rows, 2, seed)
        kept = (labels == "a") | (np.random.default_rng(seed).random(n_rows) < 0.4)
        return rows.filter(kept), labels[kept]

    study = fw.compare(
        X, y, ["logistic"], positive="b", test=(X_new, y_new), out=tmp_path, **rule, **QUICK
    )
    assert study.to_dict()["test"]["constraint"] is not None
    (rows, labels), model = rarer(3, 6000), fw.refit(tmp_path, *rarer(2, 3000))
    flagged = model.predict(rows) == "b"
    if "capacity" in rule:
        assert flagged.mean() == pytest.approx(0.1, abs=0.02)
    else:
        assert 0.85 <= np.mean(labels[flagged] == "b") < 0.95


def test_an_array_keeps_its_width_and_text_its_words(tmp_path):
    cells = np.column_stack([np.ones(240), X["weight"]])
    fw.compare(cells, y, [fw.NaiveBayes()], out=tmp_path, **QUICK)
    assert fw.refit(tmp_path, cells, y).score(cells, y) > 0.6

    def texts(word):
        return pl.DataFrame({"note": [f"{word}{k} is on desk number {n}" for n, k in enumerate(y)]})

    fw.compare(texts("old"), y, ["logistic"], text=["note"], out=tmp_path, **QUICK)
    assert fw.refit(tmp_path, texts("new"), y).score(texts("new"), y) == 1


def test_a_guest_and_a_scorer_need_the_live_study(tmp_path):
    rows, new = (each.select("weight", "size").fill_nan(0).to_pandas() for each in (X, X_new))
    scorer = metrics.make_scorer(metrics.cohen_kappa_score)
    study = fw.compare(rows, y, [GaussianNB()], scorer, out=tmp_path, **QUICK)
    (fitted,) = fw.refit(study, new[["size", "weight"]], y_new).estimators_
    assert np.allclose(fitted.theta_, GaussianNB().fit(new, y_new).theta_)
    with pytest.raises(ValueError, match="cannot hold your own 'GaussianNB'"):
        fw.refit(tmp_path, new, y_new, "GaussianNB")
    assert fw.load_study(tmp_path).estimate.title == "cohen_kappa_score"


@pytest.mark.parametrize("role", ["groups", "time", "sample_weight", "folds"])
def test_what_the_study_had_is_needed_again(role, tmp_path):
    fw.compare(X, y, ["bayes"], out=tmp_path, **QUICK | {role: 1 + np.arange(240) // 40})
    with pytest.raises(ValueError, match=f"The study had {role}="):
        fw.refit(tmp_path, X_new, y_new)
    fw.refit(
        tmp_path, X_new, y_new, **{role: KFold(3) if role == "folds" else 1 + np.arange(300) // 50}
    )
    with np.load(tmp_path / "predictions.npz") as archive:
        assert "weights" not in archive


def test_on_the_command_line_the_roles_and_the_gap_are_the_studys(foldwise):
    for name, rows, labels in (("old.csv", X, y), ("new.csv", X_new, y_new)):
        days = np.datetime64("2024-01-01") + np.arange(len(rows))
        rows = rows.with_columns(label=labels, day=days, w=1 + np.arange(len(rows)) % 3)
        rows.fill_nan(None).write_csv(name)
    own = "--time", "day", "--gap", "20d", "--weight", "w", "--methods", "logistic,bayes"
    assert foldwise("compare", "old.csv", "--target", "label", *own).status == 0
    ran = foldwise("refit", "run", "new.csv", "--method", "bayes")
    assert "Fitted bayes on 300 rows and 3 columns, and wrote model.fw. Expect accuracy" in ran.out
    promise = fw.load("model.fw")._predictor.origin.promise
    assert promise.was_weighted and promise.values_as_tested is not None
    in_python = fw.refit("run", rows, y_new, "bayes")
    assert np.allclose(in_python.predict_proba(X), fw.load("model.fw").predict_proba(X))
    assert np.allclose(
        in_python.predict_proba(X), fw.refit("run", "new.csv", "label", "bayes").predict_proba(X)
    )
    assert "--gap leaves no rows" in foldwise("refit", "run", "new.csv", "--gap", "300d").err
    assert "overwrite" in foldwise("refit", "run", "new.csv", "--out", "run/model.fw").err
    assert "Did you mean 'bayes'" in foldwise("refit", "run", "new.csv", "--method", "baye").err
    assert "There is no results.json in 'ran'" in foldwise("refit", "ran", "new.csv").err
    Path("run/results.json").write_text("{}")
    assert "is damaged" in foldwise("refit", "run", "new.csv").err


def test_an_earlier_releases_folder_opens_with_what_it_has():
    run = FIXTURES / "earlier-run"
    study, results = fw.load_study(run), json.loads((run / "results.json").read_text())
    assert study.winner == "blend" and study.to_dict() == results and results["derived"]
    assert [row.name for row in study.methods] == [row["name"] for row in results["methods"]]
    assert plots.ranking(study, ax=Figure().subplots()).lines
    with pytest.raises(ValueError, match="no held-out predictions"):
        study.predictions()
    for ours, theirs in zip(*map(made_of, (fw.refit(study, *ratios(1)), study.model)), strict=True):
        assert (ours[:2], ours[3]) == (theirs[:2], theirs[3])


@pytest.mark.parametrize("name", ["derived", "grouped", "ordered"])
def test_released_results_open_beside_their_models(name, tmp_path):
    shutil.copy(FIXTURES / "format-1-promises" / f"{name}.fw", tmp_path / "model.fw")
    shutil.copy(FIXTURES / "format-1-promises" / f"{name}.results.json", tmp_path / "results.json")
    study = fw.load_study(tmp_path)
    assert study.to_dict()["summary"] in str(study) and study.winner in study.to_frame()["method"]
