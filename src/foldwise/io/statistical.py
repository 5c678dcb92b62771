"""SPSS, Stata and SAS files."""

import codecs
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
from foldwise.runtime.messages import listed

PACKAGES = {"spss": "SPSS", "stata": "Stata", "sas": "SAS"}

_ICONV_NAMES = {"mac-roman": "macintosh", "utf-8-sig": "utf-8"}


def statistical_batch(
    data: bytes, format_: str, path: Path | None, context: ReadContext
) -> RawBatch:
    context.read_as, context.exact_numbers = PACKAGES[format_], True
    if find_spec("pyreadstat") is None:
        raise ValueError(
            f"{context.name} is in the format of {context.read_as}, which needs an extra package. "
            "Run: pip install 'foldwise[stats]'"
        )
    ((frame, labels, missing),) = decoded_apart(
        _decode, context, "Export it as CSV.", data, format_, path
    )
    refuse_width(context, frame.width - 1)
    frame = frame.with_columns(trimmed(pl.col(pl.String)))
    lines, codes = numbered_rows(len(frame)), {}
    for name, ranges in missing.items():
        ends = [(pl.lit(each["lo"]), pl.lit(each["hi"])) for each in ranges]
        marked = frame.select(pl.any_horizontal(pl.col(name).is_between(*e) for e in ends))[:, 0]
        found = listed(map(as_level, frame[name].filter(marked).unique().sort()))
        message = f"Column {name!r} holds {found} in <lines>, which the file declares missing."
        context.note_lines("declared_missing", name, message, lines.filter(marked))
        frame = frame.with_columns(frame[name].set(marked.fill_null(False), None))
    for name in labels.keys() & {column.name for column in frame if column.dtype.is_numeric()}:
        pairs = labels[name].items()
        codes[name] = {word.strip(): code for code, word in pairs if not isinstance(code, str)}
    frame = pl.DataFrame([_labelled(column, labels.get(column.name, {})) for column in frame])
    return RawBatch(frame, lines, value_labels=codes)


def _decode(
    context: ReadContext, data: bytes, format_: str, path: Path | None
) -> Iterator[tuple[pl.DataFrame, dict[str, Any], dict[str, Any]]]:
    """The codes; each column's value labels; and its ranges of codes that mean missing."""
    import pyreadstat

    reader: Any = {
        "spss": pyreadstat.read_sav if data.startswith(b"$FL") else pyreadstat.read_por,
        "stata": pyreadstat.read_dta,
        "sas": pyreadstat.read_xport if data.startswith(b"HEADER") else pyreadstat.read_sas7bdat,
    }[format_]
    given: dict[str, Any] = {"output_format": "polars"}
    if context.options.encoding != "utf-8" and reader is not pyreadstat.read_por:
        name = codecs.lookup(context.options.encoding).name  # Then as iconv spells it.
        given["encoding"] = _ICONV_NAMES.get(
            name, name.replace("iso8", "iso-8").replace("euc_", "euc-")
        )
    if reader is pyreadstat.read_sav:
        given["user_missing"] = True
    frame, stated = reader(io.BytesIO(data), **given)
    labels = stated.variable_value_labels
    if reader is pyreadstat.read_sas7bdat and path:  # SAS keeps them in a file of their own.
        catalogues = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
        if catalogue := next(filter(Path.is_file, catalogues), None):
            known = pyreadstat.read_sas7bcat(catalogue, output_format="dict")[1].value_labels
            labels = {name: known.get(key, {}) for name, key in stated.variable_to_label.items()}
    yield frame, labels, stated.missing_ranges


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
