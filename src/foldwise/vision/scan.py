"""The sliding window: every position of one tile through a cascade of Haar stumps."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.runtime.arrays import Bytes, Floats32, Ints, Ints32
from foldwise.runtime.jit.compiling import inline_kernel, kernel

# While more than one window in this many is alive, it is quicker to test the whole row in vector
# registers than to pick out the living.
_DENSE_ADVANTAGE = 6


class Program(NamedTuple):
    """A cascade as the kernel reads it; `HaarCascade` gives the meanings."""

    height: int
    width: int
    least_spread: float
    rows: Ints
    columns: Ints
    weights: Ints32
    cuts: Floats32
    votes: Floats32
    ends: Ints
    thresholds: Floats32


class Hits(NamedTuple):
    """The windows that passed every stage."""

    tops: Ints
    lefts: Ints
    scores: Floats32


def scan(pixels: Bytes, program: Program) -> Hits:
    """Try every window of `pixels`, which must hold at least one."""
    height, width = pixels.shape
    across = width - program.width + 1
    windows = (height - program.height + 1) * across
    sums, squares = np.empty((2, (height + 1) * (width + 1)), np.int32)
    _integrate(pixels, sums, squares)
    positions, scores = np.empty(windows, np.int64), np.empty(windows, np.float32)
    found = _slide(sums, squares, width + 1, program, positions, scores)
    tops, lefts = np.divmod(positions[:found], width + 1)
    return Hits(tops, lefts, scores[:found].copy())


@kernel
def _integrate(pixels: Bytes, sums: Ints32, squares: Ints32) -> None:
    """Fill flat integral images with a border of zeros. Overflow cancels within a window."""
    height, width = pixels.shape
    stride = width + 1
    for x in range(stride):
        sums[x] = squares[x] = 0
    for y in range(height):
        total = total_squared = 0
        sums[(y + 1) * stride] = squares[(y + 1) * stride] = 0
        for x in range(width):
            value: Any = np.int64(pixels[y, x])
            total += value
            total_squared += value * value
            above, here = np.uint64(y * stride + x + 1), np.uint64((y + 1) * stride + x + 1)
            sums[here] = sums[above] + total
            squares[here] = squares[above] + total_squared


@kernel
def _slide(
    sums: Ints32, squares: Ints32, stride: int, program: Program, positions: Ints, found: Floats32
) -> int:
    """Write each hit's position and score, and return their number."""
    across = stride - program.width
    area, drop = program.height * program.width, program.height * stride
    spreads, scores = np.empty(across, np.float32), np.empty(across, np.float32)
    alive = np.empty(across, np.uint32)
    offsets = np.empty(program.rows.shape, np.int64)
    for stump in range(len(offsets)):
        for corner in range(len(offsets[stump])):
            offsets[stump, corner] = program.rows[stump, corner] * stride
            offsets[stump, corner] += program.columns[stump, corner]
    least, per_pixel = np.float32(program.least_spread**2), 1 / area**2
    n_found = 0
    for start in range(0, len(sums) - drop, stride):
        for x in range(across):
            total = float(_box(sums, start + x, program.width, drop))
            squared = float(_box(squares, start + x, program.width, drop))
            spreads[x] = np.sqrt(max(np.float32((area * squared - total**2) * per_pixel), least))
            scores[x] = 0
            alive[x] = x
        n_alive, first = across, 0
        for stage in range(len(program.ends)):
            dense = n_alive * _DENSE_ADVANTAGE > across
            for stump in range(first, program.ends[stage]):
                at, by = _nine(offsets, stump), _nine(program.weights, stump)
                cut = program.cuts[stump]
                low, high = program.votes[stump, 0], program.votes[stump, 1]
                if dense:
                    for x in range(across):
                        above = _response(sums, start + x, at, by) > cut * spreads[x]
                        scores[x] += high if above else low
                else:
                    for i in range(n_alive):
                        left = alive[i]
                        above = _response(sums, start + left, at, by) > cut * spreads[left]
                        scores[left] += program.votes[stump, np.uint8(above)]  # No branch to miss.
            first, kept = program.ends[stage], 0
            for i in range(n_alive):
                left = alive[i]
                alive[np.uint64(kept)] = left
                kept += scores[left] > program.thresholds[stage]
            n_alive = kept
            if not n_alive:
                break
        for i in range(n_alive):
            positions[n_found], found[n_found] = start + alive[i], scores[alive[i]]
            n_found += 1
    return n_found


@inline_kernel
def _box(integral: Ints32, at: int, width: int, drop: int) -> np.int32:
    # Unsigned indices spare the test for negative ones, which would stop loops from vectorising.
    upper = integral[np.uint64(at + width)] - integral[np.uint64(at)]
    return np.int32(integral[np.uint64(at + drop + width)] - integral[np.uint64(at + drop)] - upper)


@inline_kernel
def _nine(table: np.ndarray, i: int) -> tuple[Any, ...]:
    """A row as a tuple, which stays in registers while scores are written."""
    row = table[i]
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8]


@inline_kernel
def _response(sums: Ints32, window: int, at: tuple[Any, ...], by: tuple[Any, ...]) -> np.float32:
    total = 0
    for corner in range(len(at)):
        total += by[corner] * sums[np.uint64(window + at[corner])]
    return np.float32(np.int32(total))
