"""SPSS, Stata and SAS files."""

import io
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.data.spelling import as_level
from foldwise.io.batch import RawBatch, numbered_rows, refuse_width, trimmed
from foldwise.io.context import ReadContext
from foldwise.io.expansion import decoded_apart

PACKAGES = {"spss": "SPSS", "stata": "Stata", "sas": "SAS"}


def statistical_batch(
    data: bytes, format_: str, path: Path | None, context: ReadContext
) -> RawBatch:
    context.read_as, context.exact_numbers = PACKAGES[format_], True
    if find_spec("pyreadstat") is None:
        raise ValueError(
            f"{context.name} is in the format of {context.read_as}, which needs an extra package. "
            "Run: pip install 'foldwise[stats]'"
        )
    ((frame, labels),) = decoded_apart(_decode, context, "Export it as CSV.", data, format_, path)
    refuse_width(context, frame.width - 1)
    frame = frame.with_columns(trimmed(pl.col(pl.String)))
    frame = pl.DataFrame([_labelled(column, labels.get(column.name, {})) for column in frame])
    return RawBatch(frame, numbered_rows(len(frame)))


def _decode(
    context: ReadContext, data: bytes, format_: str, path: Path | None
) -> Iterator[tuple[pl.DataFrame, dict[str, Any]]]:
    """The codes, and each column's value labels."""
    import pyreadstat

    reader: Any = {
        "spss": pyreadstat.read_sav if data.startswith(b"$FL") else pyreadstat.read_por,
        "stata": pyreadstat.read_dta,
        "sas": pyreadstat.read_xport if data.startswith(b"HEADER") else pyreadstat.read_sas7bdat,
    }[format_]
    given: dict[str, Any] = {"output_format": "polars"}
    if context.options.encoding != "utf-8" and reader is not pyreadstat.read_por:
        given["encoding"] = context.options.encoding
    frame, stated = reader(io.BytesIO(data), **given)
    labels = stated.variable_value_labels
    if reader is pyreadstat.read_sas7bdat and path:  # SAS keeps them in a file of their own.
        catalogues = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
        if catalogue := next(filter(Path.is_file, catalogues), None):
            known = pyreadstat.read_sas7bcat(catalogue, output_format="dict")[1].value_labels
            labels = {name: known.get(key, {}) for name, key in stated.variable_to_label.items()}
    yield frame, labels


def _labelled(column: pl.Series, labels: dict[Any, str]) -> pl.Series:
    """The column with each code that has a label replaced by it."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if ((column % 1 == 0) & (column.abs() < 2**53)).all():  # These formats store 1 as 1.0.
            column = column.cast(pl.Int64)
    codes = column.drop_nulls().unique() if labels else column.clear()
    if not any(code in labels for code in codes):
        return column
    words = pl.Series([labels.get(code, "").strip() or as_level(code) for code in codes])
    return column.replace_strict(codes, words, default=None, return_dtype=pl.String)
