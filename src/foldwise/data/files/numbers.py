"""Reading a file's plain numbers in bulk. Cells written any other way go to `data.notation`."""

from collections.abc import Sequence

import polars as pl

from foldwise.data.files.cells import stacked, text_columns, unstacked
from foldwise.data.notation.numbers import figures

AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"


def plain_columns(frame: pl.DataFrame, marks: Sequence[str], exact: bool) -> dict[str, pl.Series]:
    """The columns of text that hold only numbers as a program writes them, and missing `marks`.

    Most do, and reading them all at once is far quicker for a wide file than one by one. Unless
    the numbers are `exact`, a column whose every point may set off thousands is left out.
    """
    text = text_columns(frame)
    if not text.width:
        return {}
    floats = stacked(text).cast(pl.Float64, strict=False).fill_nan(None)
    numbers = {name: c for name, c in unstacked(floats, text.columns).items() if c.count()}
    if not numbers:
        return {}
    cells, cell = stacked(text[list(numbers)]).alias("cell").to_frame(), pl.col("cell")
    tests = {"filled": ~cell.is_in(marks), "padded": cell.str.contains(r"^0[0-9]+$")}
    if not exact:
        tests["ambiguous"] = cell.str.contains(AMBIGUOUS)
        tests["pointed"] = cell.str.contains(".", literal=True)
    counts = {
        test.name: test.to_numpy().reshape(len(numbers), -1).sum(axis=1)
        for test in cells.select(**tests).fill_null(False)
    }
    is_unclear = counts["padded"] > 0
    if not exact:
        is_unclear |= (counts["ambiguous"] > 0) & (counts["ambiguous"] == counts["pointed"])
    wholes = unstacked(cells.select(cell.cast(pl.Int64, strict=False)).to_series(), list(numbers))
    return {
        name: wholes[name] if wholes[name].count() == count else numbers[name]
        for name, count, unclear in zip(numbers, counts["filled"], is_unclear, strict=True)
        if numbers[name].count() == count and not unclear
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
