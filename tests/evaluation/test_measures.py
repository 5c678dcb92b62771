"""Measures and curves against scikit-learn, and the known awkward cases."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import calibration
from sklearn import metrics as theirs

from foldwise import metrics
from foldwise.evaluation.inference import intervals
from foldwise.evaluation.metrics import score_totals as tally
from foldwise.evaluation.metrics.measures import measure_named


def random_case(seed, n_rows=None):
    """Labels of every class, and coarse probabilities, so that scores tie."""
    random = np.random.default_rng(seed)
    n_classes, n_rows = 2 + seed % 3, n_rows or int(random.integers(12, 80))
    truth, predicted = (random.permutation(np.arange(n_rows) % n_classes) for _ in range(2))
    truth[n_rows // 2 :] = np.minimum(truth, predicted)[n_rows // 2 :]
    truth[:n_classes] = range(n_classes)
    counts = random.integers(1, 5, (n_rows, n_classes)) + 2 * np.eye(n_classes)[truth]
    return truth, predicted, counts / counts.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(12))
def test_measures_agree_with_scikit_learn(seed):
    y, called, chances = random_case(seed)
    card = metrics.score(y, called, probabilities=chances, class_weights={0: 3}, costs={1: 4})
    is_binary, one_hot = chances.shape[1] == 2, np.eye(chances.shape[1])[y]
    ranked = (y, chances[:, 1]) if is_binary else (one_hot, chances)
    expected = {
        "accuracy": theirs.accuracy_score(y, called),
        "balanced_accuracy": theirs.balanced_accuracy_score(y, called),
        "weighted_accuracy": theirs.accuracy_score(y, called, sample_weight=1 + 2 * (y == 0)),
        "cost": np.mean((y != called) * (1 + 3 * (y == 1))),
        "mcc": theirs.matthews_corrcoef(y, called),
        "log_loss": theirs.log_loss(y, chances),
        "brier": sum(map(theirs.brier_score_loss, one_hot.T, chances.T)) / (1 + is_binary),
        "roc_auc": theirs.roc_auc_score(*ranked),
        "roc_auc_weighted": theirs.roc_auc_score(one_hot, chances, average="weighted"),
        "average_precision": theirs.average_precision_score(*ranked),
    }
    for suffix in ("", "_macro", "_weighted", "_micro"):
        average = suffix[1:] or ("binary" if is_binary else "macro")
        values = theirs.precision_recall_fscore_support(y, called, average=average)
        expected |= {
            n + suffix: v for n, v in zip(("precision", "recall", "f1"), values[:3], strict=True)
        }
    assert {name: card[name] for name in expected} == pytest.approx(expected)

    np.testing.assert_array_equal(card.contingency().counts, theirs.confusion_matrix(y, called))
    tn, fp, fn, tp = theirs.multilabel_confusion_matrix(y, called).reshape(-1, 4).T
    each = card.contingency().per_class()
    np.testing.assert_allclose(each.specificity, tn / (tn + fp))
    np.testing.assert_allclose(each.false_positive_rate, fp / (tn + fp))
    np.testing.assert_allclose(each.false_negative_rate, fn / (tp + fn))


@pytest.mark.parametrize("seed", range(4))
def test_curves_agree_with_scikit_learn(seed):
    y, _, chances = random_case(seed)
    said, truth, scores = metrics.as_predictions(y, probabilities=chances), y == 1, chances[:, 1]
    roc = metrics.roc_curve(said, positive=1)
    alarms, hits, _ = theirs.roc_curve(truth, scores, drop_intermediate=False)
    np.testing.assert_allclose([roc.false_positive_rate, roc.true_positive_rate], [alarms, hits])
    np.testing.assert_allclose([(scores[truth] >= t).mean() for t in roc.thresholds], hits)
    precision, recall, _ = theirs.precision_recall_curve(truth, scores)
    curve = metrics.precision_recall_curve(said, positive=1)
    np.testing.assert_allclose([curve.precision, curve.recall], [precision[-2::-1], recall[-2::-1]])
    bins = metrics.calibration_curve(said, positive=1, n_bins=5)
    expected = calibration.calibration_curve(truth, scores, n_bins=5, strategy="uniform")
    np.testing.assert_allclose([bins.observed, bins.predicted], expected)


def test_the_cost_curve_prices_each_threshold():
    y, _, chances = random_case(0)
    curve = metrics.cost_curve(metrics.as_predictions(y, probabilities=chances), {1: 5})
    expected = [np.where(chances[:, 1] >= t, y == 0, 5 * y).mean() for t in curve.thresholds]
    np.testing.assert_allclose(curve.cost, expected)
    assert curve.best_cost == pytest.approx(min(expected))


def test_known_values():
    card = metrics.score([1] * 8 + [0] * 8, [1] * 6 + [0] * 2 + [1] + [0] * 7)
    assert (card["recall"], card["fpr"], card["accuracy"]) == (0.75, 0.125, 0.8125)
    tied = metrics.score([1, 0, 0, 0, 0], scores=[0.3] * 5)
    assert (tied["roc_auc"], tied["average_precision"]) == (0.5, 0.2)
    assert metrics.score([0, 0, 1, 1], scores=[0.1, 0.2, 0.3, 0.4])["roc_auc"] == 1


@pytest.mark.parametrize(
    ("arguments", "name", "reason"),
    [
        ({"y_true": [1, 1, 1], "scores": [0.1, 0.2, 0.3]}, "roc_auc", "another class"),
        ({"y_true": [1, 1, 1], "probabilities": [0.1, 0.2, 0.7]}, "roc_auc", "another class"),
        ({"y_true": [0, 1], "y_predicted": [0, 0]}, "precision", "no row is predicted to be '1'"),
        ({"y_true": [0, 1], "y_predicted": [0, 0]}, "mcc", "all of one class"),
        ({"y_true": [0, 1], "scores": [-1, 1]}, "log_loss", "needs probabilities"),
    ],
)
def test_an_undefined_measure_is_nan_with_a_reason(arguments, name, reason):
    card = metrics.score(**arguments)
    assert np.isnan(card[name])
    assert reason in card.estimate(name).reason
    json.dumps(card.to_dict(), allow_nan=False)


def test_text_labels_name_the_positive_class():
    truth, called = ["Yes", "No", "Yes", "No"], ["Yes", "No", "No", "No"]
    assert str(metrics.score(truth, called).estimate("f1")).startswith("F1 for 'Yes' 0.667")
    assert metrics.score(truth, called, positive="No")["f1"] == 0.8


def test_labels_of_different_types_are_not_merged():
    assert metrics.score([1, 2], ["1", "2"])["accuracy"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to score"),
        ({"y_predicted": [0]}, "2 true labels and 1 predicted"),
        ({"probabilities": [0.2, 1.4]}, "Row 2 has the probabilities"),
        ({"probabilities": np.ones((2, 3)) / 3}, "Pass classes="),
        ({"scores": [0, np.nan]}, "missing or infinite in row 2"),
        ({"y_predicted": [0, 1], "positive": 2}, "not a class"),
        ({"y_predicted": [0, 1], "costs": {1: -1}}, "finite number of 0 or more"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.score([0, 1], **arguments)


@pytest.mark.parametrize("right", [0, 13, 40])
def test_a_fixed_models_accuracy_has_clopper_and_pearsons_interval(right):
    found = metrics.score([1] * 40, [1] * right + [0] * (40 - right)).estimate()
    assert (found.low, found.high) == pytest.approx(stats.binomtest(right, 40).proportion_ci())


def test_a_fixed_models_recall_has_clopper_and_pearsons_interval():
    y, called, _ = random_case(0)
    found = metrics.score(y, called).estimate("recall")
    exact = stats.binomtest(int((y & called).sum()), int(y.sum())).proportion_ci()
    assert (found.low, found.high) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("name", sorted(set(metrics.NAMES)))
def test_influences_are_the_slopes_of_the_measure_in_each_rows_weight(name):
    y, called, chances = random_case(1, n_rows=15)
    said = metrics.as_predictions(y, called, probabilities=chances)
    measure = measure_named(name, said.classes, class_weights={0: 3}, costs={1: 4})
    nudged = [measure(replace(said, weights=1 + 1e-6 * row)) for row in np.eye(len(y))]
    slopes = (np.array(nudged) - measure(said)) / 1e-6
    np.testing.assert_allclose(measure.influences(said), slopes, atol=1e-5)


@pytest.mark.parametrize("name", ["f1", "mcc", "roc_auc", "average_precision", "log_loss", "cost"])
def test_intervals_from_totals_equal_those_from_rows(name):
    y, called, chances = random_case(0)
    said = metrics.as_predictions(y, called, probabilities=chances)
    measure = measure_named(name, said.classes, costs={1: 4})
    expected = intervals.with_interval(
        measure, measure(said), intervals.uncertainty(measure, [said])
    )
    found = metrics.score(y, called, probabilities=chances, costs={1: 4}).estimate(name)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))


@pytest.mark.parametrize("kind", ["probabilities", "scores"])
def test_a_long_stream_keeps_few_scores_and_nearly_the_same_area(kind, monkeypatch):
    monkeypatch.setattr(tally, "_MOST_WAITING_CELLS", 5_000)
    monkeypatch.setattr(tally, "_MOST_KEPT_SCORES", 0)
    random = np.random.default_rng(0)
    y = random.integers(2, size=60_000)
    logits = random.normal(y + 20)  # So that every probability is within a hair of 1.
    numbers = logits if kind == "scores" else 1 / (1 + np.exp(-logits))
    said = metrics.as_predictions(y, **{kind: numbers})
    totals = tally.ScoreTotals(said.classes)
    for start in range(0, len(y), 3_000):
        totals.add(said.take(slice(start, start + 3_000)))
    card = metrics.Scorecard(metrics.contingency(said), totals, {})
    assert card["roc_auc"] == pytest.approx(theirs.roc_auc_score(y, numbers), abs=1e-5)
    assert len(totals.ranking(1).scores) < 8_000
    assert "very close scores were tied" in str(card)


def test_results_print_as_text_and_convert_to_frames():
    said = metrics.as_predictions(["<b>", "a\x1b[2J"], probabilities=[0.2, 0.7])
    card = metrics.score(["<b>", "a\x1b[2J"], probabilities=[0.2, 0.7])
    curves = (metrics.roc_curve, metrics.precision_recall_curve, metrics.calibration_curve)
    matrix = card.contingency()
    for result in (
        card,
        card.estimate("f1"),
        matrix,
        matrix.per_class(),
        *(c(said) for c in curves),
    ):
        assert "\x1b" not in str(result)
        assert "<b>" not in result._repr_html_()
        assert result.to_frame().shape == result.to_frame("pandas").shape
    assert "a row for each true class" in str(matrix)
