"""GridSearchCV against scikit-learn's."""

import pickle
import threading

import numpy as np
import pytest
from sklearn import config_context, linear_model, metrics, model_selection, svm, tree
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise as fw
from support import is_older, mixed_table

X, y = make_classification(90, 6, flip_y=0.15, random_state=0)
TREE, DEPTHS = fw.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3, None]}
PIPELINE = Pipeline([("scale", StandardScaler()), ("fit", TREE)])


def assert_as_theirs(estimator, grid, rows=X, labels=y, fitting=None, **options):
    ours, theirs = (
        search(estimator, grid, **{"cv": 3} | options).fit(rows, labels, **(fitting or {}))
        for search in (fw.GridSearchCV, model_selection.GridSearchCV)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith("param"):
            assert list(map(repr, ours.cv_results_[key])) == list(map(repr, expected))
        elif not key.endswith("_time"):
            np.testing.assert_allclose(ours.cv_results_[key], expected, atol=1e-9, err_msg=key)
    fitted = [{name for name in vars(search) if name.endswith("_")} for search in (ours, theirs)]
    assert fitted[0] == fitted[1]
    if ours.refit:
        assert ours.best_index_ == theirs.best_index_
        np.testing.assert_array_equal(ours.predict(rows), theirs.predict(rows))
    return ours


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (fw.KNeighborsClassifier(), {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}),
        (fw.KNeighborsClassifier(), {"n_neighbors": [1, 5], "scale": [False, True]}),
        (TREE, [DEPTHS, {"criterion": ["entropy"], "min_samples_leaf": [1, 9]}]),
        (fw.RandomForestClassifier(random_state=0), {"n_estimators": [3, 8]} | DEPTHS),
        (fw.SVC(tol=1e-6), {"C": [0.1, 10], "gamma": ["scale", 0.01]}),
        (fw.NaiveBayes(), {}),
        (tree.DecisionTreeClassifier(random_state=0), DEPTHS),
        (PIPELINE, {"scale": ["passthrough", StandardScaler()], "fit__max_depth": [1, 3]}),
        (PIPELINE, {"fit": [fw.NaiveBayes(), svm.SVC()]}),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("with_training", [False, True])
def test_results_equal_scikit_learns(estimator, grid, with_training):
    assert_as_theirs(estimator, grid, return_train_score=with_training)


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": "neg_log_loss"},
        {"scoring": "f1"},
        {"scoring": "neg_brier_score"},
        {"scoring": metrics.make_scorer(metrics.fbeta_score, beta=2)},
        {"scoring": lambda model, X, y: -model.get_n_leaves()},
        {"scoring": lambda model, X, y: {"right": model.score(X, y)}, "refit": "right"},
        {"scoring": ["roc_auc", "balanced_accuracy", "f1_macro"], "refit": "roc_auc"},
        {"scoring": {"a": "accuracy", "j": "jaccard"}, "refit": False},
        {"refit": lambda results: 1},
        {"refit": False},
        {"cv": None},
        {"cv": model_selection.ShuffleSplit(2, random_state=0), "n_jobs": 1},
        {"cv": model_selection.GroupKFold(3), "fitting": {"groups": np.arange(90) // 9}},
        pytest.param(
            {"fitting": {"sample_weight": 1 + np.arange(90) % 4}},
            marks=pytest.mark.skipif(
                is_older("scikit-learn", (1, 7)), reason="it weighs no scores"
            ),
        ),
    ],
)
def test_options_mean_what_they_do_in_scikit_learn(options):
    assert_as_theirs(TREE, DEPTHS, **options)


def test_frames_with_categories_and_gaps():
    search = assert_as_theirs(TREE, DEPTHS, *mixed_table(), scoring="roc_auc_ovr")
    assert list(search.feature_names_in_) == ["size", "colour", "weight"]


def test_probabilities_that_round_to_one_tie_as_they_do_for_a_fitted_model():
    assert_as_theirs(fw.NaiveBayes(), {}, np.tile(X, 60), scoring="roc_auc")


def test_other_kinds_of_estimator():
    assert_as_theirs(svm.SVC(kernel="precomputed"), {"C": [0.01, 1]}, X @ X.T)
    assert_as_theirs(linear_model.Ridge(), {"alpha": [1, 100]}, labels=X[:, 0])
    assert_as_theirs(KMeans(n_init=1, random_state=0), {"n_clusters": [2, 3]}, labels=None)
    two_outputs = np.column_stack([y, X[:, 0] > 0])
    assert_as_theirs(tree.DecisionTreeClassifier(random_state=0), DEPTHS, labels=two_outputs)


def test_metadata_routing_is_honoured():
    with config_context(enable_metadata_routing=True):
        estimator = linear_model.LogisticRegression().set_fit_request(sample_weight=True)
        estimator.set_score_request(sample_weight=False)
        assert_as_theirs(
            estimator, {"fit_intercept": [False, True]}, fitting={"sample_weight": 1 + 9 * y}
        )


@pytest.mark.parametrize("scoring", ["log_loss", "f1", "jaccard", ["mcc", "accuracy"]])
@pytest.mark.parametrize("constraint", [None, "groups", "time"])
def test_routed_weights_go_with_our_scoring_names_groups_and_time(scoring, constraint):
    fitting = {"sample_weight": 1.0 + np.arange(90) % 7}
    fitting |= {constraint: np.arange(90) // 5} if constraint else {}
    labels = np.array(["No", "Yes"])[y] if scoring == "f1" else y
    options = {"scoring": scoring, "cv": 3, "refit": "mcc"}
    plain = fw.GridSearchCV(TREE, DEPTHS, **options).fit(X, labels, **fitting)
    with config_context(enable_metadata_routing=True):
        weighted = clone(TREE).set_fit_request(sample_weight=True)
        routed = fw.GridSearchCV(weighted, DEPTHS, **options).fit(X, labels, **fitting)
        score = routed.score(X, labels, sample_weight=fitting["sample_weight"])
    assert np.isfinite(score) and routed.best_params_ == plain.best_params_
    for key in (key for key in plain.cv_results_ if key.startswith("split")):
        np.testing.assert_allclose(routed.cv_results_[key], plain.cv_results_[key])


def test_metadata_is_routed_through_a_search():
    params = {"sample_weight": 1.0 + y, "groups": np.arange(90) // 5}
    with config_context(enable_metadata_routing=True):
        weighted = clone(TREE).set_fit_request(sample_weight=True)
        search = fw.GridSearchCV(weighted, DEPTHS, scoring="mcc", cv=2)
        folds = model_selection.GroupKFold(2)
        found = model_selection.cross_validate(
            search, X, y, cv=folds, params=params, return_estimator=True
        )
    train = next(folds.split(X, y, params["groups"]))[0]
    search.fit(X[train], y[train], **{name: each[train] for name, each in params.items()})
    assert found["estimator"][0].best_score_ == pytest.approx(search.best_score_)


def test_settings_share_work(monkeypatch):
    fits, fit = [], type(TREE).fit
    monkeypatch.setattr(type(TREE), "fit", lambda *given: fits.append(1) or fit(*given))
    fw.GridSearchCV(TREE, DEPTHS, scoring="f1").fit(X, y)
    assert len(fits) == 1  # The refit.


def test_our_measures_and_text_labels_serve_as_scoring():
    words = np.array(["No", "Yes"])[y]
    found = fw.GridSearchCV(TREE, DEPTHS, scoring=["f1", "log_loss"], refit="f1").fit(X, words)
    names = {"f1": "f1", "log_loss": "neg_log_loss"}
    expected = model_selection.GridSearchCV(TREE, DEPTHS, scoring=names, refit="f1").fit(X, y)
    for key in ("mean_test_f1", "mean_test_log_loss"):
        np.testing.assert_allclose(found.cv_results_[key], expected.cv_results_[key])
    assert pickle.loads(pickle.dumps(found)).score(X, words) == pytest.approx(expected.score(X, y))


def test_a_live_connection_is_shared_by_clones_and_left_out_of_pickles():
    search = fw.GridSearchCV(TREE, DEPTHS, scheduler=threading.Lock())
    assert clone(search).scheduler is search.scheduler
    assert pickle.loads(pickle.dumps(search)).scheduler is None


def test_a_failed_setting_ranks_last_and_the_others_finish():
    search = fw.GridSearchCV(TREE, {"max_depth": [-3, 2]})
    with (
        pytest.warns(UserWarning, match="rank last"),
        pytest.warns(FitFailedWarning, match="5 of 10"),
    ):
        search.fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="max_depth must be"):
        clone(search).set_params(error_score="raise").fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_grid": {"depth": [1]}}, "Did you mean 'max_depth'"),
        ({"param_grid": {"max_depth": [-1]}}, "max_depth must be"),
        ({"param_grid": []}, "holds no setting"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"scoring": ["f1", "accuracy"]}, "refit must be False"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"estimator": fw.Perceptron(), "param_grid": {}, "scoring": "neg_log_loss"}, "needs prob"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        fw.GridSearchCV(**{"estimator": TREE, "param_grid": DEPTHS} | options).fit(X, y)


def test_nesting_takes_the_flattery_out_of_the_best_score():
    random = np.random.default_rng(0)
    search = fw.GridSearchCV(fw.KNeighborsClassifier(), {"n_neighbors": range(1, 31, 2)})
    noise = [(random.normal(size=(60, 3)), np.arange(60) % 2) for _ in range(12)]
    assert np.mean([search.fit(*table).best_score_ for table in noise]) > 0.56
    nested = [fw.evaluate(search, *table, cv=3).estimate().value for table in noise]
    assert np.mean(nested) == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [fw.GridSearchCV(fw.NaiveBayes(), {"alpha": [0.5, 1]}, cv=2, error_score="raise")]
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_the_default_scoring_shares_work_between_settings(monkeypatch):
    monkeypatch.setattr(fw.KNeighborsClassifier, "fit", None)
    search = fw.GridSearchCV(fw.KNeighborsClassifier(), {"n_neighbors": [1, 3]}, refit=False)
    assert search.fit(np.arange(20.0)[:, None], np.arange(20) // 10).best_score_ > 0.8
