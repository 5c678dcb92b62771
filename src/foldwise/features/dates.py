"""The parts of a date that recur: hour, weekday, day of the month and month."""

from typing import Literal

import numpy as np

from foldwise.data.table import Column, Schema, Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.stored import require, stored

DatePart = Literal["time of day", "hour", "weekday", "day of month", "month"]

FARTHEST_DAY = 1e8
"""A date further than this from 1970 has no parts."""
SECONDS_A_DAY = 86_400

# The days that training must span for a part to recur, and the levels of a categorical part.
_PARTS: dict[DatePart, tuple[int, tuple[str, ...]]] = {
    "time of day": (1, ()),
    "hour": (1, tuple(f"{hour:02}" for hour in range(24))),
    "weekday": (14, ("1 Mon", "2 Tue", "3 Wed", "4 Thu", "5 Fri", "6 Sat", "7 Sun")),
    "day of month": (60, ()),
    "month": (400, tuple(f"{month:02}" for month in range(1, 13))),
}


@stored("CalendarParts")
class CalendarParts:
    """Some `parts` of the dates in one column. Those of a missing date are missing."""

    column: int
    parts: tuple[DatePart, ...]

    @classmethod
    def learn(cls, table: Table, column: int) -> "CalendarParts":
        """Keep the parts that vary and recur. Any other would only repeat the date itself."""
        days = table.values[:, column]
        days = days[np.abs(days) < FARTHEST_DAY]
        span = np.ptp(days) if len(days) else 0.0
        recurring = [part for part, (least, _) in _PARTS.items() if span >= least]
        return cls(column, tuple(part for part in recurring if np.ptp(date_part(days, part))))

    def values(self, table: Table) -> Floats:
        days = table.values[:, self.column]
        known, values = np.abs(days) < FARTHEST_DAY, np.full((len(days), len(self.parts)), np.nan)
        for place, part in enumerate(self.parts):
            values[known, place] = date_part(days[known], part)
        return values

    def columns(self, schema: Schema) -> list[Column]:
        name = schema.names[self.column]
        return [
            Column(f"{part} of {name}", "categorical" if levels else "numeric", levels)
            for part in self.parts
            for levels in [_PARTS[part][1]]
        ]

    def sources(self) -> list[tuple[int, ...]]:
        return [(self.column,)] * len(self.parts)

    def check(self, schema: Schema, n_classes: int) -> None:
        require(
            0 <= self.column < len(schema) and schema.columns[self.column].kind == "date",
            "the parts of a date do not match its column",
        )


def date_part(days: Floats, part: DatePart) -> Floats:
    """One part of each of `days`, which count from 1970. A categorical part counts from 0."""
    # Rounding to seconds first keeps 09:00, which no float holds exactly, out of the hour before.
    whole, seconds = np.divmod(np.rint(days * SECONDS_A_DAY).astype(np.int64), SECONDS_A_DAY)
    if part in ("time of day", "hour"):
        return seconds / 3600 if part == "time of day" else np.floor(seconds / 3600)
    if part == "weekday":
        return ((whole + 3) % 7).astype(np.float64)
    months = whole.astype("datetime64[D]").astype("datetime64[M]")
    if part == "month":
        return (months.astype(np.int64) % 12).astype(np.float64)
    return whole - months.astype("datetime64[D]").astype(np.int64) + 1.0
