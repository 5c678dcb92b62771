"""A column's range and quantiles, told no more finely than five rows share them.

Exact ones are cells. Side by side, those of columns that rise together are whole rows, and the
maxima are the row that is greatest in every column.
"""

import numpy as np

from foldwise.runtime.arrays import Floats

CROWD = 5
_LARGEST = np.finfo(np.float64).max


def coarse_range(in_order: Floats) -> tuple[float, float]:
    """Bounds on sorted values. An end that few rows hold moves outward, but never across 0."""
    if not len(in_order):
        return np.nan, np.nan
    return 0.0 - _upper_bound(-in_order[::-1]), _upper_bound(in_order)


def coarse_quantiles(in_order: Floats, shares: Floats) -> Floats:
    """Round numbers, each midway across six or more sorted values, and five or more apart."""
    n_rows = len(in_order)
    if n_rows < 2 * CROWD:
        low, high = coarse_range(in_order)
        return np.full(len(shares), low / 2 + high / 2)
    ranks = CROWD * np.round(shares * n_rows / CROWD).astype(np.int64).clip(1, n_rows // CROWD - 1)
    reach = max(3, n_rows // 200)
    ranks = ranks.clip(reach, n_rows - reach)
    lower, upper = in_order[ranks - reach], in_order[ranks + reach - 1]
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(upper - lower))
        up, down = 10.0 ** exponents.clip(0), 10.0 ** -exponents.clip(None, 0)
        rounded = np.round((lower / 2 + upper / 2) * down / up) * up / down
    return np.where(np.isfinite(rounded), rounded + 0.0, lower / 2 + upper / 2)


def _upper_bound(in_order: Floats) -> float:
    """A round number above the greatest value, by about as much as the greatest five differ."""
    low, high = float(in_order[0]), float(in_order[-1])
    distance = high - float(in_order[-CROWD]) if len(in_order) >= CROWD else max(-low, high)
    if not distance:
        return high
    distance = min(max(distance, (high - low) / 20, 1e-300), _LARGEST / 10)
    unit = 10.0 ** np.floor(np.log10(distance)).item()
    step = next(times * unit for times in (1, 2, 5, 10) if times * unit >= distance)
    bound = float(f"{np.ceil(high / step + distance / step / 2).item() * step:.15g}")
    return min(max(bound, high), _LARGEST if high > 0 else 0.0)
