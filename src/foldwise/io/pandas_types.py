"""What pandas saves in a Parquet file beside plain columns: its index, periods and intervals."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_UNITS = {"H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_BRACKETS = {"right": "({}, {}]", "left": "[{}, {})", "both": "[{}, {}]", "neither": "({}, {})"}


@dataclass(frozen=True)
class PandasTypes:
    """The columns that hold a frame's `index`, and pandas' name for each column's type."""

    index: tuple[str, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> "PandasTypes":
        with suppress(KeyError, TypeError, ValueError):
            saved = json.loads(metadata["pandas"])
            index = tuple(name for name in saved["index_columns"] if isinstance(name, str))
            return cls(index, {c["field_name"]: str(c["numpy_type"]) for c in saved["columns"]})
        return cls()

    def restored(self, column: pl.Series) -> pl.Series:
        """Periods and intervals as pandas spells them; any other column as it is."""
        kind = self.types.get(column.name, "")
        if "[" not in kind:
            return column
        period = re.fullmatch(r"period\[\d*(\w+)-?(\w*)\]", kind)
        interval = re.fullmatch(r"interval\[.*?(?:, (right|left|both|neither))?\]", kind)
        if not (period or interval):
            return column
        cells, spelt = column.to_list(), list[Any]()
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            if period:
                known = {cell: _period(cell, *period.groups()) for cell in {*cells} - {None}}
                spelt = [known.get(cell) for cell in cells]
            elif interval:
                form = _BRACKETS[interval[1] or "right"]
                spelt = [cell and form.format(cell["left"], cell["right"]) for cell in cells]
            return pl.Series(column.name, spelt)
        return column


def _period(ordinal: int, unit: str, anchor: str) -> str | int:
    """Periods are counted from the one that holds the start of 1970."""
    if unit in ("Y", "A"):
        return 1970 + ordinal
    if unit == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    if unit == "W":
        last = date(1969, 12, 28) + timedelta(7 * ordinal + _WEEKDAYS.index(anchor))
        return f"{last - timedelta(6)}/{last}"
    if unit == "B":
        return str(np.busday_offset(date(1970, 1, 1), ordinal))
    moment = np.datetime64(ordinal, _UNITS.get(unit, unit))  # type: ignore[call-overload]
    return str(moment if unit in ("M", "D") else moment.astype("datetime64[us]"))
