import re

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss

import foldwise as fw
from support import assert_sweep_equals_fits, mixed_table, real_table


def known_truth(rows, seed=0):
    """A wave, a category, an informative gap, a product, and a column of noise."""
    random = np.random.default_rng(seed)
    wave, a, b, noise = random.uniform(-2, 2, (4, rows)).round(2)
    kind, is_gap = random.integers(0, 30, rows), random.random(rows) < 0.1
    logit = np.where(is_gap, 2, np.sin(2 * wave)) + (kind % 3 - 1) + np.sign(a) * np.sign(b)
    wave[is_gap] = np.nan
    X = pl.DataFrame({"wave": wave, "kind": kind.astype(str), "a": a, "b": b, "noise": noise})
    return X, random.random(rows) < expit(logit), logit


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = known_truth(6000)
    return fw.AdditiveClassifier().fit(X, y)


def falls_in(words, cell, known_levels):
    """Read a range as a person would."""
    if cell is None or cell != cell or (isinstance(cell, str) and cell not in known_levels):
        return words == "(missing)"
    if isinstance(cell, str):
        return cell in words.strip("{}").split(", ")
    tests = re.findall(r"(<=|>) (\S+)", words)
    return words != "(missing)" and all((cell > float(n)) == (sign == ">") for sign, n in tests)


def total_points(card, row, known_levels):
    total = card["points"][0]
    for column, words, points in card.select("column", "range", "points")[1:].iter_rows():
        sides = zip(column.split(" & "), words.split(" & "), strict=True)
        total += points * all(falls_in(side, row[name], known_levels) for name, side in sides)
    return total


def test_it_finds_the_true_shapes_and_the_one_true_pair(fitted):
    X, y, logit = known_truth(6000, seed=1)
    assert log_loss(y, fitted.predict_proba(X)) < 1.03 * log_loss(y, expit(logit))
    assert fitted.term_names_[5:] in (["a & b"], ["b & a"])
    assert fitted.feature_importances_.argmin() == 4


def test_noise_earns_no_pair_and_few_points():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(500, 12)), random.random(500) < 0.3
    model = fw.AdditiveClassifier().fit(X, y)
    assert len(model.term_names_) == 12
    assert np.abs(model.predict_proba(X)[:, 1] - y.mean()).mean() < 0.04


def test_the_scorecard_reproduces_the_scores(fitted):
    card, X = fitted.scorecard(), known_truth(25, seed=2)[0]
    assert card.columns == ["column", "range", "points"]
    edges = card.filter(column="a")["range"].str.extract(r"<= (\S+)").cast(float)
    odd = X.head(8).with_columns(a=edges.head(8), kind=pl.lit("new"), noise=pl.lit(np.nan))
    X = pl.concat([X, odd, X.head(1).with_columns(b=pl.lit(np.nan))])
    totals = [total_points(card, row, set(map(str, range(30)))) for row in X.to_dicts()]
    assert_allclose(totals, fitted.decision_function(X), atol=1e-12)


def test_each_of_many_classes_has_its_own_card():
    X, y = mixed_table(200)
    model = fw.AdditiveClassifier(max_bins=5).fit(X, y)
    cards = [model.scorecard().filter(pl.col("class") == label) for label in model.classes_]
    totals = [[total_points(c, row, set(X["colour"])) for c in cards] for row in X.to_dicts()]
    assert_allclose(totals, model.decision_function(X), atol=1e-12)
    assert len(cards[0].filter(column="size")) == 6


def test_it_is_the_sum_of_its_columns_without_pairs():
    X, y, _ = known_truth(1500)
    model = fw.AdditiveClassifier(interactions=0).fit(X, y)
    low, high = (model.decision_function(X.with_columns(a=pl.lit(a))) for a in (-1.0, 1.0))
    assert np.ptp(high - low) < 1e-12


def test_weights_move_the_probabilities_as_counts_would():
    X, y = np.tile([[0], [0], [1], [1]], (200, 1)), np.tile([0, 1], 400)
    for scale in (1e-9, 1, 1e30):
        model = fw.AdditiveClassifier().fit(X, y, scale * np.tile([3, 1, 1, 4], 200))
        assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.25, 0.8], atol=0.02)


def test_a_sweep_equals_separate_fits():
    X, y, _ = known_truth(900)
    settings = [{"interactions": count} for count in (2, 0, 1)]
    assert_sweep_equals_fits(fw.AdditiveClassifier(learning_rate=np.float64(0.2)), X, y, settings)


def test_pairs_survive_saving_and_onnx(fitted, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X = known_truth(200, seed=3)[0]
    fw.save(fitted, tmp_path / "model.fw")
    loaded = fw.load(tmp_path / "model.fw")
    assert loaded.scorecard().equals(fitted.scorecard())
    assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
    fw.export_onnx(fitted, tmp_path / "model.onnx")
    inputs = {column.name: column.to_numpy()[:, None] for column in X}
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], inputs)
    assert_allclose(found, fitted.predict_proba(X), atol=1e-5)


def test_it_beats_logistic_regression_on_census_rows():
    X, y = real_table("adult", 6000)
    ours, linear = (
        log_loss(y[3000:], model.fit(X[:3000], y[:3000]).predict_proba(X[3000:]))
        for model in (fw.AdditiveClassifier(), fw.LogisticRegression(scale=True))
    )
    assert ours < linear


def test_the_picture_shows_the_cards_points(fitted):
    figure = fw.plots.shapes(fitted, terms=["wave", "kind", fitted.term_names_[5]])
    points = fitted.scorecard().filter(column="wave")["points"].to_numpy()
    assert_array_equal(figure.axes[0].patches[0].get_data().values, points[:-1])
    assert figure.axes[0].lines[0].get_ydata()[0] == points[-1]
    figure.canvas.draw()
    pyplot.close(figure)
    with pytest.raises(ValueError, match="Did you mean 'wave'"):
        fw.plots.shapes(fitted, terms=["wvae"])
