"""The training rows as the tree-growing kernel reads them."""

from typing import NamedTuple

import numpy as np

from foldwise.data.edges import share_out
from foldwise.data.labels import Labels
from foldwise.data.ranks import Entries, Ranks, column_codes, ranked
from foldwise.data.table import Table
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints, Ints32

NO_BIT = -1

_WORD_BYTES = 4
_FEWEST_BITS = 4
_MOST_BIT_SUMS = 2**18  # Columns times classes.
_NONE, _NONE32 = np.empty(0, np.int64), np.empty(0, np.int32)
_NO_ENTRIES = Entries(_NONE, _NONE32, _NONE32, _NONE, _NONE32)


class CodedRows(NamedTuple):
    """Training rows. `codes` are ranks or bins, column after column; missing is `counts[j]`.

    A code is `width` bytes, which are read as a word and masked, so that one kernel serves all.
    Code c of column j stands for the values from `lows[starts[j] + c]` to `highs[starts[j] + c]`.

    A column of two values is also bit `bit_of[j]` of each row's `n_bits` in `bits`.

    A sparse table has neither `codes` nor `bits`, but `entries` and their `entry_codes`.
    """

    codes: Bytes
    width: int
    bits: Bytes
    bit_of: Ints
    n_bits: int
    entries: Entries
    entry_codes: Ints32
    counts: Ints
    starts: Ints
    lows: Floats
    highs: Floats
    has_missing: Bools
    categorical: Bools
    directions: Ints  # Of the monotone constraints.
    labels: Ints
    by_class: np.ndarray
    class_sizes: Ints


def coded_rows(
    table: Table, labels: Labels, directions: Ints, max_bins: int | None, n_threads: int
) -> CodedRows:
    """Exact ranks, or with `max_bins` no more than that many codes for a numeric column."""
    ranks, categorical = ranked(table, n_threads), table.schema.categorical
    codes, counts, lows, highs = ranks.codes, ranks.counts, ranks.values, ranks.values
    if max_bins is not None:
        codes, counts, lows, highs = _coarse(ranks, categorical, labels.weights, max_bins)
    if ranks.entries:
        by_column, width = np.empty(0, np.uint8), _WORD_BYTES
    elif max_bins is None:
        by_column, width = table.prepared("narrow ranks", lambda: _narrowed(codes, counts))
    else:
        by_column, width = _narrowed(codes, counts)
    is_pair = (ranks.counts == 2) & ~ranks.has_missing & ~categorical & (directions == 0)
    n_pairs = 0 if ranks.entries else np.count_nonzero(is_pair)
    if _FEWEST_BITS <= n_pairs <= _MOST_BIT_SUMS // labels.n_classes:
        bits = table.prepared(("bits", is_pair.tobytes()), lambda: _bits(ranks.codes, is_pair))
    else:
        bits = np.empty(0, np.uint8), np.full(len(counts), NO_BIT), 0
    narrow = labels.codes.astype(np.min_scalar_type(labels.n_classes))  # Sorts by radix.
    return CodedRows(
        by_column,
        width,
        *bits,
        entries=ranks.entries or _NO_ENTRIES,
        entry_codes=codes.view(np.int32) if ranks.entries else _NONE32,
        counts=counts,
        starts=ranks.starts,
        lows=lows,
        highs=highs,
        has_missing=ranks.has_missing,
        categorical=categorical,
        directions=directions,
        labels=labels.codes,
        by_class=narrow.argsort(kind="stable").astype(np.uint32),
        class_sizes=np.bincount(narrow, minlength=labels.n_classes),
    )


def _as_bytes(matrix: np.ndarray, dtype: np.dtype) -> Bytes:
    """Flat, with room to read a whole word at the last item."""
    if dtype == matrix.dtype == np.uint32:
        return matrix.ravel().view(np.uint8)
    flat = np.empty(matrix.size + _WORD_BYTES, dtype)
    flat[: matrix.size].reshape(matrix.shape)[:] = matrix
    return flat.view(np.uint8)


def _narrowed(codes: np.ndarray, counts: Ints) -> tuple[Bytes, int]:
    """The codes and width of `CodedRows`."""
    most = counts.max()  # The code for missing, without which 256 values still fit a byte.
    dtype = np.min_scalar_type(codes.max() if most == 2**8 else most)
    return _as_bytes(codes, dtype), dtype.itemsize


def _bits(codes: np.ndarray, is_pair: Bools) -> tuple[Bytes, Ints, int]:
    """The bits, bit_of and n_bits of `CodedRows`. A row's bits fill whole words."""
    columns = np.flatnonzero(is_pair)
    n_bits = 32 * -(-len(columns) // 32)
    packed = np.zeros((n_bits // 8, codes.shape[1]), np.uint8)
    for bit in range(8):
        eighth = columns[bit::8]
        packed[: len(eighth)] |= codes[eighth].astype(np.uint8) * np.uint8(1 << bit)
    return (
        _as_bytes(packed.T, packed.dtype),
        np.where(is_pair, is_pair.cumsum() - 1, NO_BIT),
        n_bits,
    )


def _coarse(
    ranks: Ranks, categorical: Bools, weights: Floats, max_bins: int
) -> tuple[np.ndarray, Ints, Floats, Floats]:
    """The codes, counts, lows and highs of `CodedRows`, with bins in place of too many ranks."""
    codes, counts = ranks.codes.copy(), ranks.counts.copy()
    lows, highs = ranks.values.copy(), ranks.values.copy()
    for column in np.flatnonzero((counts > max_bins) & ~categorical).tolist():
        start, bins = ranks.starts[column], np.empty(counts[column] + 1, np.uint8)
        totals: np.ndarray = np.bincount(column_codes(codes, ranks.entries, column), weights)
        share_out(totals[: counts[column]], max_bins, bins)
        counts[column] = bins[-1] = count = int(bins[-2]) + 1  # The last is for missing.
        edges = start + bins.searchsorted(np.arange(count + 1))
        lows[start : start + count] = ranks.values[edges[:-1]]
        highs[start : start + count] = ranks.values[edges[1:] - 1]
        own = slice(*ranks.entries.starts[column : column + 2]) if ranks.entries else column
        codes[own] = bins[codes[own]]
    return codes, counts, lows, highs
