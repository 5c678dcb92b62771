"""Many rows are scored from tables, and get exactly the scores that walking the trees gives."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.classifiers.trees import form
from foldwise.classifiers.trees.leaf_masks import leaf_masks


def rows(n_rows, random):
    numbers = random.normal(size=(n_rows, 3)).round(1)
    numbers[random.random(numbers.shape) < 0.1] = np.nan
    kinds = [None if code < 5 else f"k{code}" for code in random.integers(90, size=n_rows)]
    return pl.DataFrame(numbers).with_columns(kind=pl.Series(kinds))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(2))
def test_tables_give_the_scores_of_the_walk(n_classes, seed, monkeypatch):
    random = np.random.default_rng(seed)
    X, new = rows(3000, random), rows(1001, random)
    model = fw.GradientBoostingClassifier().fit(X, random.integers(n_classes, size=len(X)))
    fitted = model.fitted_
    assert len(leaf_masks(fitted.form, fitted.schema)) == (1 if n_classes == 2 else 3)
    walked = model.decision_function(new)
    monkeypatch.setattr(form, "FEWEST_ROWS", 100)
    monkeypatch.setattr(form, "walk_rows", None)
    np.testing.assert_array_equal(model.decision_function(new), walked)
