"""Numbers as people write them."""

from collections.abc import Sequence

import polars as pl

ZERO_PADDED = r"^0[0-9]+$"
_CURRENCY = "[$€£¥₹]"
_FORMS = {
    ".": r"^[-+]?(?:[1-9]\d{0,2}(?:[, ']\d{2,3})*[, ']\d{3}|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?$",
    ",": r"^[-+]?(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d*)(?:,\d*)?(?:[eE][-+]?\d+)?$",
}
_UNIT = r"^[-+]?[\d.,]*\d(?: ?(%)| ([\p{L}°][\p{L}/²³]{0,5})|([kcm]?[gml]|°[CF]))$"
_CLOCK = r"(?i)^([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))? ?([ap]m)?$"
_TIME_OF_DAY = "h:m"
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_FEWEST_WITH_UNIT = 10


def plain_columns(frame: pl.DataFrame, marks: Sequence[str]) -> dict[str, pl.Series]:
    """The columns of text that hold only numbers as a program writes them, and missing `marks`.

    Most do, and reading them all at once is far quicker for a wide file than one by one.
    """
    text, cell = frame.select(pl.col(pl.String)), pl.all()
    if not text.width:
        return {}
    floats = text.select(cell.cast(pl.Float64, strict=False).fill_nan(None))
    text = pl.DataFrame([text[column.name] for column in floats if column.count()])
    if not text.width:
        return {}
    n_values = text.select((~cell.is_in(marks)).sum()).row(0)
    are_padded = text.select(cell.str.contains(ZERO_PADDED).any()).row(0)
    wholes = text.select(cell.cast(pl.Int64, strict=False))
    return {
        whole.name: whole if whole.count() == count else floats[whole.name]
        for whole, count, is_padded in zip(wholes, n_values, are_padded, strict=True)
        if floats[whole.name].count() == count and not is_padded
    }


def as_numbers(text: pl.Series, decimal: str | None, unit: str | None) -> pl.Series:
    """Read text as floats, with null wherever it is no number."""
    if unit == _TIME_OF_DAY:
        return _hours(text)
    if decimal != ",":
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count():
            return plain
        rest = text.filter(plain.is_null()).drop_nulls().unique()
    else:
        plain, rest = None, text.drop_nulls().unique()
    numbers = _parsed(_bare(rest, unit), decimal or ".")
    found = text.replace_strict(rest, numbers, default=None, return_dtype=pl.Float64)
    return found if plain is None else plain.fill_null(found)


def unit_of(distinct: pl.Series) -> str | None:
    """The one unit, such as kg or %, that follows most of a column's many numbers."""
    if 2 * distinct.str.contains(_CLOCK).sum() > len(distinct):
        return _TIME_OF_DAY
    groups = distinct.str.extract_groups(_UNIT).struct.unnest()
    units = groups.select(pl.coalesce(pl.all())).to_series().drop_nulls()
    if units.n_unique() != 1 or 2 * len(units) <= len(distinct):
        return None
    return units[0] if units[0] == "%" or len(units) >= _FEWEST_WITH_UNIT else None


def currencies_of(distinct: pl.Series) -> list[str]:
    return distinct.str.extract(f"({_CURRENCY})").drop_nulls().unique().sort().to_list()


def decimal_mark_of(distinct: pl.Series, unit: str | None) -> str | None:
    """The mark that a column of numbers proves, as 0,5 or 1.25 do and 1,250 does not."""
    bare = _bare(distinct, unit)
    by_point, by_comma = _parsed(bare, ".").is_not_null(), _parsed(bare, ",").is_not_null()
    points, commas = (by_point & ~by_comma).sum(), (by_comma & ~by_point).sum()
    if points == commas or 2 * (by_point | by_comma).sum() <= len(distinct):
        return None
    return "." if points > commas else ","


def ambiguous(text: pl.Series, unit: str | None) -> pl.Series:
    """Which cells are one number by a decimal point, and another by a decimal comma."""
    return _bare(text, unit).str.contains(_AMBIGUOUS).fill_null(False)


def _hours(text: pl.Series) -> pl.Series:
    """Times of day as hours since midnight."""
    hour, minute, second = (pl.col(group).cast(pl.Float64) for group in "123")
    half = pl.col("4").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(hour + minute / 60 + second.fill_null(0) / 3600).to_series()


def _bare(text: pl.Series, unit: str | None) -> pl.Series:
    """Take off the unit and currency, and put a plain minus in front."""
    cell = pl.first().str.strip_suffix(unit) if unit else pl.first()
    cell = (
        cell.str.normalize("NFKC")
        .str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])
        .str.replace(rf"^([-+(]?){_CURRENCY} ?|\s?{_CURRENCY}(\)?)$", "${1}${2}")
        .str.strip_chars()
        .str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", "-${1}${2}")
    )
    return text.to_frame("text").select(cell).to_series()


def _parsed(bare: pl.Series, decimal: str) -> pl.Series:
    cell = pl.first()
    digits = cell.str.replace_all("[, ']" if decimal == "." else "[. ']", "")
    number = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return (
        bare.to_frame().select(pl.when(cell.str.contains(_FORMS[decimal])).then(number)).to_series()
    )
