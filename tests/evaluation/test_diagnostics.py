"""Learning curves, complexity curves, bias and variance, and the verdict."""

import numpy as np
import pytest
from sklearn import model_selection, neighbors, tree
from sklearn.datasets import make_circles, make_classification

import foldwise as fw

FOLDS = model_selection.StratifiedKFold(4, shuffle=True, random_state=0)
X, y = make_classification(200, 6, flip_y=0.2, random_state=0)


def noisy_line(n_rows, slope):
    """Rows, labels, and the true probabilities."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(n_rows, 2))
    chances = 1 / (1 + np.exp(-slope * rows[:, 0]))
    return rows, (random.random(n_rows) < chances).astype(int), chances


@pytest.mark.parametrize(
    "estimator", [fw.NaiveBayes(), tree.DecisionTreeClassifier(random_state=0)]
)
def test_a_learning_curve_ends_at_the_cross_validated_scores(estimator):
    curve = fw.learning_curve(estimator, X, y, cv=FOLDS, sizes=[30, 0.5, 1.0], reference=None)
    expected = model_selection.cross_validate(estimator, X, y, cv=FOLDS, return_train_score=True)
    assert curve.sizes.tolist() == [30, 75, 150]
    assert curve.train[-1] == pytest.approx(expected["train_score"].mean())
    assert curve.test[-1] == pytest.approx(expected["test_score"].mean())
    assert curve.baseline == pytest.approx(np.bincount(y).max() / len(y), abs=0.02)
    assert curve.to_frame().columns == ["rows", "train", "test", "low", "high"]


def test_small_training_sets_hold_the_rare_class_or_the_latest_rows():
    seen = []

    class Recorder(tree.DecisionTreeClassifier):
        def fit(self, X, y):
            seen.append((X[:, 0], y))
            return super().fit(X, y)

    rows, rare = np.arange(200.0)[:, None], np.arange(200) % 40 == 0
    fw.learning_curve(Recorder(), rows, rare, sizes=[10], reference=None)
    assert [labels.sum() for _, labels in seen] == [1] * 5
    seen.clear()
    fw.learning_curve(Recorder(), rows, y, sizes=[0.5], cv=3, time=rows, reference=None)
    assert [(times.min(), times.max()) for times, _ in seen] == [(25, 49), (50, 99), (75, 149)]


def test_sizes_too_small_to_fit_are_left_out():
    with pytest.warns(fw.DataWarning, match="leaves out its smallest sizes"):
        curve = fw.learning_curve(neighbors.KNeighborsClassifier(25), X, y, cv=2, reference=None)
    assert curve.sizes.tolist() == [32, 56, 100]
    with pytest.raises(ValueError, match="n_neighbors"):
        fw.learning_curve(neighbors.KNeighborsClassifier(500), X, y, cv=2)


@pytest.mark.parametrize("metric", ["accuracy", "brier"])
@pytest.mark.parametrize(
    ("estimator", "table", "verdict", "more_rows_help"),
    [
        (
            fw.LogisticRegression(),
            make_circles(400, noise=0.05, random_state=0),
            "underfitting",
            False,
        ),
        (fw.DecisionTreeClassifier(), noisy_line(600, 3)[:2], "overfitting", True),
        (fw.NaiveBayes(), (X[:, :2] / 9 + y[:, None], y), "neither", False),
        (fw.NaiveBayes(), noisy_line(600, 1)[:2], "neither", False),
    ],
)
def test_verdicts(estimator, table, verdict, more_rows_help, metric):
    diagnosis = fw.learning_curve(estimator, *table, metric=metric).diagnosis
    assert (diagnosis.verdict, diagnosis.more_rows_help) == (verdict, more_rows_help)
    assert diagnosis.remedy in str(diagnosis)


def test_without_a_reference_noise_may_pass_for_underfitting_and_it_says_so():
    curve = fw.learning_curve(fw.NaiveBayes(), *noisy_line(600, 1)[:2], reference=None)
    assert curve.diagnosis.verdict == "underfitting"
    assert "would look the same" in str(curve)


@pytest.mark.parametrize(
    ("estimator", "parameter", "values"),
    [
        (fw.KNeighborsClassifier(), "n_neighbors", np.array([1, 5, 25])),
        (fw.DecisionTreeClassifier(random_state=0), "max_depth", [1, 3, None]),
        (fw.SVC(tol=1e-6), "C", [0.01, 1, 100]),
        (fw.SVC(tol=1e-6), "gamma", ["scale", 10.0]),
    ],
)
def test_complexity_curves_equal_separate_fits(estimator, parameter, values):
    curve = fw.complexity_curve(estimator, X, y, parameter, values, cv=FOLDS)
    train, test = model_selection.validation_curve(
        estimator, X, y, param_name=parameter, param_range=values, cv=FOLDS
    )
    np.testing.assert_allclose([curve.train, curve.test], [train.mean(1), test.mean(1)])
    assert curve.best == values[test.mean(1).round(9).argmax()]
    assert curve.to_frame().shape == (len(values), 5)


@pytest.mark.parametrize(
    ("steady", "unsteady"),
    [
        (fw.DecisionTreeClassifier(max_depth=1), fw.DecisionTreeClassifier()),
        (fw.KNeighborsClassifier(25), fw.KNeighborsClassifier(1)),
        (fw.SVC(gamma=0.1, C=10), fw.SVC(gamma=30, C=10)),
    ],
)
def test_flexibility_shows_as_variance_and_the_parts_add_up(steady, unsteady):
    rows, labels, _ = noisy_line(300, 2)
    found = [fw.bias_variance(each, rows, labels, repeats=10) for each in (steady, unsteady)]
    assert found[0].variance < found[1].variance
    for parts in found:
        assert parts.bias_squared + parts.variance == pytest.approx(parts.total)
        assert np.isnan(parts.noise)
        assert "bias squared and noise" in str(parts)


def test_true_probabilities_tell_noise_from_bias():
    rows, labels, chances = noisy_line(4000, 2)
    parts = fw.bias_variance(fw.LogisticRegression(), rows, labels, true_probabilities=chances)
    assert parts.noise == pytest.approx(np.mean(chances * (1 - chances)), abs=0.01)
    assert parts.bias_squared < 0.002
    assert parts.bias_squared + parts.variance + parts.noise == pytest.approx(parts.total)
    observed = fw.bias_variance(fw.LogisticRegression(), rows, labels)
    assert observed.total == pytest.approx(parts.total, abs=0.02)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (fw.learning_curve, {"sizes": [500]}, "a training set has 160"),
        (fw.learning_curve, {"sizes": [-1]}, "Each of sizes"),
        (fw.learning_curve, {"cv": "loo"}, "folds or a splitter"),
        (fw.learning_curve, {"metric": "log_loss"}, "needs probabilities"),
        (fw.complexity_curve, {"parameter": "max_iter", "values": 3}, "list of values"),
        (fw.complexity_curve, {"parameter": "maxiter", "values": [3]}, "Did you mean"),
        (fw.bias_variance, {"true_probabilities": [0.5]}, "has shape"),
        (fw.bias_variance, {"repeats": 1}, "repeats must be"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_bad_input_is_explained(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(fw.Perceptron(max_iter=3), X, y, **options)
