"""Steering the rounds of boosting: batches, threads, and turning nodes into trees."""

import threading
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from foldwise.classifiers.boosting.binning import PADDING
from foldwise.classifiers.boosting.kernels import grow
from foldwise.classifiers.boosting.layout import BinnedRows
from foldwise.classifiers.boosting.row_sets import words_needed
from foldwise.classifiers.boosting.state import (
    LIVE,
    MOST_LISTED,
    N_GROUPS,
    NO_NODE,
    NODE,
    PAIR,
    PROGRESS,
    WORD,
    Batch,
    Plan,
    Rows,
    Workspace,
)
from foldwise.classifiers.boosting.teams import GROWN, new_parts, new_turns
from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.data.edges import MISSING_BIN
from foldwise.data.table import Schema
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.jit.simd import LANES, aligned
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import Workers, blocks, checkpoint, usable_cores

# Work is counted in histogram cells, which take under a nanosecond each.
_WORK_A_CALL = 100_000_000
_WORK_WORTH_A_THREAD = 150_000  # In a round.
_WORK_WORTH_WAKING = 4_000_000  # In all the rounds that a thread is woken for.
_MOST_TEAM_ROWS = 2**23  # Of all teams together, since each has scratch for every row.
_BYTES_A_BATCH = 2**22
_DEPTH_FIRST_SLOTS = 256  # Few leaves wait their turn when a tree grows depth first.
_SHORTEST_NAP, _LONGEST_NAP = 5e-5, 2e-3
_CROWDED_SECONDS, _REST_SECONDS = 0.02, 0.25


class Booster:
    """Grows one tree a round for each class, or only for the second of two.

    Teams of threads take the trees of a round in turn, and each team shares out its histograms.
    """

    def __init__(
        self,
        layout: BinnedRows,
        schema: Schema,
        plan: Plan,
        rows: Rows,
        cache_bytes: float,
        workers: Workers,
    ) -> None:
        self._layout, self._schema = layout, schema
        self._plan, self._rows, self._workers = plan, rows, workers
        self._n_outputs = len(rows.odds)
        n_bins = layout.n_bins + LANES  # The last may begin a vector.
        root_work = layout.n_entries + 4 * len(rows.labels)
        self._round_work = self._n_outputs * (3 * root_work + 2 * plan.max_leaves * n_bins)
        n_threads = min(workers.n_threads, max(1, self._round_work // _WORK_WORTH_A_THREAD))
        n_threads = min(n_threads, usable_cores()) if n_threads > 1 else 1
        n_teams = min(n_threads, self._n_outputs, max(2, _MOST_TEAM_ROWS // len(rows.labels)))
        self._team_size = n_threads // n_teams
        useful = min(plan.max_leaves, _DEPTH_FIRST_SLOTS) if plan.depth_first else plan.max_leaves
        slot_bytes = n_teams * (n_bins * PAIR.itemsize + len(layout.in_panels) * LIVE.itemsize)
        n_slots = max(2, int(min(useful, cache_bytes // slot_bytes)))
        require_memory(n_slots * slot_bytes, "Boosting's cache of histograms", "Lower cache_size.")
        self._spaces = [self._workspace(n_slots, n_bins) for _ in range(n_teams)]

    def grow(
        self, rounds: range, should_stop: Callable[[], bool] | None
    ) -> tuple[list[Trees], Floats]:
        """Return batches of trees, and each column's gain. `should_stop` is asked after a round."""
        n_leaves, n_levels = self._plan.max_leaves, int(self._schema.level_counts.max())
        round_bytes = self._n_outputs * n_leaves * (2 * NODE.itemsize + n_levels)
        require_memory(round_bytes, "A round of boosting", "Lower max_leaf_nodes.")
        parts, gains, stopped = [], np.zeros(len(self._schema)), False
        batch_size = 1 + _BYTES_A_BATCH // round_bytes
        for first in rounds[::batch_size]:
            n_trees = min(batch_size, rounds.stop - first) * self._n_outputs
            nodes = np.zeros((n_trees, 2 * n_leaves - 1), NODE)
            level_sets = np.zeros((n_trees, n_leaves, n_levels), np.bool_)
            if first == rounds.start:
                self._grow(nodes[:0], level_sets[:0], first)
            for some in blocks(n_trees, self._n_outputs if should_stop else n_trees):
                self._grow(nodes[some], level_sets[some], first + some.start // self._n_outputs)
                if stopped := bool(should_stop and should_stop()):
                    break
            parts.append(self._trees(nodes, level_sets, gains))
            if stopped:
                break
        return parts, gains

    def _grow(self, nodes: np.ndarray, level_sets: Bools, first_round: int) -> None:
        """Fill `nodes` with whole rounds of trees. With no room for any, only start the round."""
        turns, finished = new_turns(self._n_outputs), threading.Event()
        batch = Batch(nodes, level_sets, first_round, turns)

        def serve(number: int) -> None:
            member, team = divmod(number, len(self._spaces))
            space = self._spaces[team]
            work = partial(grow, self._layout, self._plan, self._rows, space, batch)
            nap, crowded = _SHORTEST_NAP, 0.0
            while not finished.is_set():
                began, used = time.perf_counter(), time.thread_time()
                has_worked = work(member, _WORK_A_CALL)
                if turns[GROWN] == len(nodes):
                    break
                # Others wait for a thread that loses its core, so it keeps away if it can.
                crowded += time.perf_counter() - began - 1.5 * (time.thread_time() - used)
                crowded = max(crowded, -_CROWDED_SECONDS)
                is_free = member or space.progress[0]["wanted"] == NO_NODE
                if number and is_free and crowded > _CROWDED_SECONDS:
                    crowded = 0.0
                    finished.wait(_REST_SECONDS)
                elif not has_worked:
                    finished.wait(nap)
                nap = _SHORTEST_NAP if has_worked else min(2 * nap, _LONGEST_NAP)
                checkpoint()

        def serve_or_dismiss(number: int) -> None:
            try:
                serve(number)
            finally:  # The others must not wait for the tree of a thread that has failed.
                finished.set()

        n_threads = len(self._spaces) * self._team_size
        worth_waking = 1 + len(nodes) // self._n_outputs * self._round_work // _WORK_WORTH_WAKING
        self._workers.map(serve_or_dismiss, range(min(n_threads, worth_waking)))

    def _workspace(self, n_slots: int, n_bins: int) -> Workspace:
        n_rows, n_columns = len(self._rows.labels), len(self._schema)
        n_words, n_histograms = -(-n_rows // 64), n_slots + self._team_size - 1
        histograms = aligned((n_histograms, 2 * n_bins), np.int64).view(PAIR)
        progress = np.zeros(1, PROGRESS)
        progress["wanted"] = NO_NODE
        return Workspace(
            pairs=np.empty(n_rows, PAIR),
            words=np.empty(words_needed(n_rows, self._plan.max_leaves), WORD),
            spread=np.empty(n_rows + PADDING if len(self._layout.rows) else 0, np.uint8),
            sampled=np.empty(n_words, np.uint64),
            listed=np.empty((self._team_size, MOST_LISTED + 2 * PADDING), np.uint32),
            pool=histograms[:n_slots],
            holders=np.empty(n_slots, np.int64),
            live=np.empty((n_slots, len(self._layout.in_panels)), LIVE),
            n_live=np.empty((n_slots, len(self._layout.panels)), np.int64),
            shards=histograms[n_slots:],
            parts=new_parts(self._team_size),
            open=np.empty(self._plan.max_leaves, np.int64),
            tried=np.empty(n_columns, LIVE),
            drawn=np.ones(n_columns, np.bool_),
            marks=np.empty(n_bins, np.uint8),
            offers=np.empty((3, 2 * MISSING_BIN + N_GROUPS), np.int64),
            progress=progress,
        )

    def _trees(self, grown: np.ndarray, level_sets: Bools, gains: Floats) -> Trees:
        """Convert a batch of rounds, and add to each column's `gains`."""
        places = np.flatnonzero(grown["used"])
        nodes, tree = grown.reshape(-1).take(places), places // grown.shape[1]
        link, column = nodes["link"], nodes["column"]
        is_inner, categorical = link > 0, self._schema.categorical[column]

        threshold = np.zeros(len(nodes))
        by_number = np.flatnonzero(is_inner & ~categorical)
        tested = self._layout.columns.take(column[by_number])
        bins = nodes["cut"][by_number] - tested["first"]
        threshold[by_number] = self._layout.tops[tested["first_top"] + bins]
        by_level = np.flatnonzero(is_inner & categorical)
        threshold[by_level] = np.arange(len(by_level))
        sets = level_sets[tree[by_level], link[by_level] // 2]

        n_classes = max(self._n_outputs, 2)
        gains += np.bincount(column, nodes["gain"] * is_inner, len(gains))
        is_leaf = ~is_inner
        classes = n_classes - self._n_outputs + tree[is_leaf] % self._n_outputs
        return Trees(
            starts=_starts(np.bincount(tree)),
            column=np.where(is_inner, column, LEAF).astype(np.int32),
            link=np.where(is_inner, link, np.cumsum(is_leaf) - 1).astype(np.int32),
            threshold=threshold,
            missing_left=nodes["missing_left"].copy(),
            weight=nodes["weight"].copy(),
            set_starts=_starts(sets.sum(axis=1)),
            set_levels=np.nonzero(sets)[1].astype(np.int32),
            vote_starts=np.arange(len(classes) + 1),
            vote_classes=classes.astype(np.int32),
            vote_amounts=nodes["value"][is_leaf],
            base=np.zeros(n_classes),
        )


def trees_per_round(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def _starts(lengths: np.ndarray) -> Ints:
    return np.concatenate([[0], np.cumsum(lengths)])
