"""Searching a sparse table's columns by their stored entries alone.

Each entry has an *owner*: the place on the stack of the waiting node that holds its row. The larger
child of a split takes its parent's place, so only the smaller claims its entries anew.

A node's entries in a column show, at a cost that does not grow with its rows or classes, whether
any cut could match the best so far. The few columns that could are spread out and searched as
dense ones are, so the tree is the very one that the dense table gives.
"""

from numba import int64, uint64

from foldwise.classifiers.trees.coding import CodedRows
from foldwise.classifiers.trees.rough_scores import RoughSums, joined, may_score
from foldwise.classifiers.trees.workspace import Limits, Node, Work
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import bytes_between, items_from, trailing_zeros


@inner_kernel
def claim_entries(data: CodedRows, work: Work, node: Node, owner: int) -> None:
    keep_compact()
    rows, owners = items_from(work.rows, 2 * node.first), items_from(work.owners, 0)
    starts, places = items_from(data.entries.row_starts, 0), items_from(data.entries.places, 0)
    for i in range(node.n_rows):
        for stored in range(starts[rows[2 * i]], starts[rows[2 * i] + 1]):
            owners[places[stored]] = owner


@inner_kernel
def list_entries(data: CodedRows, work: Work, node: Node, column: int) -> int:
    """Put the node's entries in `work.keys`, in order, and count them: 0 if it is constant."""
    keep_compact()
    starts, codes = items_from(data.entries.starts, column), items_from(data.entry_codes, 0)
    listed, n_listed = items_from(work.keys, 0), 0
    for first in range(starts[0], starts[1], 64):
        owned = bytes_between(work.owners, first, node.place, node.place)
        owned &= ~uint64(0) >> uint64(max(first + 64 - starts[1], 0))
        while owned:
            listed[n_listed] = first + int64(trailing_zeros(owned))
            n_listed += 1
            owned &= owned - uint64(1)
    if not n_listed:
        return 0
    other = listed[0] if n_listed == node.n_rows else data.entries.zeros[column]
    return n_listed * (
        (codes[listed[0]] != codes[other]) | (codes[listed[n_listed - 1]] != codes[other])
    )


@inner_kernel
def spread_entries(data: CodedRows, work: Work, node: Node, column: int, n_listed: int) -> None:
    """Give the node's rows their codes in `work.column_codes`."""
    keep_compact()
    rows, spread = items_from(work.rows, 2 * node.first), items_from(work.column_codes, 0)
    codes, row_of = items_from(data.entry_codes, 0), items_from(data.entries.rows, 0)
    listed, zero = items_from(work.keys, 0), codes[data.entries.zeros[column]]
    for i in range(node.n_rows):
        spread[rows[2 * i]] = zero
    for i in range(n_listed):
        spread[row_of[listed[i]]] = codes[listed[i]]


@inner_kernel
def may_match(
    data: CodedRows,
    limits: Limits,
    work: Work,
    node: Node,
    column: int,
    n_listed: int,
    empty: RoughSums,
    best: float,
) -> bool:
    """False only if no cut of the listed entries can score `best`.

    They join a branch in turn: those below zero from the lowest, then the others from the highest.
    """
    keep_compact()
    listed, codes = items_from(work.keys, 0), items_from(data.entry_codes, 0)
    row_of, labels = items_from(data.entries.rows, 0), items_from(data.labels, 0)
    place_of, of_row = items_from(work.place_of, 0), items_from(node.of_row, 0)
    found = codes[listed[n_listed - 1]] == data.counts[column]  # Some are missing.
    n_below = 0
    while n_below < n_listed and listed[n_below] < data.entries.zeros[column]:
        n_below += 1
    for from_top in range(int64(n_below == 0), 2):
        start, step = from_top * (n_listed - 1), 1 - 2 * from_top
        count, sums = n_listed - n_below if from_top else n_below, empty
        for i in range(count):
            entry = listed[start + step * i]
            row = row_of[entry]
            sums = joined(limits, work, sums, place_of[labels[row]], of_row[row])
            if may_score(limits, work, node, sums, best):
                is_cut = i + 1 == count or codes[entry] != codes[listed[start + step * (i + 1)]]
                has_rows = min(i + 1, node.n_rows - i - 1) >= limits.min_leaf
                has_weight = min(sums.weight, node.weight - sums.weight) >= node.min_weight
                found |= is_cut & has_rows & has_weight
        for i in range(count):
            work.left[place_of[labels[row_of[listed[start + step * i]]]]] = 0.0
    return found
