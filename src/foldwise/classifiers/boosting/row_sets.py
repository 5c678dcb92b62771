"""A node's rows as a set of bits, which a split parts 64 at a time.

Only the words that hold a row are kept: `words[start:stop]`, of which each stands for the rows
from its `first` on. A node owns as many places there as it has rows, so its children always fit.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.boosting.layout import IN_ORDER, NO_LEVELS
from foldwise.data.bins import MISSING_BIN
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import bytes_between, count_ones, trailing_zeros

_ONE = np.uint64(1)
LISTED_AT_ONCE = 4


@inner_kernel
def part_rows(layout: Any, space: Any, node: Any, left: Any, right: Any) -> None:
    """Share the node's rows between its children. `space.marks` has the levels that go left."""
    keep_compact()
    column, words, spare = layout.columns[node.column], space.words, space.spare
    n_rows, marks, levels = len(space.pairs), space.marks, layout.levels
    high, line, first_bin = node.cut - column.first, column.levels, column.first
    codes, offset = layout.codes, node.column * n_rows
    low, takes_missing = high * (column.kind != IN_ORDER), node.missing_left & column.has_missing
    to_left, to_right, n_left = uint64(node.start), uint64(0), 0
    for place in range(uint64(node.start), uint64(node.stop)):
        bits, first = words[place].bits, words[place].first
        if line == NO_LEVELS:
            lefts = bytes_between(codes, offset + first, low, high)
            if takes_missing:
                lefts |= bytes_between(codes, offset + first, MISSING_BIN, MISSING_BIN)
        else:
            lefts, rest = uint64(0), bits
            while rest:
                bit = trailing_zeros(rest)
                level = levels[uint64(line), uint64(first) + bit]
                lefts |= uint64(marks[uint64(first_bin + level)]) << bit
                rest &= rest - _ONE
        lefts, rights = bits & lefts, bits & ~lefts
        words[to_left].bits, words[to_left].first = lefts, first
        spare[to_right].bits, spare[to_right].first = rights, first
        to_left, to_right = to_left + uint64(lefts != 0), to_right + uint64(rights != 0)
        n_left += count_ones(lefts)
    left.start, left.stop, left.n_rows = node.start, to_left, n_left
    right.start, right.n_rows = node.start + n_left, node.n_rows - n_left
    right.stop, to_left = right.start + int64(to_right), uint64(right.start)
    for place in range(to_right):
        words[to_left + place] = spare[place]


@inner_kernel
def list_rows(space: Any, node: Any, only_sampled: bool) -> int:
    """Put the node's rows in `space.listed`, and return how many.

    Rows are written a few at a time, needed or not, which spares most mispredicted branches.
    """
    words, listed, sampled, n_listed = space.words, space.listed, space.sampled, 0
    for place in range(uint64(node.start), uint64(node.stop)):
        bits, first, at = words[place].bits, uint64(words[place].first), uint64(n_listed)
        if only_sampled:
            bits &= sampled[first >> uint64(6)]
        n_listed += count_ones(bits)
        while True:
            for _ in range(LISTED_AT_ONCE):
                listed[at] = first + trailing_zeros(bits)
                bits, at = bits & (bits - _ONE), at + _ONE
            if not bits:
                break
    return n_listed
