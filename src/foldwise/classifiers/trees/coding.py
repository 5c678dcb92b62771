"""The training rows as the tree-growing kernel reads them."""

from typing import NamedTuple

import numpy as np

from foldwise.data.bins import MISSING_BIN, binned
from foldwise.data.labels import Labels
from foldwise.data.ranks import ranked
from foldwise.data.table import Table
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints

NO_BIT = -1

_WORD_BYTES = 4
_FEWEST_BITS = 4
_MOST_BIT_SUMS = 2**18  # Columns times classes.


class CodedRows(NamedTuple):
    """Training rows. `codes` are ranks or bins, column after column; missing is `counts[j]`.

    A code is `width` bytes, which are read as a word and masked, so that one kernel serves all.
    Code c of column j stands for the values from `lows[starts[j] + c]` to `highs[starts[j] + c]`.

    A column of two values is also bit `bit_of[j]` of each row's `n_bits` in `bits`.
    """

    codes: Bytes
    width: int
    bits: Bytes
    bit_of: Ints
    n_bits: int
    counts: Ints
    starts: Ints
    lows: Floats
    highs: Floats
    has_missing: Bools
    categorical: Bools
    directions: Ints  # Of the monotone constraints.
    by_class: np.ndarray
    class_sizes: Ints


def coded_rows(
    table: Table, labels: Labels, directions: Ints, max_bins: int | None, n_threads: int
) -> CodedRows:
    """Exact ranks, or with `max_bins` no more than that many codes for a numeric column."""
    ranks, categorical = ranked(table, n_threads), table.schema.categorical
    if max_bins is None:
        counts, lows, highs = ranks.counts, ranks.values, ranks.values
        by_column, width = table.prepared("narrow ranks", lambda: _narrowed(ranks.codes, counts))
    else:
        codes, counts, lows, highs = _coarse(table, labels.weights, max_bins, n_threads)
        by_column, width = _narrowed(codes, counts)
    is_pair = (ranks.counts == 2) & ~ranks.has_missing & ~categorical & (directions == 0)
    if _FEWEST_BITS <= np.count_nonzero(is_pair) <= _MOST_BIT_SUMS // labels.n_classes:
        bits = table.prepared(("bits", is_pair.tobytes()), lambda: _bits(ranks.codes, is_pair))
    else:
        bits = np.empty(0, np.uint8), np.full(len(counts), NO_BIT), 0
    narrow = labels.codes.astype(np.min_scalar_type(labels.n_classes))  # Sorts by radix.
    return CodedRows(
        by_column,
        width,
        *bits,
        counts=counts,
        starts=ranks.starts,
        lows=lows,
        highs=highs,
        has_missing=ranks.has_missing,
        categorical=categorical,
        directions=directions,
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
    table: Table, weights: Floats, max_bins: int, n_threads: int
) -> tuple[np.ndarray, Ints, Floats, Floats]:
    """The codes, counts, lows and highs of `CodedRows`, with bins in place of too many ranks."""
    bins = binned(table, weights, max_bins, n_threads)
    ranks = bins.ranks
    is_binned = (ranks.counts > max_bins) & ~table.schema.categorical
    counts = np.where(is_binned, bins.counts, ranks.counts)
    codes = ranks.codes.astype(np.uint16 if counts.max() < 2**16 else np.uint32)
    lows, highs = ranks.values.copy(), ranks.values.copy()
    for column in np.flatnonzero(is_binned).tolist():
        start, count = ranks.starts[column], counts[column]
        edges = start + bins.level_bins(column).searchsorted(np.arange(count + 1))
        lows[start : start + count] = ranks.values[edges[:-1]]
        highs[start : start + count] = ranks.values[edges[1:] - 1]
        codes[column] = np.where(bins.codes[column] == MISSING_BIN, count, bins.codes[column])
    return codes, counts, lows, highs
