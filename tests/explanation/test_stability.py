"""Sampled contributions say how uncertain they are, and give only stable reasons."""

from dataclasses import replace
from functools import cache
from itertools import combinations, product
from math import comb

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import foldwise as fw
from foldwise.runtime.threads import Stopped, stop_when

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 12))
y = np.where(X[:, :4] @ [1, 0.8, 0.6, 0.4] + RANDOM.normal(size=300) > 0, "yes", "no")
ROWS = RANDOM.normal(size=(8, 12))


@cache
def model_of(kind):
    if kind == "guest":
        return fw.compare(X, y, [KNeighborsClassifier(3)], folds=3, progress=False).model
    knn = fw.fit(X, y, "knn", {"n_neighbors": 3})
    if kind == "knn":
        return knn
    members = knn._predictor.members + fw.fit(X, y, "tree", {"max_depth": 1})._predictor.members
    return fw.Model(replace(knn._predictor, members=members))


@pytest.mark.parametrize("kind", ["knn", "guest", "blend"])
def test_the_reasons_shown_hold_for_another_seed(kind):
    model, n_shown = model_of(kind), 0
    other = np.diff(fw.contributions(model, ROWS, random_state=7).values)[..., 0]
    other *= np.where(model.predict(ROWS) == "yes", 1, -1)[:, None]
    for reasons, leads in zip(fw.reasons(model, ROWS), other, strict=True):
        columns = [int(reason.split()[0][1:]) for reason in reasons]
        for rank, column in enumerate(columns):
            assert leads[column] > 0
            assert np.delete(leads, columns[:rank]).max() - leads[column] < 0.15 * leads.max()
        n_shown += len(columns)
    assert n_shown >= 1.5 * len(ROWS)


def test_a_row_whose_columns_cannot_be_told_apart_gets_no_reason():
    noise = np.random.default_rng(1).normal(size=(203, 400))
    knn = fw.KNeighborsClassifier(1).fit(noise[3:], y[:200])
    assert fw.reasons(knn, noise[:3]) == [[], [], []]


def exact_values(score, cells, levels):
    def worth(known):
        choices = [[cells[at]] if at in known else levels for at in range(len(cells))]
        return score(np.array(list(product(*choices)))).mean()

    n = len(cells)
    worths = {frozenset(s): worth(s) for size in range(n + 1) for s in combinations(range(n), size)}
    return [
        sum(
            (worths[s | {at}] - w) / (n * comb(n - 1, len(s)))
            for s, w in worths.items()
            if at not in s
        )
        for at in range(n)
    ]


def test_two_standard_errors_cover_the_exact_values():
    grid = np.array(list(product([0.0, 1.0], repeat=5)))
    labels = np.random.default_rng(2).permutation(np.arange(32) % 2)
    knn = fw.KNeighborsClassifier(6, weights="distance").fit(grid + 0.1, labels)
    gaps = []
    for cells in grid[::4] + 0.3:
        exact = np.array(exact_values(lambda r: knn.predict_proba(r)[:, 1], cells, [0.1, 1.1]))
        for seed in range(6):
            found = fw.contributions(knn, [cells], random_state=seed)
            odds, errors = np.diff(found.values[0])[:, 0], 2 * found.errors[0, :, 1]
            # With two classes, one factor takes all of a row's values from shares to log odds.
            base, total = (
                1 / (1 + np.exp(-np.diff(found.base)[0])),
                knn.predict_proba([cells])[0, 1],
            )
            gaps.append(np.abs(odds - exact * odds.sum() / (total - base)) / errors)
    assert np.mean(np.array(gaps) <= 2) > 0.9
    assert np.median(gaps) > 0.3  # It would be 0.67 if the errors were no larger than need be.


@pytest.mark.parametrize("kind", ["knn", "guest", "blend"])
def test_a_rows_sampling_ignores_its_neighbours(kind):
    together = fw.contributions(model_of(kind), ROWS[:4], n_jobs=2)
    alone = fw.contributions(model_of(kind), ROWS[3:4], n_jobs=1)
    for name in ("values", "errors", "n_walks"):
        np.testing.assert_array_equal(getattr(together, name)[3:], getattr(alone, name))


def test_what_is_sampled_is_marked_and_what_is_exact_is_not():
    explanation = fw.explain(model_of("blend"), ROWS)
    assert "sampled for knn; ± is a standard error" in repr(explanation)
    assert explanation.to_dict()["sampled"] == ["knn"]
    assert all(term["error"] > 0 for term in explanation.to_dict()["contributions"][1:])
    assert "sampled for knn" in repr(fw.contributions(model_of("blend"), ROWS[:1]))
    bayes = fw.fit(X, y, "bayes")
    assert "±" not in repr(fw.explain(bayes, ROWS))
    assert not fw.contributions(bayes, ROWS).errors.any()


def test_exact_reasons_can_be_abandoned_too():
    bayes = fw.NaiveBayes().fit(X, y)
    with stop_when(lambda: True), pytest.raises(Stopped):
        fw.reasons(bayes, ROWS)
