"""Property tests on odd tables. `test_bounds.py` runs them with bounds checking on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import foldwise as fw
from estimators import EVERY, is_binary_only, name_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COLUMNS = {
    "normal": lambda random, n: random.normal(size=n),
    "few values": lambda random, n: random.integers(0, 3, n),
    "constant": lambda random, n: np.full(n, 7.0),
    "empty": lambda random, n: np.full(n, np.nan),
    "gaps": lambda random, n: np.where(random.random(n) < 0.5, np.nan, random.normal(size=n)),
    "tiny": lambda random, n: random.normal(size=n) * 1e-300,
    "offset": lambda random, n: 1e15 + random.integers(0, 4, n),
    "huge": lambda random, n: random.choice([-1.7e308, 0, 1.5e308, 1.7e308], n),
    "category": lambda random, n: random.choice(np.array(["a", "b", "c", None]), n),
    "many levels": lambda random, n: np.array([f"k{k}" for k in random.integers(0, 300, n)]),
    "no levels": lambda random, n: pd.Categorical([None] * n, categories=["a"]),
}


def odd_table(seed, most_classes):
    random = np.random.default_rng(seed)
    n_rows = random.choice([2, 3, 5, 17, 130])
    kinds = random.choice(list(COLUMNS), random.choice([1, 1, 2, 6]))
    train, new = (
        pd.DataFrame({f"{k} {i}": COLUMNS[k](random, n) for i, k in enumerate(kinds)})
        for n in (n_rows, random.choice([1, 9]))
    )
    if seed % 5 == 0:
        train = train.iloc[random.integers(0, 2, n_rows)]
    y = np.concatenate([[0, 1], random.integers(0, most_classes, n_rows - 2)])
    weights = np.concatenate([[1, 2], random.choice([0, 1e-3, 1, 50], n_rows - 2)])
    return train, y, weights if seed % 3 == 0 else None, new


@pytest.mark.parametrize("estimator", EVERY, ids=name_of)
def test_any_table_gives_finite_scores_that_survive_a_file(estimator, tmp_path):
    refused = 0
    for seed in range(40):
        X, y, weights, new = odd_table(seed, 2 if is_binary_only(estimator) else 4)
        model = clone(estimator)
        if hasattr(model, "n_neighbors"):
            model.n_neighbors = 2
        try:
            scores = model.fit(X, y, weights)._scores(new)
        except ValueError as error:
            # Only values whose squares overflow, or a cascade's want of rows, excuse a refusal.
            assert any("huge" in name for name in X) or is_binary_only(model), (seed, error)
            refused += 1
            continue
        assert scores.shape == (len(new), len(set(y))), seed
        assert np.isfinite(scores).all(), seed
        if hasattr(model, "predict_proba"):
            probabilities = model.predict_proba(new)
            np.testing.assert_allclose(probabilities.sum(axis=1), 1, err_msg=str(seed))
            chosen = probabilities[
                range(len(new)), np.searchsorted(model.classes_, model.predict(new))
            ]
            np.testing.assert_array_equal(chosen, probabilities.max(axis=1), err_msg=str(seed))
        fw.save(model, tmp_path / "model.fw")
        np.testing.assert_array_equal(fw.load(tmp_path / "model.fw")._scores(new), scores)
    assert refused < 25


@pytest.mark.parametrize("estimator", EVERY, ids=name_of)
def test_one_row_is_refused_as_one_class(estimator):
    with pytest.raises(ValueError, match="one class"):
        clone(estimator).fit([[1.0]], ["a"])


@pytest.mark.parametrize("estimator", EVERY, ids=name_of)
def test_weights_that_leave_one_class_are_named_as_the_cause(estimator):
    with pytest.raises(ValueError, match="one class has a weight above zero"):
        clone(estimator).fit([[1.0], [2.0], [3.0]], list("aab"), sample_weight=[1, 1, 0])
