"""The best Gini stump on complete, ordered columns, again and again under changing weights.

Each column is sorted once into two *chains*: the rows below its commonest value, ascending, and
those above it, descending. Every cut parts the start of a chain from all other rows, so rows that
hold the commonest value, or a sparse table's 0, are never read. A chain is a series of *runs*, rows
of one value and class, so a search costs one addition a row, however many classes there are.

Growing stumps like other trees takes 2 to 6 times as long on satellite, letter and spambase.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from foldwise.data.ranks import Entries, column_codes
from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import Workers, blocks

TIE = 1e-9  # Relative. Closer than this, only rounding tells two sums apart.
_NO_CUT = _COMMONEST = -1
_LEAST_CELLS_PER_TASK = 2**18
_MOST_CELLS_PER_TASK = 2**24


class Stump(NamedTuple):
    """Codes up to `cut` go left. Each side, left first, has a class and `totals` of weight."""

    column: int
    cut: int
    n_right: int
    classes: tuple[int, int]
    totals: Floats


class _Unsorted(NamedTuple):
    """Column j's items, which are rows or entries, are `by_class[spans[j, 0]:spans[j, 1]]`.

    An item's code is `codes[spans[j, 2] + item]`. Those of code `spans[j, 3]` join no chain.
    """

    codes: np.ndarray
    labels: Ints
    by_class: Ints
    spans: Ints


class _Chains(NamedTuple):
    """Some columns' chains. Chain c is `runs[starts[c] : starts[c + 1]]`, and has a best cut.

    A run is (its end in `rows`, its class, the cut that follows it). Run 0 is empty.
    """

    rows: np.ndarray
    runs: Ints32
    starts: Ints
    gains: Floats
    cuts: Ints


class StumpSearch:
    """Finds the best stump under changing weights, from columns that are sorted once.

    `codes` is (columns, rows), or by `entries`. Those of column j are ordered, below `counts[j]`.
    """

    def __init__(
        self,
        codes: np.ndarray,
        counts: Ints,
        labels: Ints,
        n_classes: int,
        workers: Workers,
        entries: Entries | None = None,
    ) -> None:
        n_columns, n_rows = len(counts), len(labels)
        unsorted = _unsorted(codes, entries, labels)
        sizes = unsorted.spans[:, 1] - unsorted.spans[:, 0]
        # A search is bound by memory.
        row_type = np.uint16 if n_rows <= 2**16 and not entries else np.uint32
        most_runs = np.minimum(counts * n_classes, sizes)
        require_memory(
            np.dtype(row_type).itemsize * codes.size + 12 * most_runs.sum(),
            f"Boosting a {n_rows:,} x {n_columns:,} table",
            "Use fewer rows or columns.",
        )
        self._codes, self._labels, self._workers = codes, labels, workers
        self._n_classes, self._entries = n_classes, entries
        self._gains, self._cuts = np.empty(2 * n_columns), np.empty(2 * n_columns, np.int64)

        def sort(part: slice) -> tuple[_Chains, Floats, Floats]:
            rows = np.zeros(sizes[part].sum(), row_type)
            runs = np.zeros((most_runs[part].sum() + 1, 3), np.int32)
            starts = np.ones(2 * len(counts[part]) + 1, np.int64)
            ends = np.empty(counts[part].max(), np.int64)
            own = slice(2 * part.start, 2 * part.stop)
            chains = _Chains(rows, runs, starts, self._gains[own], self._cuts[own])
            _sort_chains(unsorted._replace(spans=unsorted.spans[part]), counts[part], ends, chains)
            if entries:
                rows[:] = entries.rows[rows]
            return chains, np.empty((2, n_classes)), np.empty(n_rows)

        n_tasks = max(
            min(workers.n_threads, codes.size // _LEAST_CELLS_PER_TASK),
            workers.n_threads * (codes.size // (workers.n_threads * _MOST_CELLS_PER_TASK)),
            1,
        )
        self._parts = workers.map(sort, blocks(n_columns, -(-n_columns // n_tasks)))

    def grow(self, weights: Floats) -> tuple[Stump, Bools]:
        """Return the best stump and the rows that it gets wrong. `weights` add up to 1."""
        search = partial(_search_chains, weights, self._labels)
        if len(self._parts) == 1:
            search(*self._parts[0])
        else:
            self._workers.map(lambda part: search(*part), self._parts)
        wrong, totals = np.empty(len(weights), np.bool_), np.zeros((2, self._n_classes))
        column, cut = _first_best(self._gains, self._cuts)
        codes = column_codes(self._codes, self._entries, column)
        n_right, left, right = _apply_cut(codes, cut, self._labels, weights, totals, wrong)
        return Stump(column, cut, n_right, (left, right), totals), wrong


def _unsorted(codes: np.ndarray, entries: Entries | None, labels: Ints) -> _Unsorted:
    spans: tuple[Ints | int, ...]
    if entries is None:
        keys, spans = labels, (0, len(labels), np.arange(0, codes.size, len(labels)), _COMMONEST)
    else:
        starts, labels = entries.starts, np.append(labels, 0)[entries.rows]
        keys = starts[:-1].repeat(np.diff(starts)) << 32 | labels
        spans = starts[:-1], starts[1:], 0, codes[entries.zeros].astype(np.int64)
    by_class = keys.argsort(kind="stable")
    return _Unsorted(codes.ravel(), labels, by_class, np.column_stack(np.broadcast_arrays(*spans)))


@borrowing_kernel
def _sort_chains(unsorted: _Unsorted, counts: Ints, ends: Ints, chains: _Chains) -> None:
    """Fill the chains' items, runs and starts. `ends` is scratch."""
    keep_compact()
    (all_codes, labels, items, spans), (rows, runs, starts, _, _) = unsorted, chains
    position, n_runs = 0, 1
    for column in range(len(spans)):
        by_class, codes = items[spans[column, 0] : spans[column, 1]], all_codes[spans[column, 2] :]
        count, commonest = counts[column], max(spans[column, 3], 0)
        for code in range(count):
            ends[code] = 0
        for i in range(len(by_class)):
            ends[codes[np.uint64(by_class[i])]] += 1
        for code in range(count * (spans[column, 3] == _COMMONEST)):
            if ends[code] > ends[commonest]:
                commonest = code
        filled = position
        for turn in range(count):  # The commonest value goes last, to be written over.
            code = turn if turn < commonest else count - 1 + commonest - turn
            ends[code], filled = filled, filled + ends[code]
        for i in range(len(by_class)):
            code = codes[np.uint64(by_class[i])]
            rows[ends[code]] = by_class[i]
            ends[code] += 1
        for descending in range(2):
            sole_class = -1
            for code in range(descending * (count - 1), commonest, 1 - 2 * descending):
                end = ends[code]
                if end == position:
                    continue
                first, last = labels[rows[position]], labels[rows[end - 1]]
                n_runs -= first == last == sole_class  # No best cut lies inside one class.
                sole_class = first if first == last else -1
                for i in range(position + 1, end + 1):
                    label = labels[rows[i - 1]]
                    if i == end or labels[rows[i]] != label:
                        runs[n_runs, 0], runs[n_runs, 1] = i, label
                        runs[n_runs, 2] = code - descending if i == end else _NO_CUT
                        n_runs += 1
                position = end
            starts[2 * column + descending + 1] = n_runs


@borrowing_kernel
def _search_chains(
    weights: Floats, labels: Ints, chains: _Chains, totals: Floats, sums: Floats
) -> None:
    """Write each chain's best cut and gain. `totals` (2, classes) and `sums` are scratch.

    If class k weighs T_k in all and S_k on the chain's side of a cut, and s is the sum of the S_k,
    Gini impurity falls by sum((S_k - s T_k)^2) / (s (1 - s)). Each term of that is a running sum.
    """
    rows, runs, starts, gains, cuts = chains
    for label in range(totals.shape[1]):
        totals[0, label] = 0
    for row in range(len(labels)):
        totals[0, np.uint64(labels[row])] += weights[row]
    all_squared = 0.0
    for label in range(totals.shape[1]):
        all_squared += totals[0, label] * totals[0, label]
    for chain in range(len(gains)):
        for label in range(totals.shape[1]):
            totals[1, label] = 0
        # Summing the whole chain first leaves no loop whose length varies from run to run.
        first, share = runs[starts[chain] - 1, 0], 0.0
        for i in range(np.uint64(runs[starts[chain + 1] - 1, 0] - first)):
            share += weights[rows[np.uint64(first) + i]]
            sums[i] = share
        share = squared = crossed = 0.0
        to_beat, cuts[chain], gains[chain] = 0.0, _NO_CUT, 0.0
        lead = 1 - TIE if chain % 2 else 1 + TIE  # Either way, the lowest cut wins a tie.
        for run in range(np.uint64(starts[chain]), np.uint64(starts[chain + 1])):
            reached, own = sums[np.uint64(runs[run, 0] - first - 1)], np.uint64(runs[run, 1])
            weight, share = reached - share, reached
            squared += weight * (2 * totals[1, own] + weight)
            crossed += weight * totals[0, own]
            totals[1, own] += weight
            spread = squared - share * (2 * crossed - share * all_squared)
            balance = max(share * (1 - share), TIE)  # Or rounding could pass for a gain.
            if spread > to_beat * balance and runs[run, 2] != _NO_CUT:
                gains[chain], cuts[chain] = spread / balance, runs[run, 2]
                to_beat = gains[chain] * lead


@borrowing_kernel
def _first_best(gains: Floats, cuts: Ints) -> tuple[int, int]:
    """The column and cut of the first best stump."""
    best = 0
    for chain in range(len(gains)):
        if gains[chain] > gains[best] * (1 + TIE):
            best = chain
    return best // 2, cuts[best]


@borrowing_kernel
def _apply_cut(
    codes: np.ndarray, cut: int, labels: Ints, weights: Floats, totals: Floats, wrong: Bools
) -> tuple[int, int, int]:
    """Fill `totals` and `wrong`. Return how many rows go right, and each side's class."""
    for row in range(len(labels)):
        totals[np.uint64(codes[row] > cut), np.uint64(labels[row])] += weights[row]
    left = right = n_right = 0
    for label in range(totals.shape[1]):
        if totals[0, label] > totals[0, left] * (1 + TIE):
            left = label
        if totals[1, label] > totals[1, right] * (1 + TIE):
            right = label
    for row in range(len(labels)):
        goes_right = codes[row] > cut
        wrong[row] = labels[row] != (right if goes_right else left)
        n_right += goes_right
    return n_right, left, right
