"""Reading a file's plain numbers in bulk. Cells written any other way go to `data.notation`."""

from collections.abc import Sequence

import polars as pl

from foldwise.data.notation.numbers import figures

AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"


def plain_columns(frame: pl.DataFrame, marks: Sequence[str], exact: bool) -> dict[str, pl.Series]:
    """The columns of text that hold only numbers as a program writes them, and missing `marks`.

    Most do, and reading them all at once is far quicker for a wide file than one by one. Unless
    the numbers are `exact`, a column whose every point may set off thousands is left out.
    """
    text, cell = frame.select(pl.col(pl.String)), pl.all()
    if not text.width:
        return {}
    floats = text.select(cell.cast(pl.Float64, strict=False).fill_nan(None))
    text = pl.DataFrame([text[column.name] for column in floats if column.count()])
    if not text.width:
        return {}
    n_values = text.select((~cell.is_in(marks)).sum()).row(0)
    is_unclear = cell.str.contains(r"^0[0-9]+$").any()
    if not exact:
        n_ambiguous = cell.str.contains(AMBIGUOUS).sum()
        n_points = cell.str.contains(".", literal=True).sum()
        is_unclear |= (n_ambiguous > 0) & (n_ambiguous == n_points)
    wholes = text.select(cell.cast(pl.Int64, strict=False))
    return {
        whole.name: whole if whole.count() == count else floats[whole.name]
        for whole, count, unclear in zip(
            wholes, n_values, text.select(is_unclear).row(0), strict=True
        )
        if floats[whole.name].count() == count and not unclear
    }


def as_numbers(text: pl.Series, decimal: str | None) -> pl.Series:
    """Read text as floats, with null wherever it is no number or has a unit."""
    plain = text.cast(pl.Float64, strict=False)
    if decimal != "," and plain.null_count() == text.null_count():
        return plain
    distinct = text.drop_nulls().unique()
    found = figures(distinct.to_list())
    for positions in found.units.values():
        found.discard(positions)
    values = pl.Series(found.by_comma if decimal == "," else found.by_point, nan_to_null=True)
    return text.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
