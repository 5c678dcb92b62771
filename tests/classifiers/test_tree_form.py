"""What all tree models stand on: ranks, bins, and the form with its walk and its checks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import foldwise as fw
from foldwise import RandomForestClassifier
from foldwise.classifiers.trees.form import LEAF
from foldwise.data.ranks import ranked
from foldwise.schema.frames import as_table


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": random.normal(size=400),
            "few": random.choice([*"abcd"], 400),
            "many": [f"k{code}" for code in random.integers(0, 150, 400)],
        }
    ).mask(random.random((400, 3)) < 0.1)
    model = RandomForestClassifier(4, min_samples_leaf=2, random_state=0)
    model.fit(X[:300], random.integers(0, 3, 300))
    return model._fitted.form, model._rows(X)


def plain_walk(trees, tree, row, categorical):
    node = root = trees.starts[tree]
    while (column := trees.column[node]) != LEAF:
        if np.isnan(row[column]):
            left = trees.missing_left[node]
        elif categorical[column]:
            left = row[column] in trees.levels_left(node)
        else:
            left = row[column] <= trees.threshold[node]
        node = root + trees.link[node] + (not left)
    return node - root


def test_the_walk_agrees_with_a_plain_one(fitted):
    trees, table = fitted
    categorical = table.schema.categorical
    leaves = np.array(
        [[plain_walk(trees, t, row, categorical) for t in range(4)] for row in table.values]
    )
    np.testing.assert_array_equal(trees.leaves(table), leaves)
    votes = np.cumsum([trees.node_values(t)[leaves[:, t]] for t in range(4)], axis=0)
    np.testing.assert_allclose(trees.scores(table, 2), votes[-1] / 4)
    np.testing.assert_allclose(list(trees.staged_votes(table, [1, 3], 1)), votes[[0, 2]])


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("starts", lambda starts: starts + 1),
        ("column", lambda column: np.where(column == 0, 3, column)),
        ("link", np.zeros_like),
        ("link", lambda link: link + 10**6),
        ("threshold", lambda threshold: threshold + 10**6),
        ("threshold", lambda threshold: threshold * np.nan),
        ("missing_left", lambda flags: flags[1:]),
        ("set_levels", lambda levels: levels + 150),
        ("set_levels", np.zeros_like),
        ("vote_starts", lambda starts: starts[::-1]),
        ("vote_classes", lambda classes: classes - 1),
        ("base", lambda base: base[1:]),
    ],
)
def test_a_damaged_form_is_refused(fitted, field, damage):
    trees, table = fitted
    trees.check(table.schema, 3)
    with pytest.raises(ValueError):
        replace(trees, **{field: damage(getattr(trees, field))}).check(table.schema, 3)


@pytest.mark.parametrize("n_rows", [1, 50, 70_000])
def test_ranks_agree_with_sorting(n_rows):
    random = np.random.default_rng(0)
    choices = ([0.0, -0.0, 1.7e308, -1.7e308, 5e-324, np.nan], [np.nan], [3.0], np.arange(3000) / 7)
    X = np.column_stack([random.normal(size=n_rows), *(random.choice(c, n_rows) for c in choices)])
    ranks = ranked(as_table(X), 2)
    for j, cells in enumerate(X.T):
        values, codes = np.unique(cells, return_inverse=True)
        present = values[~np.isnan(values)]
        np.testing.assert_array_equal(ranks.codes[j], codes)
        np.testing.assert_array_equal(ranks.values[ranks.starts[j] : ranks.starts[j + 1]], present)
        assert (ranks.counts[j], ranks.has_missing[j]) == (len(present), np.isnan(cells).any())


@pytest.mark.parametrize("name", ["DecisionTree", "RandomForest", "AdaBoost"])
def test_single_precision_gives_the_trees_of_the_same_values_in_double(name):
    X = np.random.default_rng(0).normal(size=(1500, 11)).astype(np.float32)
    model = getattr(fw, f"{name}Classifier")(random_state=0)
    single, double = (model.fit(x, X[:, 9] > X[:, 1]).fitted_.form for x in (X, X.astype(float)))
    np.testing.assert_array_equal(single.threshold, double.threshold)
