"""Boosting on rows that come in batches, and of which only the bins are held.

If even those do not fit, the rows are dealt at random into parts that do. Each part in turn is read
and grows its share of the rounds, from the scores of the trees before it.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count

import numpy as np

from foldwise.classifiers.boosting.binning import BinnedColumns
from foldwise.classifiers.boosting.estimator import BoostingRecord, GradientBoostingClassifier
from foldwise.classifiers.boosting.gradients import odds_of
from foldwise.classifiers.boosting.layout import lay_out
from foldwise.classifiers.boosting.rounds import Booster
from foldwise.classifiers.boosting.state import Rows
from foldwise.classifiers.trees.form import Trees, joined
from foldwise.classifiers.trees.monotone import column_directions
from foldwise.data.edges import MISSING_BIN, dense_edges
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.memory import spare_memory, unused_memory
from foldwise.runtime.threads import Workers

_TALL_ROWS = 2_000_000  # From here, "auto" leaves out more rows than a small `min_gradient` does.

Batches = Callable[[Callable[[Ints], Bools]], Iterable[tuple[Table, Labels]]]
"""Reads the rows anew, and gives those whose positions a test picks, coded as the model's were."""


def fit_batches(
    model: GradientBoostingClassifier,
    sample: Table,
    sample_weights: Floats,
    batches: Batches,
    n_rows: int,
    n_rounds: int,
    is_weighted: bool,
    on_progress: Callable[[float], None],
) -> int:
    """Grow anew the trees of a model fitted on `sample`, and return how many parts that took."""
    fitted, threads, seed = model._fitted, model._threads, model._seed()
    schema, base, n_outputs = fitted.schema, fitted.form.base, model.n_trees_per_iteration_
    room = min(spare_memory(), unused_memory())  # The first, unless something else takes much.
    n_parts = math.ceil(n_rows * _row_bytes(model, is_weighted) / room)
    n_rounds, rounds_done = max(n_rounds, n_parts), count(1)
    edges = dense_edges(sample, sample_weights, int(model.max_bins), threads)
    directions = column_directions(model.monotonic_cst, schema, len(base))
    grown: list[Trees] = []
    gains, losses = np.zeros(len(schema)), np.empty(n_rounds + 1)

    def after_round() -> bool:
        on_progress(next(rounds_done) / n_rounds)
        return False

    def grow_part(part: int) -> Floats:
        def is_in_part(positions: Ints) -> Bools:
            return _parts(positions, n_parts) == part

        size = n_rows // n_parts + is_in_part(np.arange(n_rows - n_rows % n_parts, n_rows)).sum()
        columns = BinnedColumns.empty(schema, size := int(size))
        rows = Rows.empty(size, n_outputs, np.ones(size if is_weighted else 1), 0)
        earlier, first = joined(grown, schema, base) if grown else None, 0
        for table, labels in batches(is_in_part):
            own = slice(first, first + len(table))
            columns.fill(first, table, edges, threads)
            rows.labels[own], first = labels.codes, own.stop
            rows.odds[:, own] = odds_of(earlier.scores(table, threads) if earlier else base[None])
            if is_weighted:
                rows.weights[own] = labels.weights
        is_tall = size > _TALL_ROWS and model.min_gradient
        planner = model._with({"min_gradient": "auto"}) if is_tall else model
        plan = planner._plan(rows.weights, size, directions, seed)
        layout = lay_out(columns, edges, schema, threads).constrained(directions)
        rounds = range(n_rounds * part // n_parts, n_rounds * (part + 1) // n_parts)
        with Workers(threads) as workers:
            cache_bytes = min(model.cache_size * 1e6, room / 20)
            booster = Booster(
                layout, schema, plan, rows._replace(losses=losses), cache_bytes, workers
            )
            trees, part_gains = booster.grow(rounds, after_round)
        grown.extend(trees)
        return part_gains

    for part in range(n_parts):
        gains += grow_part(part)
    total = float(gains.sum())
    record = BoostingRecord(gains / (total or 1.0), np.empty(0), losses[1:], total, seed)
    model.fitted_ = replace(fitted, form=joined(grown, schema, base), record=record)
    return n_parts


def _row_bytes(model: GradientBoostingClassifier, is_weighted: bool) -> float:
    """A row's bins in both layouts, its label and scores, and its place in each growing tree."""
    schema, n_outputs = model._fitted.schema, model.n_trees_per_iteration_
    bins = 2 * len(schema) + 16 * np.count_nonzero(schema.level_counts > MISSING_BIN)
    in_a_tree = 16 + 12 * min((model.max_leaf_nodes or 64) / 64, 1)
    return (
        bins + 2 + 8 * (n_outputs + (n_outputs > 1) + is_weighted) + min(n_outputs, 2) * in_a_tree
    )


def _parts(positions: Ints, n_parts: int) -> Ints:
    """Each run of `n_parts` rows has one in each part, in a turn that follows no pattern."""
    turns = (positions // n_parts).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (positions + (turns >> np.uint64(40)).astype(np.int64)) % n_parts
