"""Steering the rounds of boosting: batches, threads, and turning nodes into trees."""

from collections.abc import Callable
from functools import partial

import numpy as np

from foldwise.classifiers.boosting import kernels
from foldwise.classifiers.boosting.kernels import Plan, Rows, Workspace
from foldwise.classifiers.boosting.layout import LaidOut
from foldwise.classifiers.trees.form import LEAF, Trees, joined, scalar_trees
from foldwise.data.table import Schema
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import Workers, blocks, checkpoint

# Work is counted in histogram cells, which take about a nanosecond each.
_WORK_A_CALL = 100_000_000
_WORK_WORTH_THREADS = 1_000_000
_BYTES_A_BATCH = 2**24


class Booster:
    """Grows one tree a round for each class, or only for the second of two."""

    def __init__(
        self,
        prepared: LaidOut,
        schema: Schema,
        plan: Plan,
        rows: Rows,
        *,
        n_leaves: int,
        max_thresholds: int | None,
        cache_bytes: float,
        workers: Workers,
    ) -> None:
        self._layout, self._thresholds, self._schema = prepared.layout, prepared.thresholds, schema
        self._plan, self._rows, self._n_leaves, self._workers = plan, rows, n_leaves, workers
        self._n_outputs = trees_per_round(len(rows.shares))
        self._root_work = len(self._layout.entries) + 4 * len(rows.labels)
        self._tree_work = 3 * self._root_work + 2 * n_leaves * len(self._layout.recipes)
        is_large = self._n_outputs * self._tree_work > _WORK_WORTH_THREADS
        n_spaces = min(workers.n_threads, self._n_outputs) if is_large else 1
        chances = self._chances(max_thresholds)
        self._spaces = [self._workspace(chances, cache_bytes / n_spaces) for _ in range(n_spaces)]

    def grow(self, n_rounds: int, should_stop: Callable[[], bool] | None) -> tuple[Trees, Floats]:
        """Return the trees, and each column's total gain. `should_stop` is asked after each round."""
        n_levels = int(self._schema.level_counts.max())
        round_bytes = self._n_outputs * self._n_leaves * (2 * kernels.NODE.itemsize + n_levels)
        require_memory(round_bytes, "A round of boosting", "Lower max_leaf_nodes.")
        at_once = max(1, _WORK_A_CALL // (self._n_outputs * self._tree_work))
        if should_stop or len(self._spaces) > 1 or self._shares_histograms:
            at_once = 1
        parts, gains, stopped = [], np.zeros(len(self._schema)), False
        for batch in blocks(n_rounds, 1 + _BYTES_A_BATCH // round_bytes):
            shape = (batch.stop - batch.start, self._n_outputs)
            nodes = np.zeros((*shape, 2 * self._n_leaves - 1), kernels.NODE)
            level_sets = np.zeros((*shape, self._n_leaves, n_levels), np.bool_)
            for rounds in blocks(len(nodes), at_once):
                first = batch.start + rounds.start
                grow = partial(self._grow_part, nodes[rounds], level_sets[rounds], first)
                self._workers.map(grow, range(len(self._spaces)))
                kernels.normalise(self._rows.shares, self._rows.sums)
                if stopped := bool(should_stop and should_stop()):
                    break
            parts.append(self._trees(nodes, level_sets, gains))
            if stopped:
                break
        return joined(parts, self._schema, parts[0].base), gains

    @property
    def _shares_histograms(self) -> bool:
        """Whether threads, having no classes to divide, divide the rows of large nodes."""
        is_large = self._root_work > 2 * _WORK_WORTH_THREADS
        return is_large and self._n_outputs == 1 and self._workers.n_threads > 1

    def _grow_part(self, nodes: np.ndarray, level_sets: Bools, round_: int, part: int) -> None:
        space, outputs = self._spaces[part], np.arange(part, self._n_outputs, len(self._spaces))
        if self._shares_histograms or self._tree_work > _WORK_A_CALL:
            for output in outputs:
                label = len(self._rows.shares) - self._n_outputs + output
                self._grow_in_steps(space, nodes[0, output], level_sets[0, output], round_, label)
            return
        for few in blocks(len(outputs), _WORK_A_CALL // self._tree_work):
            checkpoint()
            kernels.grow_trees(
                self._layout, self._plan, self._rows, space, nodes, level_sets, round_, outputs[few]
            )

    def _grow_in_steps(
        self, space: Workspace, tree: np.ndarray, level_sets: Bools, round_: int, label: int
    ) -> None:
        """Grow a large tree from Python, which can use threads and hear Ctrl-C."""
        node = kernels.plant(self._plan, self._rows, space, tree, round_, label)
        while node != kernels.DONE:
            checkpoint()
            self._add_rows(space, int(tree["start"][node]), int(tree["stop"][node]))
            node = kernels.advance(self._layout, self._plan, space, tree, level_sets, node)
        n_nodes = int(space.progress["n_nodes"][0])
        kernels.harvest(self._plan, self._rows, space.order, tree, n_nodes, label)

    def _add_rows(self, space: Workspace, start: int, stop: int) -> None:
        add = partial(kernels.add_rows, self._layout, space.pairs, space.order)
        work = self._root_work * (stop - start) // len(space.order)
        n_parts = min(self._workers.n_threads, work // (_WORK_WORTH_THREADS // 2 + space.raw.size))
        if n_parts < 2 or not self._shares_histograms:
            add(start, stop, space.raw)
            return
        raws = [space.raw, *(np.zeros_like(space.raw) for _ in range(n_parts - 1))]
        ends = [start + (stop - start) * part // n_parts for part in range(n_parts + 1)]
        self._workers.map(lambda part: add(ends[part], ends[part + 1], raws[part]), range(n_parts))
        for raw in raws[1:]:
            raws[0] += raw

    def _chances(self, max_thresholds: int | None) -> np.ndarray:
        columns, owners = self._layout.columns, self._layout.owners
        shares = np.where(columns["grouped"], 0.0, 1.0)
        if max_thresholds is not None:
            shares *= max_thresholds / np.maximum(np.bincount(owners) - 1, max_thresholds)
        shares = np.append(shares[owners], np.ones(kernels.N_GROUPS))
        return np.ceil(shares * kernels.CERTAIN).astype(np.uint16)

    def _workspace(self, chances: np.ndarray, cache_bytes: float) -> Workspace:
        n_rows, n_bins = len(self._rows.labels), int(self._layout.columns["stop"][-1])
        n_slots = max(2, int(min(self._n_leaves, cache_bytes // (16 * len(chances)))))
        require_memory(
            16 * n_slots * len(chances), "Boosting's cache of histograms", "Lower cache_size."
        )
        random = np.random.default_rng(self._plan.seed)
        return Workspace(
            pairs=np.empty((n_rows, 2), np.int64),
            order=np.empty(n_rows, np.uint32),
            spare=np.empty(n_rows, np.uint32),
            raw=np.zeros((n_bins, 2), np.int64),
            pool=np.empty((n_slots, 2, len(chances)), np.int64),
            holders=np.empty(n_slots, np.int64),
            open=np.empty(self._n_leaves, np.int64),
            groups=np.empty(n_bins, np.uint8),
            draws=random.integers(
                kernels.CERTAIN, size=len(chances) + kernels.N_OFFSETS, dtype="u2"
            ),
            chances=chances.copy(),
            base_chances=chances,
            progress=np.zeros(1, kernels.PROGRESS),
        )

    def _trees(self, grown: np.ndarray, level_sets: Bools, gains: Floats) -> Trees:
        """Convert a batch of rounds, and add to each column's `gains`."""
        places = np.flatnonzero(grown["used"])
        nodes, tree = grown.reshape(-1).take(places), places // grown.shape[2]
        link, column = nodes["link"], nodes["column"]
        is_inner, categorical = link > 0, self._schema.categorical[column]

        threshold = np.zeros(len(nodes))
        by_number = np.flatnonzero(is_inner & ~categorical)
        tested, last_left = (
            column[by_number],
            self._layout.recipes[nodes["candidate"][by_number], 0],
        )
        bins = last_left - self._layout.columns["first"][tested]
        threshold[by_number] = self._thresholds[tested, bins]
        by_level = np.flatnonzero(is_inner & categorical)
        threshold[by_level] = np.arange(len(by_level))
        sets = level_sets[*np.divmod(tree[by_level], self._n_outputs), link[by_level] // 2]

        n_classes = len(self._rows.shares)
        np.add.at(gains, column[is_inner], nodes["gain"][is_inner])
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
