"""Recognising many training rows together, from sums that say next to nothing of any one row.

This is a count sketch with noise. A row's hash picks one sum, and adds 1 or -1 to it. The product
of two tables' sketches then estimates how many rows they share. Each stored sum holds five rows or
more, and noise worth another five, so one row moves it by under a third of its standard deviation:
a guess at whether that row was trained on is right at most 57 times in 100, where a coin gives 50.
"""

import zlib

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from foldwise.data.table import Table
from foldwise.runtime.arrays import Ints
from foldwise.runtime.threads import blocks

Hashes = NDArray[np.uint64]

_ROWS_PER_SUM = 5
_FEWEST_SUMS, _MOST_SUMS = 8, 4_096
_LEVEL = 0.001
_CELLS_PER_BLOCK = 2**16


def row_hashes(table: Table) -> Hashes:
    """Of rows in the training levels, at float32's precision. Saved models depend on this rule."""
    multipliers = _mixed(np.arange(1, len(table.schema) + 1, dtype=np.uint64))
    texts = {
        at: np.array([*map(_text_hash, table.schema.columns[at].levels), 0], dtype=np.uint64)
        for at in np.flatnonzero(table.schema.is_text)
    }
    hashes = np.empty(len(table), dtype=np.uint64)
    for rows in blocks(len(table), 1 + _CELLS_PER_BLOCK // len(table.schema)):
        values = table.values[rows]
        with np.errstate(over="ignore"):
            cells = values.astype(np.float32) + np.float32(0)  # Adding 0 turns -0.0 into 0.0.
        cells[np.isnan(cells)] = np.inf  # NaN has many bit patterns.
        bits = cells.view(np.uint32).astype(np.uint64)
        for at, of_levels in texts.items():
            bits[:, at] = of_levels[np.nan_to_num(values[:, at], nan=-1).astype(np.int64)]
        hashes[rows] = bits @ multipliers
    return _mixed(hashes)


def training_sketch(table: Table) -> tuple[Ints | None, float, float]:
    """The noisy sketch of the rows that occur once, their share, and the most that luck repeats.

    A row that recurs in training will recur in new files, and so is no sign of anything. By Good
    and Turing, new rows repeat the single ones about as often as rows occur twice.
    """
    hashes = row_hashes(table)
    distinct, counts = np.unique(hashes, return_counts=True)
    singles, n_pairs = distinct[counts == 1], int((counts == 2).sum())
    n_sums = min(len(singles) // _ROWS_PER_SUM, _MOST_SUMS)
    if n_sums < _FEWEST_SUMS:
        return None, 0.0, 0.0
    # Only all the rows together give the seed, so the noise is secret and yet repeatable.
    noise = np.random.default_rng(int(hashes.sum())).normal(0, _ROWS_PER_SUM**0.5, n_sums)
    sums = sketch(singles, n_sums) + noise.round().astype(np.int64)
    return sums, len(singles) / len(table), 2 * (n_pairs + 2 * n_pairs**0.5) / len(table)


def sketch(hashes: Hashes, n_sums: int) -> Ints:
    signs = np.where(hashes & np.uint64(1), 1, -1)
    places = (hashes >> np.uint64(1)).astype(np.int64) % n_sums
    return np.bincount(places, signs, n_sums).astype(np.int64)


def rows_shared_beyond(trained: Ints, new: Ints, by_luck: float) -> float:
    """How many more rows than `by_luck` two sketches share, or 0 if a t test cannot show any."""
    ours, theirs = trained.astype(np.float64), new.astype(np.float64)
    shared = float(ours @ theirs)
    variance = ((ours @ ours) * (theirs @ theirs) - shared**2) / (len(ours) - 1)
    statistic = (shared - by_luck) / np.sqrt(variance + 1)
    return shared - by_luck if stdtr(len(ours) - 1, -statistic) < _LEVEL else 0.0


def _text_hash(text: str) -> int:
    return zlib.crc32(text.strip().encode("utf-8", "replace"))


def _mixed(numbers: Hashes) -> Hashes:
    """SplitMix64's output function, after which every bit depends on all the others."""
    numbers = numbers * np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))
