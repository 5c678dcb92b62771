"""Searching a sparse table's columns by their stored entries alone.

Each entry has an *owner*: the place on the stack of the waiting node that holds its row. The larger
child of a split takes its parent's place, so only the smaller claims its entries anew.

A node's entries in a column show, at a cost that does not grow with its rows or classes, whether
any cut could match the best so far. The few columns that could are spread out and searched as
dense ones are, so the tree is the very one that the dense table gives.
"""

from math import log2

from numba import int64, uint64

from foldwise.classifiers.trees.coding import CodedRows
from foldwise.classifiers.trees.general import GINI_SHARE
from foldwise.classifiers.trees.workspace import ENTROPY, ERROR, Limits, Node, Work
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import bytes_between, items_from, trailing_zeros

_ROUNDING = 1e-9  # Relative. More than running sums can lose.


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
def _term(work: Work, weight: float, criterion: int) -> float:
    """What a class of this weight adds to the sum in a branch's purity."""
    if criterion != ENTROPY:
        return weight * weight
    return work.x_log_x[int64(weight)] if weight < len(work.x_log_x) else weight * log2(weight)


@inner_kernel
def may_match(
    data: CodedRows, limits: Limits, work: Work, node: Node, column: int, n_listed: int, best: float
) -> bool:
    """False only if no cut of the listed entries can score `best`.

    Entries join a branch one by one: first those below zero from the lowest, and then the others
    from the highest. Each changes one class's term in the sums of both branches.
    """
    keep_compact()
    listed, codes = items_from(work.keys, 0), items_from(data.entry_codes, 0)
    row_of, labels = items_from(data.entries.rows, 0), items_from(data.labels, 0)
    totals, joined = items_from(work.class_totals, 0), items_from(work.joined, 0)
    criterion, whole, of_row = limits.criterion, node.weight, items_from(node.of_row, 0)
    found = codes[listed[n_listed - 1]] == data.counts[column]  # Some are missing.
    n_below = 0
    while n_below < n_listed and listed[n_below] < data.entries.zeros[column]:
        n_below += 1
    for from_top in range(int64(n_below == 0), 2):
        start, step = from_top * (n_listed - 1), 1 - 2 * from_top
        count = n_listed - n_below if from_top else n_below
        weight, inside, outside = 0.0, 0.0, work.class_totals[len(work.classes)]
        for i in range(count):
            entry = listed[start + step * i]
            label, own = labels[row_of[entry]], float(of_row[row_of[entry]])
            before, after = joined[label], joined[label] + own
            inside += _term(work, after, criterion) - _term(work, before, criterion)
            outside += _term(work, totals[label] - after, criterion)
            outside -= _term(work, totals[label] - before, criterion)
            joined[label], weight = after, weight + own
            rest = whole - weight
            if criterion == ENTROPY:
                score = inside + outside - _term(work, weight, criterion)
                is_good = score - _term(work, rest, criterion) >= best
            elif criterion == ERROR:
                most_in = most_out = 0.0
                for label in work.classes[: node.k]:
                    most_in = max(most_in, joined[label])
                    most_out = max(most_out, totals[label] - joined[label])
                score = most_in + most_out + GINI_SHARE * (inside / weight + outside / rest)
                is_good = score * (1 + 2.0**-50) >= best
            else:
                is_good = inside * rest + outside * weight >= best * weight * rest
            if is_good:
                is_cut = i + 1 == count or codes[entry] != codes[listed[start + step * (i + 1)]]
                has_rows = min(i + 1, node.n_rows - i - 1) >= limits.min_leaf
                found |= is_cut & has_rows & (min(weight, rest) >= node.min_weight)
        for i in range(count):
            joined[labels[row_of[listed[start + step * i]]]] = 0.0
    return found


@inner_kernel
def list_totals(limits: Limits, work: Work, node: Node) -> None:
    """Fill `work.class_totals`, and after them their terms' sum, raised to cover rounding."""
    keep_compact()
    terms = _ROUNDING * _term(work, node.weight, limits.criterion)
    for label in range(node.k):
        work.class_totals[work.classes[label]] = work.totals[label]
        terms += _term(work, work.totals[label], limits.criterion)
    work.class_totals[len(work.classes)] = terms
