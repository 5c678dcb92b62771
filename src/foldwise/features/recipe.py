"""Which columns to derive, and the learning of them from training rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from foldwise.data.encoding import Encoding
from foldwise.data.table import Table
from foldwise.features import choosing
from foldwise.features.arithmetic import Arithmetic
from foldwise.features.categories import MOST_CLASSES, LevelStatistics
from foldwise.features.dates import CalendarParts
from foldwise.features.options import TickedOptions
from foldwise.features.screening import MOST_PAIRS, MOST_RATIOS, PairScreen, QuickLearner
from foldwise.features.sparse_terms import SparseTerms
from foldwise.features.text_score import TextScore
from foldwise.features.training import TrainingRows
from foldwise.features.transformer import Step, Transformer
from foldwise.features.vocabulary import Vocabulary
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import checkpoint

MANY_LEVELS = 16
_MOST_PAIRED_DATES = 6
_OTHERS_SCALE = 0.15


class FeatureRecipe(NamedTuple):
    """What to derive. Texts, options and dates are always put to use.

    sparse : give the texts' terms in a sparse table, in place of their scores.
    statistics : target statistics and counts of the categories with many levels, which they
        replace, and of the pairs of categories that matter most.
    ratios : the differences and ratios of numeric columns that matter most.
    withheld : columns that feed no derived column.
    screened : keep only this many columns beside the texts, chosen by their class means.
    panel : the only columns that the model takes, among which any other positions then count.
    """

    sparse: bool = False
    statistics: bool = False
    ratios: bool = False
    withheld: tuple[int, ...] = ()
    screened: int | None = None
    panel: tuple[int, ...] | None = None


def fit_features(
    recipe: FeatureRecipe, rows: TrainingRows, learner: QuickLearner
) -> tuple[Transformer, Table]:
    """Return the transformer, and the table to train on. Every row must have positive weight.

    In that table no value was computed from its own row's label, as it would be by `transform`.
    """
    rows = replace(rows, table=rows.table.for_training())
    table, schema = rows.table, rows.table.schema
    texts = [at for at, column in enumerate(schema.columns) if column.is_text]
    kept = np.setdiff1d(np.arange(len(schema)), texts)
    if recipe.screened:
        plain = table.select(kept.tolist()) if texts else table
        kept = np.sort(kept[choosing.by_class_means(plain, rows.labels, recipe.screened)])
    free = np.setdiff1d(kept, recipe.withheld)
    kinds = np.array([schema.columns[at].kind for at in free], dtype=str)
    screen = cache(lambda: PairScreen(rows, learner))
    if np.count_nonzero(rows.labels.counts) < 2:  # There is nothing to choose pairs by.
        recipe = recipe._replace(statistics=False, ratios=False)
    options = [TickedOptions.learn(table, at) for at in texts if schema.columns[at].separator]
    vocabularies = tuple(
        Vocabulary.learn(table, at) for at in texts if not schema.columns[at].separator
    )
    is_sparse = recipe.sparse and any(map(len, vocabularies))

    learnt: list[tuple[Step, Floats]] = []
    if not is_sparse:
        learnt += [TextScore.learn(rows, vocabulary) for vocabulary in vocabularies]
    unsupervised = [*options, *_of_dates(table, free[kinds == "date"])]
    learnt += [(step, step.values(table)) for step in unsupervised]
    if recipe.statistics:
        categories = free[kinds == "categorical"]
        wide = categories[schema.level_counts[categories] >= MANY_LEVELS]
        learnt += _statistics(rows, categories, wide, screen)
        kept = np.setdiff1d(kept, wide)
    if recipe.ratios:
        numbers = free[kinds == "numeric"]
        if 2 * math.comb(len(numbers), 2) > MOST_RATIOS:
            ratios = screen().ratios(numbers)
        else:
            ratios = Arithmetic.among(numbers, ratios=True)
        learnt.append((ratios, ratios.values(table)))

    learnt = [(step, values) for step, values in learnt if values.size]
    derived = [values for _, values in learnt]
    transformer = Transformer(schema.without_texts(), kept, tuple(step for step, _ in learnt))
    if is_sparse:
        encoding = Encoding.learn(transformer.assembled(table, derived), rows.weights, scale=True)
        transformer = replace(transformer, terms=SparseTerms(encoding, _OTHERS_SCALE, vocabularies))
    return transformer, transformer.assembled(table, derived)


def choose_panel(rows: TrainingRows, n: int, learner: QuickLearner) -> tuple[int, ...]:
    """The positions of the `n` columns that serve best together, in the table's order."""
    schema, codes = rows.table.schema, rows.labels.codes
    if np.count_nonzero(rows.labels.counts) < 2:
        return tuple(range(n))
    # The classes take turns, so that a sample keeps all of a rare one.
    shuffled = np.random.default_rng(rows.seed).permutation(len(rows))
    by_class = shuffled[codes[shuffled].argsort(kind="stable")]
    turns = np.arange(len(rows)) - codes[by_class].searchsorted(codes[by_class])
    rows = rows.take(by_class[turns.argsort(kind="stable")[: choosing.most_rows(len(schema))]])
    transformer, table = fit_features(FeatureRecipe(), rows, learner)
    # Many levels would fit the rows by chance, which their out-of-fold class shares cannot.
    wide = np.flatnonzero((schema.level_counts >= MANY_LEVELS) & ~schema.is_text).tolist()
    own = [
        at
        for at, (first, *rest) in enumerate(transformer.sources)
        if not rest and first not in wide
    ]
    table, owners = table.select(own), [transformer.sources[at][0] for at in own]
    for at in wide:
        table = choosing.widened(table, LevelStatistics.learn(rows, (at,))[1][:, :-1])
        owners += [at] * (len(table.schema) - len(owners))
    if not owners:
        return tuple(range(n))
    best = choosing.best_together(replace(rows, table=table), np.array(owners), n, learner)
    return tuple(sorted(best.tolist()))


def _of_dates(table: Table, dates: Ints) -> list[Step]:
    durations = Arithmetic.among(dates[:_MOST_PAIRED_DATES][::-1], ratios=False)
    return [*(CalendarParts.learn(table, at) for at in dates.tolist()), durations]


def _statistics(
    rows: TrainingRows, categories: Ints, wide: Ints, screen: Callable[[], PairScreen]
) -> list[tuple[Step, Floats]]:
    most = max(MOST_PAIRS // len(rows.scored_classes(MOST_CLASSES)), 1)
    if math.comb(len(categories), 2) > most:
        pairs = screen().category_pairs(categories, most)
    else:
        pairs = list(combinations(categories.tolist(), 2))
    learnt: list[tuple[Step, Floats]] = []
    for source in [*((at,) for at in wide.tolist()), *pairs]:
        checkpoint()
        learnt.append(LevelStatistics.learn(rows, source))
    return learnt
