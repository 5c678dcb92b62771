"""Numbers as people write them."""

from collections.abc import Iterable

import polars as pl

_CURRENCY = "[$€£¥₹]"
_FORMS = {
    ".": r"^[-+]?(?:[1-9]\d{0,2}(?:[, ']\d{2,3})*[, ']\d{3}|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?$",
    ",": r"^[-+]?(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d*)(?:,\d*)?(?:[eE][-+]?\d+)?$",
}
_UNIT = r"^[-+]?[\d.,]*\d(?: ?(%)| ([\p{L}°][\p{L}/²³]{0,5})|([kcm]?[gml]|°[CF]))$"
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_FEWEST_WITH_UNIT = 10


def as_numbers(text: pl.Series, decimal: str | None, unit: str | None) -> pl.Series:
    """Read text as floats, with null wherever it is no number."""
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


def common_mark(marks: Iterable[str | None]) -> str | None:
    found = set(marks) - {None}
    return found.pop() if len(found) == 1 else None


def ambiguous(text: pl.Series, unit: str | None) -> pl.Series:
    """Which cells are one number by a decimal point, and another by a decimal comma."""
    return _bare(text, unit).str.contains(_AMBIGUOUS).fill_null(False)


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
