"""A typed column of a file as the Polars series that `read_table` gives."""

from contextlib import suppress
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from foldwise.data.spelling import as_level
from foldwise.runtime.arrays import Floats
from foldwise.schema.cells import without_marks
from foldwise.schema.infer import TypedColumn


def as_series(typed: TypedColumn) -> pl.Series:
    """A file's column in the Polars type of its kind."""
    raw, values, kind = typed.raw, typed.values, typed.column.kind
    if kind == "categorical" and not raw.is_text_series:
        return pl.Series([*map(as_level, raw.cells), None], dtype=pl.String)[raw.codes]
    if values is None:
        series = without_marks(raw.source, raw.context.options.missing)
        if series.dtype.is_float() and not np.isfinite(float(series.sum())):
            raw.finite(raw.native_values())
            return series if raw.context.has_types else series.fill_nan(None)
        return series
    if kind == "date":
        days = pl.Series(np.floor(values), nan_to_null=True).cast(pl.Int64)
        micros = pl.Series(np.round(values % 1 * 86_400e6), nan_to_null=True).cast(pl.Int64)
        moments = (days * 86_400_000_000 + micros).cast(pl.Datetime("us"))
        if typed.offsets is not None:
            return _with_zone(moments, typed.offsets)
        return moments if (values % 1 > 0).any() else days.cast(pl.Date)
    numbers = pl.Series(raw.finite(values), nan_to_null=True)
    if raw.is_text_series:  # Whole numbers as integers, so that no digit is lost.
        whole = without_marks(raw.source, raw.context.options.missing).cast(pl.Int64, strict=False)
        return whole if whole.null_count() == numbers.null_count() < len(whole) else numbers
    return numbers


def _with_zone(clocks: pl.Series, offsets: Floats) -> pl.Series:
    """Times in a zone that has all these offsets, or else as ISO text, which keeps them too."""
    minutes = pl.Series(np.round(offsets * 1440), nan_to_null=True).cast(pl.Int64)
    instants = (clocks - (minutes * 60_000_000).cast(pl.Duration("us"))).dt.replace_time_zone("UTC")
    if instants.null_count() == clocks.null_count():
        first = int(minutes.is_not_null().arg_max() or 0)
        usual = ["UTC", f"Etc/GMT{-minutes[first] // 60:+}"]
        for zone in [*usual, *sorted(available_timezones(), key=lambda name: (len(name), name))]:
            with suppress(pl.exceptions.PolarsError):
                # One row rules out most zones.
                if _shows(instants[[first]], zone, clocks[[first]]) and _shows(
                    instants, zone, clocks
                ):
                    return instants.dt.convert_time_zone(zone)
    zones = {
        n: f"{'-' if n < 0 else '+'}{abs(n) // 60:02}:{abs(n) % 60:02}"
        for n in minutes.drop_nulls().unique()
    }
    return clocks.dt.strftime("%Y-%m-%dT%H:%M:%S%.f") + minutes.replace_strict(zones, default="")


def _shows(instants: pl.Series, zone: str, clocks: pl.Series) -> bool:
    return instants.dt.convert_time_zone(zone).dt.replace_time_zone(None).equals(clocks)
