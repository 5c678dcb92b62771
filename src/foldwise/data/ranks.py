"""Columns as ranks among their distinct values, which is all that a split search needs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from foldwise.data.table import Table
from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.instructions import prefetch
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import blocks, thread_map

_SLOT_BITS = 14
_ROWS_AHEAD = 12
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Entries(NamedTuple):
    """A sparse table's stored cells, by column and then by value.

    Column j's are `starts[j]:starts[j + 1]`. One more among them, `zeros[j]`, stands for the cells
    that are not stored, and its row is the one after the last. Row i's entries are
    `places[row_starts[i]:row_starts[i + 1]]`.
    """

    starts: Ints
    rows: Ints32
    zeros: Ints32
    row_starts: Ints
    places: Ints32


def column_codes(codes: np.ndarray, entries: Entries | None, column: int) -> np.ndarray:
    """Every row's code in one column."""
    if entries is None:
        return codes[column]
    own = slice(*entries.starts[column : column + 2])
    spread = np.full(len(entries.row_starts), codes[entries.zeros[column]])
    spread[entries.rows[own]] = codes[own]
    return spread[:-1]


@dataclass(frozen=True, eq=False)
class Ranks:
    """A table's cells as their ranks within each column.

    `codes` is (columns, rows): uint16, or uint32 if a column has too many values for that. A sparse
    table has only a uint32 for each of its `entries`.

    Column j has `counts[j]` distinct values, and the one of rank r is `values[starts[j] + r]`. A
    missing cell has the code `counts[j]`. In a training table a level's rank is its code.
    """

    codes: np.ndarray
    counts: Ints
    starts: Ints
    values: Floats
    has_missing: Bools
    entries: Entries | None = None


class _Listed(NamedTuple):
    """Column j's values are the first `n_seen[j]` of `seen[j]`, and `numbers[j]` their places."""

    seen: Floats
    n_seen: Ints
    numbers: np.ndarray


def ranked(table: Table, n_threads: int = 1) -> Ranks:
    if table.is_sparse:
        return table.prepared("ranks", lambda: _sparse_ranks(table.cells))
    return table.prepared("ranks", lambda: _ranks(table.cells, n_threads))


def threshold_between(low: Floats, high: Floats) -> Floats:
    """Midpoints, finite and such that low <= threshold < high even for adjacent floats."""
    middle = low / 2 + high / 2
    return np.where((low <= middle) & (middle < high), middle, low)


def _sparse_ranks(cells: Any) -> Ranks:
    (n_rows, n_columns), n_stored = cells.shape, cells.indptr[-1]
    require_memory(
        60 * (int(n_stored) + n_columns),
        f"Ranking {n_stored:,} cells in {n_columns:,} columns",
        "Use fewer rows or columns.",
    )
    sizes = np.bincount(cells.indices, minlength=n_columns)
    unstored = np.zeros(n_columns)
    if n_rows in sizes:  # Such a column gains no zero, but a copy of its first value.
        unstored[sizes == n_rows] = cells[:1].toarray()[0, sizes == n_rows]
    values = np.append(unstored, cells.data)
    values[np.isnan(values)] = np.inf
    order = values.argsort()
    keys = np.append(np.arange(n_columns), cells.indices)[order] << 32 | np.arange(len(order))
    keys.sort()
    order = order[keys & 0xFFFFFFFF]
    places, values = np.empty(len(order), np.int32), values[order]
    places[order] = np.arange(len(order))
    row_starts, starts = cells.indptr.astype(np.int64), np.append(0, np.cumsum(sizes + 1))
    rows = np.full(len(order), n_rows, np.int32)
    rows[places[n_columns:]] = np.arange(n_rows, dtype=np.int32).repeat(np.diff(row_starts))
    is_new = np.append(True, values[1:] != values[:-1])
    is_new[starts[:-1]] = True
    codes = np.cumsum(is_new, dtype=np.uint32)
    codes -= codes[starts[:-1]].repeat(sizes + 1)
    has_missing = values[starts[1:] - 1] == np.inf
    counts = codes[starts[1:] - 1].astype(np.int64) + 1 - has_missing
    entries = Entries(starts, rows, places[:n_columns], row_starts, places[n_columns:])
    distinct = values[is_new & (values < np.inf)]
    return Ranks(codes, counts, np.append(0, np.cumsum(counts)), distinct, has_missing, entries)


def _ranks(cells: np.ndarray, n_threads: int) -> Ranks:
    n_rows, n_columns = cells.shape
    require_memory(
        20 * cells.size,
        f"Ranking a {n_rows:,} x {n_columns:,} table",
        "Use fewer rows or columns.",
    )
    codes = np.empty((n_columns, n_rows), np.uint16 if n_rows < 2**16 else np.uint32)
    counts, has_missing = np.empty(n_columns, np.int64), np.empty(n_columns, np.bool_)
    slot_bits = min(_SLOT_BITS, n_rows.bit_length() + 1)

    def rank(block: slice) -> Floats:
        shape = (block.stop - block.start, n_rows)
        numbers, seen = np.empty(shape, np.uint32), np.empty(shape)
        slots, n_seen = np.zeros((shape[0], 2**slot_bits), np.uint32), np.zeros(shape[0], np.int64)
        listed = _Listed(seen, n_seen, numbers)
        own, first = cells, block.start
        if cells.dtype != np.float64:
            own, first = cells[:, block].astype(np.float64, order="C"), 0
        _number_values(own, own.view(np.uint64), first, slots, listed)
        orders = np.concatenate([row[:n].argsort() for row, n in zip(seen, n_seen, strict=True)])
        values, rank_of = np.empty(len(orders)), np.empty(n_seen.max(), np.uint32)
        _rank_numbers(listed, orders, rank_of, values, counts[block], has_missing[block])
        codes[block] = numbers
        return values[: counts[block].sum()]

    width = 64 if n_rows <= 2**10 else min(8, max(1, 2**21 // n_rows))  # Of a block of columns.
    threads = n_threads if cells.size > 2**17 else 1
    spans = blocks(n_columns, width)
    parts, starts = thread_map(rank, spans, threads), np.append(0, np.cumsum(counts))
    values = np.empty(starts[-1])
    for span in reversed(spans):  # Freeing each part as it is copied halves the peak.
        values[starts[span.start] : starts[span.stop]] = parts.pop()
    if counts.max() < 2**16:
        codes = codes.astype(np.uint16, copy=False)
    return Ranks(codes, counts, starts, values, has_missing)


@borrowing_kernel
def _number_values(
    cells: Floats, bits: np.ndarray, first: int, slots: np.ndarray, listed: _Listed
) -> None:
    """List the values of columns `first`... in `seen`, and give each cell's place in `numbers`.

    A small hash table forgets on collision, so a value may be listed more than once. It only
    has to leave little to sort. Missing is listed as infinity, which no table holds.
    """
    seen, n_seen, numbers = listed
    mask = uint64(slots.shape[1] - 1)
    for row in range(len(cells)):
        ahead = (row + _ROWS_AHEAD) * cells.shape[1] + first  # Too far for the processor to guess.
        prefetch(cells, ahead)
        prefetch(cells, ahead + len(seen) - 1)
        for j in range(len(seen)):
            value, key = cells[row, uint64(first + j)], bits[row, uint64(first + j)]
            if value != value:
                value = np.inf
            slot = ((key ^ (key >> uint64(32))) * _SCRAMBLE) >> uint64(64 - _SLOT_BITS)
            slot = (slot + uint64(16 * j)) & mask  # Or like columns would fight for cache lines.
            number = slots[j, slot]
            if row == 0 or seen[j, number] != value:
                number = np.uint32(n_seen[j])
                slots[j, slot], seen[j, number] = number, value
                n_seen[j] += 1
            numbers[j, row] = number


@borrowing_kernel
def _rank_numbers(
    listed: _Listed,
    orders: Ints,
    rank_of: np.ndarray,
    values: Floats,
    counts: Ints,
    has_missing: Bools,
) -> None:
    """Turn `numbers` into ranks, given each column's sorting order in turn in `orders`."""
    seen, n_seen, numbers = listed
    read = written = 0
    for j in range(len(seen)):
        rank, previous = -1, -np.inf
        for position in range(read, read + n_seen[j]):
            value = seen[j, orders[position]]
            rank += value != previous
            rank_of[orders[position]], values[written + rank], previous = rank, value, value
        has_missing[j] = previous == np.inf
        counts[j] = rank + (previous != np.inf)
        read += n_seen[j]
        written += counts[j]
        for row in range(numbers.shape[1]):
            numbers[j, row] = rank_of[numbers[j, row]]
