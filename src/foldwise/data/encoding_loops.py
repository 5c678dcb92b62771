"""The loops that learn and apply an `Encoding` to dense cells, each in one pass over them."""

from typing import Any

import numpy as np

from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel

LARGEST_SCALED = 1e100  # So that squares stay finite.


@borrowing_kernel
def add_moments(
    cells: Floats, weights: Floats, units: Floats, origins: Floats, sums: Floats
) -> None:
    """Add to the three `sums` the weighted powers 0, 1 and 2 of known cells / units - origins."""
    for row in range(len(cells)):
        row_weight = weights[row]
        for column in range(cells.shape[1]):
            offset = cells[row, column] / units[column] - origins[column]
            weight, offset = (row_weight, offset) if offset == offset else (0.0, 0.0)
            sums[0, column] += weight
            sums[1, column] += weight * offset
            sums[2, column] += weight * offset * offset


@borrowing_kernel
def fill_features(
    cells: Any,
    roles: tuple[Ints, Ints, Ints, Ints, Ints],
    statistics: tuple[Floats, Floats, Floats],
    rescales: bool,
    features: Floats,
    codes: Ints32,
) -> None:
    """Fill `features`, which are zero, and `codes`. The tuples hold fields of `Encoding`."""
    (numeric, flagged, narrow, wide, level_counts), (fill, centre, spread) = roles, statistics
    for row in range(len(cells)):
        for at in range(len(numeric)):
            column = np.uint64(numeric[at])
            features[row, at] = cells[row, column]
        for at in range(len(numeric)):
            value = features[row, at]
            value = value if value == value else fill[at]
            if rescales:  # Halving is exact, and keeps the difference finite.
                value = (0.5 * value - 0.5 * centre[at]) / spread[at] * 2.0
                value = value if value < LARGEST_SCALED else LARGEST_SCALED
                value = value if value > -LARGEST_SCALED else -LARGEST_SCALED
            features[row, at] = value
        for at in range(len(flagged)):
            features[row, np.uint64(len(numeric) + at)] = np.isnan(
                cells[row, np.uint64(flagged[at])]
            )
        start = len(numeric) + len(flagged)
        for at in range(len(narrow)):
            code, n_levels = cells[row, narrow[at]], level_counts[narrow[at]]
            if 0 <= code < n_levels:
                features[row, start + np.int64(code)] = 1.0
            start += n_levels
        for at in range(len(wide)):
            code = cells[row, wide[at]]
            codes[row, at] = np.int32(code) if code >= 0 else -1
