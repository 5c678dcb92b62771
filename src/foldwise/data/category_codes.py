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
    # One query, which costs as much as thousands of rows. Code 0 stands for null.
    codes = np.nan_to_num(native.to_physical().to_numpy(), nan=-1).astype(np.int64) + 1
    examples = np.full(codes.max(initial=0) + 1, -1)
    examples[codes] = np.arange(len(codes))
    examples[0] = -1
    places = np.where(examples < 0, -1, np.cumsum(examples >= 0) - 1)
    return np.array(native[examples[examples >= 0]].to_list(), dtype=object), places.take(codes)
