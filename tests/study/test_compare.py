import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_classification

import foldwise as fw
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.planning import budget
from support import mixed_table, real_table, shared

QUICK = ["bayes", "logistic", "tree"]


@pytest.fixture(scope="module")
def iris():
    return fw.compare(*load_iris(return_X_y=True))


def test_the_default_study_ranks_every_method(iris):
    results = json.loads(json.dumps(iris.to_dict(), allow_nan=False))
    ranked = [method["estimate"]["value"] for method in results["methods"]]
    assert {method["name"] for method in results["methods"]} >= LEARNERS.keys()
    assert np.all(np.diff(ranked) < 1e-9)
    assert results["winner"] in ("blend", results["methods"][0]["name"])
    assert results["methods"][-1]["name"] == "baseline"
    assert ranked[-1] == pytest.approx(1 / 3)
    assert 0.85 < iris.estimate.low < iris.estimate.value < iris.estimate.high <= 1
    assert results["baseline"]["beaten"]
    assert results["methods"][1]["p_value"] > 0.05 > results["methods"][-1]["p_value"]
    assert "cannot tell" in str(iris)
    assert iris.to_frame()["method"][0] == results["methods"][0]["name"]
    assert iris.model.score(*load_iris(return_X_y=True)) > 0.95


def test_results_keep_every_released_key(iris):
    def keys(node, path=""):
        if isinstance(node, list):
            return {key for item in node for key in keys(item, path)}
        if not isinstance(node, dict) or path.endswith(("params", "classes")):
            return {path}
        return {key for name, item in node.items() for key in keys(item, f"{path}.{name}")}

    stored = Path(__file__).parents[1] / "fixtures" / "format-1" / "results.json"
    assert keys(json.loads(stored.read_text())) <= keys(iris.to_dict())


def test_the_thread_count_changes_nothing(tmp_path):
    X, y = mixed_table()
    one, three = (fw.compare(X, y, folds=3, n_jobs=n) for n in (1, 3))
    assert one.to_dict() == three.to_dict()
    fw.save(one.model, tmp_path / "one.fw")
    fw.save(three.model, tmp_path / "three.fw")
    assert (tmp_path / "one.fw").read_bytes() == (tmp_path / "three.fw").read_bytes()
    assert fw.compare(X, y, QUICK, random_state=1).estimate != fw.compare(X, y, QUICK).estimate


@pytest.mark.parametrize("method", list(LEARNERS)[1:])
def test_every_method_is_calibrated_on_new_rows(method):
    X, y = make_classification(7000, 6, flip_y=0.15, weights=[0.7], random_state=0)
    chances = fw.fit(X[:1200], y[:1200], method).predict_proba(X[1200:])[:, 1]
    for rows in np.array_split(np.argsort(chances, kind="stable"), 3):
        assert abs(chances[rows].mean() - y[1200:][rows].mean()) < 0.08


def test_the_simpler_of_two_perfect_methods_wins():
    X = np.repeat([[0.0, 0], [9, 9]], 30, axis=0) + np.random.default_rng(0).normal(size=(60, 2))
    study = fw.compare(X, np.repeat([0, 1], 30), ["forest", "bayes", "blend"])
    assert (study.winner, study.estimate.value) == ("bayes", 1)
    assert study.estimate.low < 0.95


def test_noise_does_not_beat_the_baseline():
    study = fw.compare(np.random.default_rng(0).normal(size=(150, 4)), np.arange(150) % 2, QUICK)
    assert not study.to_dict()["baseline"]["beaten"]


def test_a_class_of_one_row_gives_aligned_columns_a_finite_loss_and_a_warning():
    X, y = np.random.default_rng(0).normal(size=(13, 2)), list("aaaaaabbbbbbc")
    study = fw.compare(X, y, metric="log_loss", folds=3)
    assert all(np.isfinite(row.estimate.value) for row in study.methods)
    assert not study.to_dict()["failures"]
    assert study.model.predict_proba(X).shape == (13, 3)
    assert any("'c'" in warning.message for warning in study.warnings)


def test_four_rows_are_enough_to_run():
    study = fw.compare([[0.0], [1], [10], [11]], list("aabb"))
    top = study.model.predict_proba([[0.0], [11]]).argmax(axis=1)
    assert study.model.predict([[0.0], [11]]).tolist() == study.model.classes_[top].tolist()
    assert not study.to_dict()["failures"]


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1", "roc_auc", "mcc", "brier"])
@pytest.mark.parametrize("classes", [2, 3])
def test_other_metrics_beat_the_baseline(metric, classes):
    study = fw.compare(*mixed_table(150, classes), ["bayes", "tree"], metric)
    assert study.to_dict()["baseline"]["beaten"]


def test_groups_take_away_what_repeated_subjects_give():
    random = np.random.default_rng(0)
    subjects = np.repeat(np.arange(40), 5)
    X, y = random.normal(size=(40, 5))[subjects] + random.normal(0, 0.01, (200, 5)), subjects % 2
    assert fw.compare(X, y, ["knn"]).estimate.value > 0.95
    assert fw.compare(X, y, ["knn"], groups=subjects).estimate.value < 0.7


def test_costs_on_telco(tmp_path):
    rows = fw.read_table(shared("files/Telco-Customer-Churn.csv"), target="Churn")
    X, y = rows.drop("Churn"), rows["Churn"]
    study = fw.compare(X, y, ["logistic"], costs={"Yes": 5})
    cost = study.to_dict()["cost"]
    assert cost["model"]["value"] == pytest.approx(0.41, abs=0.02)
    assert cost["most_probable"] == pytest.approx(0.70, abs=0.04)
    assert cost["always"] == pytest.approx({"No": 5 * 1869 / 7043, "Yes": 5174 / 7043})
    fw.save(study.model, tmp_path / "model.fw")
    model = fw.load(tmp_path / "model.fw")
    assert np.array_equal(model.predict(X) == "Yes", model.predict_proba(X)[:, 1] > 1 / 6)


def test_thresholds_and_class_weights():
    X, y = real_table("credit_g")

    def study(*metric, **options):
        return fw.compare(X, y, ["logistic"], *metric, positive="bad", folds=3, **options)

    model = study(threshold=0.2).model
    assert np.array_equal(model.predict(X) == "bad", model.predict_proba(X)[:, 0] >= 0.2)
    assert study("f1", threshold="auto").estimate.value > study("f1").estimate.value + 0.02
    weighted = study(class_weights={"bad": 3})
    assert weighted.to_dict()["metric"] == "weighted_accuracy"
    assert weighted.methods[-1].estimate.value == pytest.approx(900 / 1600)


def test_a_model_takes_the_original_columns_after_some_are_set_aside():
    X, y = mixed_table()
    X = X.with_row_index("id").with_columns(same=1)
    model = fw.compare(X, y, ["bayes"]).model
    assert model.feature_names_in_.tolist() == ["size", "colour", "weight"]
    for same_rows in (X.drop("id", "same"), X.to_numpy(), X.rows()):
        np.testing.assert_array_equal(model.predict_proba(same_rows), model.predict_proba(X))


@pytest.mark.parametrize("only_the_refit", [False, True])
def test_a_method_that_fails_is_reported_while_the_others_finish(monkeypatch, only_the_refit):
    training_set = fw.NaiveBayes._training_set

    def broken(self, table, labels):
        if len(table) == 150 or not only_the_refit:
            raise RuntimeError("out of luck")
        return training_set(self, table, labels)

    monkeypatch.setattr(fw.NaiveBayes, "_training_set", broken)
    X, y = np.repeat([0.0, 9], 75)[:, None], np.repeat([0, 1], 75)
    study = fw.compare(X, y, QUICK)
    assert study.to_dict()["failures"] == [{"name": "bayes", "error": "RuntimeError: out of luck"}]
    assert study.winner == "logistic"
    with pytest.raises(ValueError, match=r"Every method failed.*out of luck"):
        fw.compare(X, y, ["bayes"])


@pytest.mark.parametrize(("seconds", "least", "most"), [(1e-6, 2, 2), (40, 5, 14)])
def test_a_budget_ends_the_search_and_still_gives_a_model(monkeypatch, seconds, least, most):
    # A clock on which each grid takes three seconds, whatever this machine is doing.
    entered, enter = [], budget.ScoreStore.enter

    def counted(store, grids):
        enter(store, grids)
        entered.append(grids)

    monkeypatch.setattr(budget.ScoreStore, "enter", counted)
    monkeypatch.setattr(budget.Clock, "seconds", property(lambda _: 3.0 * len(entered)))
    X, y = mixed_table()
    study = fw.compare(X, y, ["bayes", "svm", "boosting", "blend"], budget=seconds, folds=3)
    assert least <= len(entered) <= most
    assert study.model.score(X, y) > 0.7
    assert ("left out" in " ".join(study.to_dict()["notes"])) or seconds > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["forrest"]}, "Did you mean 'forest'"),
        ({"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ({"folds": 1}, "folds must be"),
        ({"budget": 0}, "budget"),
        ({"threshold": 0.3}, "Name the positive"),
        ({"threshold": 3}, "threshold must be"),
        ({"costs": {"z": 2}}, "not a class"),
        ({"use": ["sise"]}, "Did you mean 'size'"),
        ({"y": "colour"}, "not a column's name"),
        ({"y": ["a"] * 120}, "one class"),
        ({"y": np.linspace(0, 1, 120)}, "continuous"),
        ({"y": np.arange(120)}, "continuous or like an identifier"),
        ({"X": np.full((120, 2), np.inf)}, "infinity"),
        ({"X": np.ones((120, 2))}, "No column is left"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    X, y = mixed_table()
    with pytest.raises(ValueError, match=message):
        fw.compare(**{"X": X, "y": y} | options)


def test_fit_calibrates_without_a_period_too_light_for_its_settings():
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(200, 1)), np.geomspace(1, 1000, 200)
    y = X[:, 0] > 0
    model = fw.fit(X, y, "knn", {"n_neighbors": 15}, time=np.arange(200), sample_weight=weights)
    assert model.score(X, y) > 0.8
