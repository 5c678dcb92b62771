"""Dates and times as people write them."""

import polars as pl

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = (
    r"(?i)^(?:[a-z]{3,9},? )??"  # A weekday.
    r"(?<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. 年]+"
    r"(?<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月]+(?<c>[0-9]{1,4})日?"
    r"(?:[T, ]+(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:(?<sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_COMPACT = r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])$"
_SERIAL_OF_1970 = 25_569
_VERSION = r"^[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,2}$"


def looks_like_dates(distinct: pl.Series) -> bool:
    return 2 * distinct.str.contains(_DATE).sum() >= len(distinct)


def from_serials(text: pl.Series) -> pl.Series | None:
    """Read a spreadsheet's day numbers, if every cell is one from 1970 to 2099."""
    days = text.cast(pl.Float64, strict=False) - _SERIAL_OF_1970
    if not (0 < days.count() == text.count() and days.is_between(0, 47_481).all()):
        return None
    return ((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(pl.Datetime("us"))


def as_dates(text: pl.Series, date_format: str | None) -> pl.Series:
    """Read text as UTC times, with null wherever it is no date.

    `date_format` is "dmy", "mdy" or a strftime pattern. Dates that begin with the year or name
    their month need none.
    """
    distinct = text.drop_nulls().unique()
    moments = _moments(distinct, date_format)
    if date_format and "%" in date_format:
        try:
            pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.strftime(
                date_format
            )  # A bad one raises.
            patterned = distinct.str.to_datetime(date_format, time_unit="us", strict=False)
        except pl.exceptions.PolarsError:
            raise ValueError(
                f"{date_format!r} is not a date pattern. Give one such as '%d.%m.%Y %H:%M'."
            ) from None
        moments = patterned.dt.replace_time_zone(None).fill_null(moments)
    return text.replace_strict(distinct, moments, default=None, return_dtype=pl.Datetime("us"))


def _moments(text: pl.Series, order: str | None) -> pl.Series:
    a, b, c = (pl.col(name) for name in "abc")

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    def is_word(part: pl.Expr) -> pl.Expr:
        return part.str.contains("^[a-z]")

    year_first = a.str.contains("^[0-9]{4}$")
    month_first = is_word(a) | (~is_word(b) & ~year_first & (order == "mdy"))
    is_settled = year_first | is_word(a) | is_word(b) | (order in ("dmy", "mdy"))
    year = pl.when(year_first).then(a).otherwise(c)
    implied = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    century = pl.when(year.str.len_bytes() == 2).then(implied).otherwise(pl.lit(""))
    month = pl.when(month_first).then(a).otherwise(b).str.head(3)
    month = month.replace(_MONTHS, [str(index + 1) for index in range(12)])
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.concat_str(century + year, month, day, separator="-")
    date = pl.when(is_settled & date.str.contains("^[0-9]{4}-")).then(date)

    hour = number("hour")
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12)
    hour += 12 * pl.col("half").eq_missing("pm")
    zone = (60 * number("zone_hour") + number("zone_minute")) * (
        1 - 2 * pl.col("sign").eq_missing("-")
    )
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    time = (1e6 * seconds).round().cast(pl.Int64).cast(pl.Duration("us"))

    text = text.str.replace(_COMPACT, "${1}-${2}-${3}")
    parts = text.str.replace(_VERSION, "").str.to_lowercase().str.extract_groups(_DATE)
    midnight = date.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    return parts.struct.unnest().select(midnight + time).to_series()
