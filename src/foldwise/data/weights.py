"""Row weights of which only the proportions matter."""

from typing import Any

import numpy as np

from foldwise.data.row_numbers import RowNumbers
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import counted, listed


def relative_weights(
    sample_weight: Any, n_rows: int, name: str = "sample_weight", numbers: RowNumbers | None = None
) -> Floats | None:
    """Scale the weights above zero to a mean of 1. None stands for equal weights."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, str):
        raise ValueError(
            f"{name} takes a number for each row, not a name. Pass X[{sample_weight!r}]."
        )
    given = np.asarray(sample_weight)
    if given.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {given.shape}, and there are {counted(n_rows, 'row')}. "
            "Give one weight for each row."
        )
    given = given.ravel()
    weights = (
        given.astype(float) if given.dtype.kind in "biuf" else np.array([*map(_number, given)])
    )
    for fault, rows in (("missing", ~np.isfinite(weights)), ("negative", weights < 0)):
        if rows.any():
            first = int(rows.argmax())
            place = f"{numbers.unit} {numbers.at(first):,}" if numbers else f"row {first + 1:,}"
            raise ValueError(
                f"{name} is {fault} in {counted(int(rows.sum()), 'row')}, first in {place} "
                f"({listed(given[rows][:1])}). Give every row a finite weight of 0 or more."
            )
    if not weights.any():
        raise ValueError(f"{name} is zero in every row. Give some rows a weight above zero.")
    if weights.min() == weights.max():
        return None
    # Rounded, so that weights in another unit give the same study to the last bit.
    shares = (weights / weights.max()).astype(np.float32).astype(np.float64)
    return shares / shares[shares > 0].mean()


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def effective_size(weights: np.ndarray) -> float:
    """Kish's: how many equally weighted rows would give a mean as sure."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 1.0
