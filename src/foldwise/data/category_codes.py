"""A frame's own codes for a column, which spare making and hashing an object for each row."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np


def category_codes(series: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The values that occur in a narwhals series, and each row's place among them, or -1.

    None unless it is a pandas series of text or categories, or a Polars series of categories.
    """
    native, is_categorical = series.to_native(), series.dtype in (nw.Categorical, nw.Enum)
    is_pandas = series.implementation.is_pandas()
    if is_pandas and (is_categorical or (series.dtype == nw.String and native.dtype != object)):
        codes, levels = native.factorize()
        return np.asarray(levels), codes
    if not (series.implementation.is_polars() and is_categorical):
        return None
    levels = native.unique().drop_nulls()
    known = levels.to_physical().to_numpy()
    places = np.full(int(known.max(initial=0)) + 2, -1)
    places[known] = np.arange(len(known))
    return levels.to_numpy(), places.take(
        native.to_physical().fill_null(len(places) - 1).to_numpy()
    )
