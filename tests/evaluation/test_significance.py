"""Paired tests against SciPy and their definitions."""

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_breast_cancer

import foldwise as fw
from foldwise import metrics

X, y = load_breast_cancer(return_X_y=True)
STUMP = fw.DecisionTreeClassifier(max_depth=1)


@pytest.mark.parametrize("seed", range(5))
def test_statistics_agree_with_scipy(seed):
    random = np.random.default_rng(seed)
    differences = random.normal(0.01, 0.03, 15)
    classic = stats.ttest_1samp(differences, 0)
    found = metrics.paired_t(differences)
    assert (found.statistic, found.p_value) == pytest.approx(tuple(classic))
    normal = 2 * stats.norm.sf(abs(classic.statistic))
    assert metrics.paired_z(differences).p_value == pytest.approx(normal)
    corrected = classic.statistic / np.sqrt(1 + 15 / 4)
    expected = 2 * stats.t.sf(abs(corrected), 14)
    assert metrics.corrected_t(differences, 1 / 4).p_value == pytest.approx(expected)

    first, second = random.random((2, 60)) < [[0.8], [0.65]]
    exact = stats.binomtest((first & ~second).sum(), (first != second).sum())
    assert metrics.mcnemar(first, second).p_value == pytest.approx(exact.pvalue)


def test_holm():
    adjusted = metrics.holm([0.01, 0.04, np.nan, 0.03, 0.005])
    np.testing.assert_allclose(adjusted, [0.03, 0.06, np.nan, 0.06, 0.02])
    np.testing.assert_array_equal(metrics.holm([0.6, 0.7]), [1, 1])


@pytest.mark.parametrize("test", [None, "corrected-t", "t", "z", "rows", "mcnemar"])
@pytest.mark.parametrize("cv", [5, "holdout", "loo"])
def test_a_model_against_itself_has_p_of_one(test, cv):
    result = fw.evaluate(fw.NaiveBayes(), X, y, cv=cv)
    found = metrics.paired_test(result, result, test=test)
    assert found.p_value == 1
    assert "cannot tell" in str(found)


def test_the_default_is_the_corrected_test_on_the_splits():
    first, second = (fw.evaluate(each, X, y, cv=5, repeats=3) for each in (fw.NaiveBayes(), STUMP))
    found = metrics.paired_test(first, second)
    expected = metrics.corrected_t(first.per_split() - second.per_split(), 1 / 4)
    assert found.p_value == pytest.approx(expected.p_value)
    assert found.difference > 0
    with pytest.raises(ValueError, match="each tested once"):
        metrics.paired_test(first, second, test="mcnemar")


def test_one_split_is_compared_by_its_rows():
    first, second = (fw.evaluate(each, X, y, cv="holdout") for each in (fw.NaiveBayes(), STUMP))
    assert metrics.paired_test(first, second).test == "McNemar"

    def placements(said):
        scores = said.probabilities[:, 1] if said.scores is None else said.scores @ [-1, 1]
        beats = np.sign(np.subtract.outer(scores[said.truth == 1], scores[said.truth == 0])) / 2
        return beats.mean(axis=1), beats.mean(axis=0)

    ours, theirs = placements(first.predictions), placements(second.predictions)
    sides = [a - b for a, b in zip(ours, theirs, strict=True)]
    delong = sides[0].mean() / np.sqrt(sum(side.var(ddof=1) / len(side) for side in sides))
    found = metrics.paired_test(first, second, "roc_auc")
    assert (found.statistic, found.p_value) == pytest.approx(
        (delong, 2 * stats.norm.sf(abs(delong)))
    )


def test_different_splits_cannot_be_paired():
    first, second = (fw.evaluate(STUMP, X, y, random_state=seed) for seed in (0, 1))
    with pytest.raises(ValueError, match="tested different rows"):
        metrics.paired_test(first, second)
