"""Haar features, and their values on a stack of patches.

A feature is a row of (kind, top, left, cell height, cell width). Its kind is a grid of equal
cells with weights that add up to zero, so brightness cancels. Dividing by the window's spread
cancels contrast.
"""

import numpy as np
from scipy import sparse

from foldwise.runtime.arrays import Bytes, Floats32, Ints, Ints32
from foldwise.vision.pyramid import Shape

KINDS = ([[1, -1]], [[1], [-1]], [[1, -2, 1]], [[1], [-2], [1]], [[1, -1], [-1, 1]])
CORNERS = 9  # The most that any kind reads from an integral image.
LEAST_SPREAD = 4.0  # In grey levels. Flatter windows are mostly noise, and are not amplified.

_GRIDS = np.array([np.shape(kind) for kind in KINDS])


def _corner_table() -> Ints:
    """Per kind, each corner's (row, column, weight) in its grid, padded with zero weights."""
    table = np.zeros((len(KINDS), 3, CORNERS), np.int64)
    for corners, kind in zip(table, KINDS, strict=True):
        weights = np.diff(np.diff(np.pad(kind, 1), axis=0), axis=1)
        corners[:, : weights.size] = [*np.indices(weights.shape).reshape(2, -1), weights.ravel()]
    return table


_CORNER_TABLE = _corner_table()


def random_features(window: Shape, count: int, random: np.random.Generator) -> Ints32:
    """Up to `count` different features, drawn evenly among the sizes that fit, then the places."""
    kinds = random.integers(len(KINDS), size=count)
    cells = random.integers(1, window // _GRIDS[kinds], endpoint=True)
    origins = random.integers(0, window - cells * _GRIDS[kinds], endpoint=True)
    return np.unique(np.column_stack([kinds, origins, cells]), axis=0).astype(np.int32)


def all_fit(features: Ints32, window: Shape) -> bool:
    kinds, origins, cells = features[:, 0], features[:, 1:3], features[:, 3:]
    if (features < 0).any() or (kinds >= len(KINDS)).any():
        return False
    return bool((origins + cells * _GRIDS[kinds] <= window).all())


def corners(features: Ints32) -> tuple[Ints, Ints, Ints]:
    """The rows, columns and weights, each (features, CORNERS), to read in an integral image."""
    rows, columns, weights = _CORNER_TABLE[features[:, 0]].transpose(1, 0, 2)
    _, top, left, height, width = features.T[:, :, None]
    return top + rows * height, left + columns * width, weights


class Patches:
    """The integral images of same-sized patches, with a column per patch."""

    def __init__(self, pixels: Bytes) -> None:
        count, height, width = pixels.shape
        sums = np.zeros((height + 1, width + 1, count), np.float32)  # Exact below 2**24.
        sums[1:, 1:] = pixels.transpose(1, 2, 0)
        for row in range(height):  # Far quicker than cumsum along an outer axis.
            sums[row + 1] += sums[row]
        for column in range(width):
            sums[:, column + 1] += sums[:, column]
        self._sums = sums.reshape(-1, count)
        self._stride = width + 1
        area, totals = height * width, sums[-1, -1].astype(np.int64)
        squares = np.einsum("ijk,ijk->i", pixels, pixels, dtype=np.int64)
        spreads = np.sqrt(area * squares - totals**2) / area
        self._spreads = np.maximum(spreads, LEAST_SPREAD).astype(np.float32)

    def __len__(self) -> int:
        return len(self._spreads)

    def values(self, features: Ints32) -> Floats32:
        """Return (features, patches) weighted sums, in units of each patch's spread."""
        rows, columns, weights = corners(features)
        positions = (rows * self._stride + columns).ravel()
        starts = np.arange(len(features) + 1) * CORNERS
        reader = sparse.csr_array(
            (weights.ravel().astype(np.float32), positions, starts),
            shape=(len(features), len(self._sums)),
        )
        values = reader @ self._sums
        values /= self._spreads
        return values
