"""Derived columns against known values and oracles, and the rules that keep labels out of them."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from foldwise import GradientBoostingClassifier
from foldwise.data.labels import as_labels
from foldwise.data.table import Schema, Table
from foldwise.export.records import decoded, encoded
from foldwise.features.recipe import FeatureRecipe, fit_features
from foldwise.features.tokens import MOST_CHARACTERS, words_of
from foldwise.features.training import TrainingRows
from foldwise.schema.frames import as_table

EVERYTHING = FeatureRecipe(statistics=True, ratios=True)


def quick(table, labels):
    return GradientBoostingClassifier(n_estimators=10, max_leaf_nodes=6, n_jobs=1).fit(
        table, labels
    )


def typed(columns):
    """The column named "note" is text."""
    table = as_table(pl.DataFrame(columns))
    marked = tuple(replace(c, is_text=c.name == "note") for c in table.schema.columns)
    return Table(Schema(marked, True), table.cells)


def fitted(table, y, recipe=EVERYTHING, weights=None, **context):
    rows = TrainingRows(table, as_labels(y, len(table), weights), **context)
    return fit_features(recipe, rows, quick)


def notes(random, rows, words=60, length=6):
    return [" ".join(f"w{n}" for n in random.integers(words, size=length)) for _ in range(rows)]


def noise(rows=300, levels=40):
    random = np.random.default_rng(0)
    table = typed(
        {
            "note": notes(random, rows),
            "shop": [f"s{n}" for n in random.integers(levels, size=rows)],
            "shift": random.choice(["early", "late"], rows),
            "price": random.uniform(1, 2, rows),
            "cost": random.uniform(1, 2, rows),
        }
    )
    return table, random.integers(2, size=rows)


def named(table):
    return dict(zip(table.schema.names, table.values.T, strict=True))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't STOP_me!", ["don", "'", "t", "stop", "_", "me", "!"]),
        ("Cafe\u0301 Stra\u00dfe", ["caf\u00e9", "strasse"]),
        ("ok\U0001f44d\U0001f44d", ["ok", "\U0001f44d", "\U0001f44d"]),
        ("\u6771\u4eac2020", ["\u6771", "\u4eac", "2020"]),
        ("\u0939\u093f\u0902\u0926\u0940 x", ["\u0939\u093f\u0902\u0926\u0940", "x"]),
        (" \n", []),
        ("a " * MOST_CHARACTERS, ["a"] * (MOST_CHARACTERS // 2)),
    ],
    ids=["signs", "accents", "emoji", "ideographs", "vowel marks", "blank", "huge"],
)
def test_words(text, words):
    assert words_of(text) == words


def test_terms_are_scikit_learns_tf_idf():
    random = np.random.default_rng(0)
    old, new = notes(random, 80, words=25), notes(random, 20, words=40)
    transformer, _ = fitted(typed({"note": old}), np.arange(80) % 2, FeatureRecipe(sparse=True))
    (vocabulary,) = transformer.terms.vocabularies
    expected = []
    for terms, options in (
        (vocabulary.words, {"ngram_range": (1, 2)}),
        (vocabulary.grams, {"ngram_range": (3, 4), "analyzer": "char_wb"}),
    ):
        oracle = TfidfVectorizer(min_df=2, sublinear_tf=True, **options).fit(old)
        assert set(terms) == set(oracle.vocabulary_)
        expected.append(oracle.transform(new).toarray()[:, [oracle.vocabulary_[t] for t in terms]])
    found = transformer.transform(typed({"note": new})).values
    np.testing.assert_allclose(found, np.hstack(expected) / np.sqrt(2), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_text_score_is_near_a_converged_svm(n_classes):
    random = np.random.default_rng(0)
    y = np.arange(300) % n_classes
    words = np.array(["splendid", "awful", "middling"])[y]
    table = typed({"note": [f"{a} {b}" for a, b in zip(notes(random, 300), words, strict=True)]})
    (score,) = fitted(table, y)[0].steps
    oracle = LinearSVC(C=0.5, intercept_scaling=0.3).fit(score.vocabulary.matrix(table), y)
    assert np.corrcoef(score.weights.T.ravel(), oracle.coef_.ravel())[0, 1] > 0.98
    assert score.vocabulary.telling_words(score.weights[:, -1], 1) == [words[n_classes - 1]]


def test_calendar_parts_and_gaps():
    start = [datetime(1969, 1, 1) + timedelta(hours=97 * n) for n in range(200)]
    end = [moment + timedelta(days=n) for n, moment in enumerate(start)]
    table = typed({"start": [*start, None], "end": [*end, end[0]]})
    found = named(fitted(table, np.arange(201) % 2, FeatureRecipe())[1])
    for name, part in {
        "hour of start": lambda moment: moment.hour,
        "weekday of start": datetime.weekday,
        "day of month of start": lambda moment: moment.day,
        "month of start": lambda moment: moment.month - 1,
    }.items():
        np.testing.assert_array_equal(found[name], [*map(part, start), np.nan])
    np.testing.assert_allclose(found["end - start"], [*range(200), np.nan], atol=1e-9)


def test_parts_that_do_not_recur_are_left_out():
    table = typed({"day": [datetime(2024, 1, 1) + timedelta(days=n) for n in range(30)]})
    assert fitted(table, np.arange(30) % 2)[1].schema.names == ["day", "weekday of day"]


def test_statistics_are_weighted_and_an_unseen_level_gets_the_prior():
    shops = ["a"] * 4 + [f"s{n}" for n in range(16)]
    y, weights = [1, 1, 1, 0] + [0] * 16, [2, 2, 0.5, 0.5] + [15 / 16] * 16
    transformer, _ = fitted(typed({"shop": shops}), y, weights=weights)
    found = transformer.transform(typed({"shop": ["a", "new", None]})).values
    prior = 4.5 / 20
    expected = [[(4.5 + 5 * prior) / (5 + 5) - prior, np.log(6)], [0, 0], [0, 0]]
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("kind", ["ratios", "statistics"])
def test_finds_a_pair_of_columns_that_are_useless_alone(kind):
    random = np.random.default_rng(0)
    if kind == "ratios":
        cells = np.exp(random.normal(size=(1500, 30)))
        y = random.random(1500) < 0.3
        cells[y, 21] = cells[y, 7]
    else:
        codes = random.integers(4, size=(1500, 30))
        cells, y = np.array(list("abcd"))[codes], codes[:, 7] == codes[:, 21]
    transformer, _ = fitted(as_table(cells), y, FeatureRecipe(**{kind: True}))
    assert (7, 21) in transformer.sources
    assert len(transformer.sources) < 110


@pytest.mark.parametrize("context", ["rows", "groups", "times", "both"])
def test_labels_reach_neither_their_own_row_nor_its_group_nor_the_past(context):
    table, y = noise()
    groups = np.arange(300) % 50 if context in ("groups", "both") else None
    groups = np.arange(300) // 7 if context == "both" else groups
    times = np.arange(300.0) // 2 if context in ("times", "both") else None
    before = fitted(table, y, groups=groups, times=times)[1].values
    for row in (0, 150):
        flipped = y.copy()
        flipped[row] ^= 1
        changed = (fitted(table, flipped, groups=groups, times=times)[1].values != before).any(1)
        assert changed.any()
        assert not changed[row]
        assert groups is None or not changed[groups == groups[row]].any()
        assert times is None or not changed[times <= times[row]].any()


def test_noise_with_thousands_of_levels_and_random_words_predicts_nothing():
    table, y = noise(rows=6000, levels=2500)
    transformer, derived = fitted(table, y)
    assert max(abs(roc_auc_score(y, values) - 0.5) for values in derived.values.T) < 0.03
    assert max(roc_auc_score(y, v) for v in transformer.transform(table).values.T) > 0.8


@pytest.mark.parametrize("sparse", [False, True])
def test_other_rows_leave_no_trace_and_the_record_round_trips(sparse):
    table, y = noise()
    recipe, alone = EVERYTHING._replace(sparse=sparse), table.take(slice(100))
    columns = {
        column.name: [column.levels[int(code)] for code in cells] if column.levels else cells
        for column, cells in zip(alone.schema.columns, alone.values.T, strict=True)
    }
    transformers = [fitted(rows, y[:100], recipe)[0] for rows in (alone, typed(columns))]
    arrays = [], []
    first, second = map(encoded, transformers, arrays)
    assert first == second
    assert all(map(np.array_equal, *arrays))
    loaded = decoded(first, arrays[0].__getitem__)
    loaded.check(transformers[0].output_schema, 2)
    assert not loaded.schema.columns[0].levels
    found = loaded.transform(table)
    np.testing.assert_array_equal(found.values, transformers[0].transform(table).values)
    assert len(loaded.sources) == len(found.schema)


def test_a_withheld_column_feeds_nothing():
    table, y = noise()
    transformer, _ = fitted(table, y, EVERYTHING._replace(withheld=(1, 3)))
    assert [source for source in transformer.sources if {1, 3} & {*source}] == [(1,), (3,)]


@pytest.mark.parametrize("sparse", [False, True])
def test_texts_with_no_shared_term_score_zero(sparse):
    table = typed({"note": ["a", "b", None, " "]})
    transformer, derived = fitted(table, [0, 1, 0, 1], FeatureRecipe(sparse=sparse))
    assert derived.values.tolist() == transformer.transform(table).values.tolist() == [[0]] * 4
