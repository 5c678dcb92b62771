"""Steering the rounds of boosting: batches, threads, and turning nodes into trees."""

from collections.abc import Callable
from functools import partial

import numpy as np

from foldwise.classifiers.boosting import kernels
from foldwise.classifiers.boosting.layout import BinnedRows
from foldwise.classifiers.boosting.state import (
    N_GROUPS,
    NO_NODE,
    NODE,
    PAIR,
    PROGRESS,
    Offers,
    Plan,
    Rows,
    Workspace,
)
from foldwise.classifiers.trees.form import LEAF, Trees, scalar_trees
from foldwise.data.bins import MISSING_BIN
from foldwise.data.table import Schema
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import Workers, blocks, checkpoint

# Work is counted in histogram cells, which take under a nanosecond each.
_WORK_A_CALL = 100_000_000
_WORK_WORTH_A_THREAD = 700_000
_BYTES_A_BATCH = 2**22
_DEPTH_FIRST_SLOTS = 256  # Few leaves wait their turn when a tree grows depth first.


class Booster:
    """Grows one tree a round for each class, or only for the second of two.

    Threads divide the classes of a round, or with one tree a round the rows of large nodes.
    """

    def __init__(
        self,
        layout: BinnedRows,
        thresholds: Floats,
        schema: Schema,
        plan: Plan,
        rows: Rows,
        cache_bytes: float,
        workers: Workers,
    ) -> None:
        self._layout, self._thresholds, self._schema = layout, thresholds, schema
        self._plan, self._rows, self._workers = plan, rows, workers
        self._n_outputs = trees_per_round(len(rows.odds))
        n_rows, n_bins = len(rows.labels), int(layout.columns["stop"][-1])
        root_work = len(layout.entries) + 4 * n_rows
        self._round_work = self._n_outputs * (3 * root_work + 2 * plan.max_leaves * n_bins)
        self._rows_worth_a_thread = 1 + (_WORK_WORTH_A_THREAD + 4 * n_bins) * n_rows // root_work
        self._threads_a_node = workers.n_threads if self._n_outputs == 1 else 1
        busy = 1 + self._round_work // (2 * _WORK_WORTH_A_THREAD)
        n_spaces = min(workers.n_threads, self._n_outputs, busy)
        useful = min(plan.max_leaves, _DEPTH_FIRST_SLOTS) if plan.depth_first else plan.max_leaves
        slot_bytes = n_spaces * n_bins * PAIR.itemsize
        n_slots = max(2, int(min(useful, cache_bytes // slot_bytes)))
        require_memory(n_slots * slot_bytes, "Boosting's cache of histograms", "Lower cache_size.")
        self._spaces = [self._workspace(n_slots, n_bins) for _ in range(n_spaces)]

    def grow(
        self, rounds: range, should_stop: Callable[[], bool] | None
    ) -> tuple[list[Trees], Floats]:
        """Return batches of trees, and each column's gain. `should_stop` is asked after a round."""
        n_leaves, n_levels = self._plan.max_leaves, int(self._schema.level_counts.max())
        round_bytes = self._n_outputs * n_leaves * (2 * NODE.itemsize + n_levels)
        require_memory(round_bytes, "A round of boosting", "Lower max_leaf_nodes.")
        one_by_one = should_stop or len(self._spaces) > 1
        at_once = 1 if one_by_one else 1 + _WORK_A_CALL // self._round_work
        parts, gains, stopped = [], np.zeros(len(self._schema)), False
        batch_size = 1 + _BYTES_A_BATCH // round_bytes
        for first in rounds[::batch_size]:
            shape = (min(batch_size, rounds.stop - first), self._n_outputs)
            nodes = np.zeros((*shape, 2 * n_leaves - 1), NODE)
            level_sets = np.zeros((*shape, n_leaves, n_levels), np.bool_)
            for some in blocks(len(nodes), at_once):
                kernels.start_round(self._rows, first + some.start)
                grow = partial(self._grow, nodes[some], level_sets[some], first + some.start)
                self._workers.map(grow, range(len(self._spaces)))
                if stopped := bool(should_stop and should_stop()):
                    break
            parts.append(self._trees(nodes, level_sets, gains))
            if stopped:
                break
        kernels.start_round(self._rows, rounds.start + sum(map(len, parts)) // self._n_outputs)
        return parts, gains

    def _grow(self, nodes: np.ndarray, level_sets: Bools, first_round: int, part: int) -> None:
        """Grow one thread's share of the trees in `nodes`."""
        space = self._spaces[part]
        progress, trees = space.progress[0], nodes.reshape(-1, nodes.shape[2])
        progress["first_round"], progress["tree"] = first_round, part
        progress["stop_tree"], progress["stride"] = len(trees), len(self._spaces)
        progress["wanted"] = NO_NODE
        most_rows = 2 * self._rows_worth_a_thread if self._threads_a_node > 1 else len(space.pairs)
        arguments = (self._layout, self._plan, self._rows, space, nodes, level_sets)
        while not kernels.grow(*arguments, _WORK_A_CALL, most_rows):
            checkpoint()
            self._add_rows(space, trees[progress["tree"], progress["wanted"]])

    def _add_rows(self, space: Workspace, node: np.void) -> None:
        start, n_rows = int(node["start"]), int(node["stop"] - node["start"])
        order, sums = space.order[node["depth"] % 2], space.pool[node["slot"]]
        n_parts = max(1, min(self._threads_a_node, n_rows // self._rows_worth_a_thread))

        def add(part: int) -> Ints:
            own = np.zeros_like(sums) if part else sums
            low, high = (start + n_rows * end // n_parts for end in (part, part + 1))
            kernels.add_rows(self._layout, space.pairs, order, low, high, own)
            return own.view(np.int64)

        total, *others = self._workers.map(add, range(n_parts))
        for other in others:
            total += other

    def _workspace(self, n_slots: int, n_bins: int) -> Workspace:
        n_rows = len(self._rows.labels)
        return Workspace(
            pairs=np.empty(n_rows, PAIR),
            order=np.empty((2, n_rows), np.uint32),
            pool=np.empty((n_slots, n_bins), PAIR),
            holders=np.empty(n_slots, np.int64),
            open=np.empty(self._plan.max_leaves, np.int64),
            marks=np.empty(n_bins, np.uint8),
            offers=Offers(*np.empty((3, 2 * MISSING_BIN + N_GROUPS), np.int64)),
            progress=np.zeros(1, PROGRESS),
        )

    def _trees(self, grown: np.ndarray, level_sets: Bools, gains: Floats) -> Trees:
        """Convert a batch of rounds, and add to each column's `gains`."""
        places = np.flatnonzero(grown["used"])
        nodes, tree = grown.reshape(-1).take(places), places // grown.shape[2]
        link, column = nodes["link"], nodes["column"]
        is_inner, categorical = link > 0, self._schema.categorical[column]

        threshold = np.zeros(len(nodes))
        by_number = np.flatnonzero(is_inner & ~categorical)
        tested = column[by_number]
        bins = nodes["cut"][by_number] - self._layout.columns["first"][tested]
        threshold[by_number] = self._thresholds[tested, bins]
        by_level = np.flatnonzero(is_inner & categorical)
        threshold[by_level] = np.arange(len(by_level))
        sets = level_sets[*np.divmod(tree[by_level], self._n_outputs), link[by_level] // 2]

        n_classes = len(self._rows.odds)
        gains += np.bincount(column, nodes["gain"] * is_inner, len(gains))
        return scalar_trees(
            _starts(np.bincount(tree)),
            np.where(is_inner, column, LEAF),
            link,
            threshold,
            nodes["missing_left"],
            nodes["weight"],
            classes=n_classes - self._n_outputs + tree % self._n_outputs,
            amounts=nodes["value"],
            base=np.zeros(n_classes),
            set_starts=_starts(sets.sum(axis=1)),
            set_levels=np.nonzero(sets)[1].astype(np.int32),
        )


def trees_per_round(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def _starts(lengths: np.ndarray) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)])
