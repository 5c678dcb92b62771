"""Contributions add up to the model's answer, and equal Shapley values found by other means."""

from dataclasses import replace
from itertools import combinations
from math import comb
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone

import foldwise as fw
from estimators import EVERY, is_binary_only, name_of
from foldwise.model.model import Model
from support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1"
STRANGE = pl.DataFrame({"size": [None, 40.0], "colour": ["teal", None], "weight": [5.0, -900]})


def assert_adds_up(model, X):
    found = fw.contributions(model, X)
    logits = found.base + found.values.sum(axis=1)
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(softmax(logits, axis=1), model.predict_proba(X), atol=1e-9)
    else:
        scores = model.decision_function(X)
        scores = scores if scores.ndim == 2 else np.outer(scores, [0, 1])
        np.testing.assert_allclose(centred(logits), centred(scores), atol=1e-7)
    return found


def centred(values):
    return values - values.mean(axis=-1, keepdims=True)


def brute_force(worth, n):
    """Shapley values by their definition, from the `worth` of each set of players."""
    subsets = [frozenset(s) for size in range(n + 1) for s in combinations(range(n), size)]
    worths = {s: worth(s) for s in subsets}
    return np.array(
        [
            sum(
                (worths[s | {i}] - worths[s]) / (n * comb(n - 1, len(s)))
                for s in subsets
                if i not in s
            )
            for i in range(n)
        ]
    )


def expected_score(estimator, row, known):
    """Follow the tests on known columns, and average the others by their training weight."""
    form, table = estimator._fitted.form, estimator._rows(row)

    def below(tree, node):
        root = form.starts[tree]
        column, left = form.column[root + node], form.link[root + node]
        if column < 0:
            return form.node_values(tree)[node]
        weights = form.weight[root + left : root + left + 2]
        if column not in known:
            return np.average([below(tree, left), below(tree, left + 1)], axis=0, weights=weights)
        cell = table.values[0, column]
        if np.isnan(cell):
            goes_left = form.missing_left[root + node]
        elif table.schema.categorical[column]:
            goes_left = cell in form.levels_left(root + node)
        else:
            goes_left = cell <= form.threshold[root + node]
        return below(tree, left + (not goes_left))

    return sum(below(tree, 0) for tree in range(len(form))) / form.divisor


def blend(X, y, methods):
    predictors = [fw.fit(X, y, method)._predictor for method in methods]
    members = [replace(each.members[0], weight=0.2 + 0.1 * i) for i, each in enumerate(predictors)]
    return Model(replace(predictors[0], members=tuple(members)))


def wider_table(classes):
    X, y = mixed_table(classes=classes)
    extra = np.random.default_rng(1).normal(size=(2, len(X)))
    return X.with_columns(u=extra[0] + (y == "a"), v=extra[1] * (1 + (y == "b"))), y


@pytest.mark.parametrize("estimator", [*EVERY, fw.SVC(probability=True, scale=True)], ids=name_of)
def test_a_bare_estimator_adds_up(estimator):
    for n_classes in [2] if is_binary_only(estimator) else [2, 4]:
        X, y = mixed_table(classes=n_classes)
        found = assert_adds_up(clone(estimator).fit(X, y), pl.concat([X[:6], STRANGE]))
        assert (found.columns, found.values.shape) == (X.columns, (8, 3, n_classes))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_saved_blend_adds_up_whatever_the_batch_and_threads(n_classes, tmp_path):
    X, y = mixed_table(rows=300, classes=n_classes)
    methods = ["baseline", "bayes", "logistic", "perceptron", "tree", "knn", "svm", "boosting"]
    model, rows = blend(X, y, methods), pl.concat([STRANGE, X[:20]])
    whole = assert_adds_up(model, rows)
    fw.save(model, tmp_path / "model.fw")
    for part in (slice(1), slice(5, 12)):
        again = fw.contributions(fw.load(tmp_path / "model.fw"), rows[part], n_jobs=1)
        np.testing.assert_array_equal(again.values, whole.values[part])
        np.testing.assert_array_equal(again.base, whole.base)


def test_many_rows_of_trees_give_the_same_bits_as_few():
    X, y = mixed_table(rows=700)
    forest = fw.RandomForestClassifier(5, random_state=0).fit(X, y)
    whole = fw.contributions(forest, X, n_jobs=2).values
    np.testing.assert_array_equal(fw.contributions(forest, X[501:504]).values, whole[501:504])


@pytest.mark.parametrize("path", sorted(RELEASED.glob("[!H]*.fw")), ids=lambda path: path.stem)
def test_released_model_files_add_up(path):
    assert_adds_up(fw.load(path), mixed_table()[0][:5])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        fw.GradientBoostingClassifier(n_estimators=2, min_samples_leaf=3, random_state=0),
        fw.AdaBoostClassifier(n_estimators=3, max_depth=4, random_state=0),
    ],
    ids=name_of,
)
def test_boosted_trees_equal_brute_force(estimator, n_classes):
    X, y = wider_table(n_classes)
    model = clone(estimator).fit(X, y)
    for row in (
        X[0],
        X.filter(pl.col("size").is_nan())[0],
        X.filter(pl.col("colour").is_null())[0],
    ):
        expected = brute_force(lambda known, row=row: expected_score(model, row, known), X.width)
        found = fw.contributions(model, row).values[0]
        np.testing.assert_allclose(found, centred(expected), atol=1e-12)


def test_a_forest_equals_shap_scaled_to_log_odds():
    import shap  # Slow to import.

    random = np.random.default_rng(0)
    X = random.integers(0, 9, size=(400, 12)).astype(float)
    forest = fw.RandomForestClassifier(4, min_samples_leaf=2, random_state=0)
    form = forest.fit(X, (X[:, :4].sum(axis=1) // 3) % 3)._fitted.form
    trees = []
    for tree in range(len(form)):
        nodes = slice(*form.starts[tree : tree + 2])
        inner, left = form.column[nodes] >= 0, form.link[nodes]
        trees.append(
            {
                "children_left": np.where(inner, left, -1),
                "children_right": np.where(inner, left + 1, -1),
                "children_default": np.where(inner, left, -1),
                "features": form.column[nodes],
                "thresholds": form.threshold[nodes],
                "values": form.node_values(tree) / form.divisor,
                "node_sample_weight": form.weight[nodes],
            }
        )
    explainer, rows = shap.TreeExplainer({"trees": trees}), X[:30]
    starts, ends = explainer.expected_value, forest.predict_proba(rows)
    slopes = np.log((ends + 1e-12) / starts) / (ends - starts)
    expected = centred(explainer.shap_values(rows) * slopes[:, None])
    np.testing.assert_allclose(fw.contributions(forest, rows).values, expected, atol=1e-3)


def test_naive_bayes_equals_brute_force_over_gaps():
    X, y = wider_table(3)
    bayes = fw.NaiveBayes().fit(X, y)

    def worth(known):
        gaps = [pl.lit(None, c.dtype).alias(c.name) for i, c in enumerate(X) if i not in known]
        return bayes.predict_log_proba(X[1].with_columns(gaps))[0]

    expected = centred(brute_force(worth, X.width))
    np.testing.assert_allclose(fw.contributions(bayes, X[1]).values[0], expected, atol=1e-10)


@pytest.mark.parametrize("scale", [False, True])
def test_a_linear_model_equals_brute_force_over_its_training_rows(scale):
    X, y = wider_table(3)
    model = fw.LogisticRegression(scale=scale).fit(X, y)

    def worth(known):
        cells = [pl.lit(c[1], c.dtype).alias(c.name) for i, c in enumerate(X) if i in known]
        return model.decision_function(X.with_columns(cells)).mean(axis=0)

    expected = centred(brute_force(worth, X.width))
    np.testing.assert_allclose(fw.contributions(model, X[1]).values[0], expected, atol=1e-9)


def test_sampling_is_close_to_brute_force_and_follows_its_seed():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 5))
    svm = fw.SVC(gamma=0.1).fit(X, X[:, 0] + X[:, 1] * X[:, 2] > 0)
    others = random.permuted(np.tile(X[svm.support_], (8, 1)), axis=0)

    def exact(row):
        def worth(known):
            return svm.decision_function(np.where(np.isin(range(5), [*known]), row, others)).mean()

        return brute_force(worth, 5)

    expected = np.array([exact(row) for row in X[:10]])
    first, second = (
        np.diff(fw.contributions(svm, X[:10], random_state=seed).values)[..., 0] for seed in (0, 1)
    )
    assert not np.array_equal(first, second)
    for found in (first, second):
        assert np.linalg.norm(found - expected) < 0.15 * np.linalg.norm(expected)


def test_calibration_shares_by_the_slopes_along_a_straight_line():
    X, y = mixed_table(classes=5)
    model = fw.fit(X, y, "logistic")
    raw, calibration = (
        fw.contributions(model.estimators_[0], X[:9]),
        model._predictor.members[0].calibration,
    )

    def logits(scores):
        return calibration.logits(scores.max(axis=1, keepdims=True) - scores)

    times = (np.arange(4000)[:, None] + 0.5) / 4000
    for values, found in zip(raw.values, fw.contributions(model, X[:9]).values, strict=True):
        line = raw.base + times * values.sum(axis=0)
        expected = [((logits(line + 1e-7 * v) - logits(line)) / 1e-7).mean(axis=0) for v in values]
        np.testing.assert_allclose(found, centred(np.array(expected)), atol=5e-3)


@pytest.mark.parametrize(
    "estimator",
    [fw.LogisticRegression(), fw.NaiveBayes(), fw.DecisionTreeClassifier()],
    ids=name_of,
)
def test_sparse_rows_and_a_class_of_no_weight(estimator):
    X = sparse.csr_array(np.eye(6) + np.eye(6, k=1))
    assert_adds_up(clone(estimator).fit(X, list("aabbcc"), sample_weight=[0, 0, 1, 1, 1, 1]), X)


def test_an_impossible_class_does_not_round_the_others_away():
    X = np.array([[0, 0, 1, 3, 2, 5]], dtype=float).T
    assert_adds_up(fw.NaiveBayes(var_smoothing=1e-15).fit(X, list("aabbcc")), [[2.5]])


@pytest.mark.parametrize("damage", [lambda b: b[:, :2], lambda b: b[:0], lambda b: b + 50])
def test_a_damaged_background_is_refused(damage, tmp_path):
    predictor = fw.fit(*mixed_table(), "bayes")._predictor
    summary = predictor.origin.summary
    origin = replace(
        predictor.origin, summary=replace(summary, quantiles=damage(summary.quantiles))
    )
    fw.save(Model(replace(predictor, origin=origin)), tmp_path / "model.fw")
    with pytest.raises(ValueError, match="its quantiles"):
        fw.load(tmp_path / "model.fw")
