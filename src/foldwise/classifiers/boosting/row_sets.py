"""A node's rows as a set of bits, which a split parts 64 at a time.

Only the words that hold a row are kept: `words[start:stop]`, of which each stands for the rows
from its `first` on. A leaf owns enough places there for all the rows' words or, in trees of many
leaves, as many as it has rows. Either way its children fit.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.boosting.binning import NO_LEVELS
from foldwise.classifiers.boosting.layout import GROUPED, IN_ORDER
from foldwise.data.edges import MISSING_BIN
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import bytes_between, count_ones, trailing_zeros

_ONE = np.uint64(1)
_LISTED_AT_ONCE = 4
CHUNK = 4096  # So many rows stay in the second-level cache.


def words_needed(n_rows: int, n_leaves: int) -> int:
    """The last of them are spare, for a right child whose place is not yet known."""
    n_words = -(-n_rows // 64)
    return min(n_leaves * n_words, n_rows) + n_words


@inner_kernel
def part_rows(layout: Any, space: Any, node: Any, left: Any, right: Any) -> None:
    """Share the node's rows between its children. `space.marks` has the levels that go left."""
    keep_compact()
    column, words, n_words = layout.columns[node.column], space.words, len(space.sampled)
    codes, marks = layout.codes[column.start :], space.marks[column.first : column.stop]
    if len(space.spread):
        spread, rows = space.spread, layout.rows[column.start : column.end]
        _fill(spread, column.skipped - column.first)
        for place in range(len(rows)):
            spread[uint64(rows[place])] = codes[place]
        codes = spread
    high, line, levels = node.cut - column.first, column.levels, layout.levels
    low, takes_missing = high * (column.kind != IN_ORDER), node.missing_left & column.has_missing
    is_range, last = (column.kind != GROUPED) & (line == NO_LEVELS), uint64(len(marks) - 1)
    has_own_words = len(space.open) * n_words <= len(space.pairs)
    spare = uint64((node.link + 1) // 2 * n_words if has_own_words else len(words) - n_words)
    to_left, to_right, n_left = uint64(node.start), spare, 0
    for place in range(uint64(node.start), uint64(node.stop)):
        bits, first = words[place].bits, words[place].first
        if is_range:
            lefts = bytes_between(codes, first, low, high)
            if takes_missing:
                lefts |= bytes_between(codes, first, MISSING_BIN, MISSING_BIN)
        else:
            lefts, rest = uint64(0), bits
            while rest:
                bit = trailing_zeros(rest)
                level = codes[first + bit] if line == NO_LEVELS else levels[line, first + bit]
                lefts |= uint64(marks[min(uint64(level), last)]) << bit
                rest &= rest - _ONE
        lefts, rights = bits & lefts, bits & ~lefts
        words[to_left].bits, words[to_left].first = lefts, first
        words[to_right].bits, words[to_right].first = rights, first
        to_left, to_right = to_left + uint64(lefts != 0), to_right + uint64(rights != 0)
        n_left += count_ones(lefts)
    left.start, left.stop, left.n_rows = node.start, to_left, n_left
    right.start = int64(spare) if has_own_words else node.start + n_left
    right.stop, right.n_rows = right.start + int64(to_right - spare), node.n_rows - n_left
    to_left = uint64(right.start)
    for place in range(uint64(0) if has_own_words else to_right - spare):
        words[to_left + place] = words[spare + place]


@inner_kernel
def _fill(codes: Any, code: int) -> None:
    """Apart from its compact caller, so that it is vectorised."""
    for row in range(len(codes)):
        codes[row] = code


@inner_kernel
def list_rows(
    space: Any, member: int, start: int, stop: int, enough: int, only_sampled: bool
) -> tuple[int, int]:
    """List rows of `words[start:stop]` until there are `enough`. Return the next word and a count.

    Rows are written a few at a time, needed or not, which spares most mispredicted branches.
    """
    words, listed, sampled, n_listed = space.words, space.listed[member], space.sampled, 0
    while (start < stop) & (n_listed < enough):
        word, at = words[uint64(start)], uint64(n_listed)
        bits, first, start = word.bits, uint64(word.first), start + 1
        if only_sampled:
            bits &= sampled[first >> uint64(6)]
        n_listed += count_ones(bits)
        while True:
            for _ in range(_LISTED_AT_ONCE):
                listed[at] = first + trailing_zeros(bits)
                bits, at = bits & (bits - _ONE), at + _ONE
            if not bits:
                break
    return start, n_listed
