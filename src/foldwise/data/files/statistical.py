"""SPSS, Stata and SAS files."""

import io
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.data.cells import as_level
from foldwise.data.files.cells import Cells, Job, damage_explained, refuse_width, trimmed
from foldwise.data.files.limits import allowed_bytes, refuse_expansion, require_room

PACKAGES = {"spss": "SPSS", "stata": "Stata", "sas": "SAS"}

_BYTES_A_CELL = 60  # As Python's objects.


def statistical_cells(data: bytes, format_: str, path: Path | None, packed: int, job: Job) -> Cells:
    job.unit, job.read_as, job.exact_numbers = "row", PACKAGES[format_], True
    try:
        import pyreadstat
    except ImportError:
        raise ValueError(
            f"{job.name} is in the format of {job.read_as}, which needs an extra package. "
            "Run: pip install 'foldwise[stats]'"
        ) from None
    reader = {
        "spss": pyreadstat.read_sav if data.startswith(b"$FL") else pyreadstat.read_por,
        "stata": pyreadstat.read_dta,
        "sas": pyreadstat.read_xport if data.startswith(b"HEADER") else pyreadstat.read_sas7bdat,
    }[format_]
    given: dict[str, Any] = {"output_format": "polars"}
    if job.options.encoding != "utf-8" and reader is not pyreadstat.read_por:
        given["encoding"] = job.options.encoding

    def read(**options: Any) -> Any:
        with damage_explained(job, job.read_as, Exception):  # Damage surfaces as any error.
            return reader(io.BytesIO(data), **given, **options)  # type: ignore[operator]

    _, stated = read(metadataonly=True)
    width = len(stated.column_names)
    refuse_width(job, width - 1)
    row_bytes = max(1, width, sum(stated.variable_storage_width.values()) // 8)
    remedy = "Export it as CSV."
    refuse_expansion(job, packed, row_bytes * (stated.number_rows or 0), remedy)
    n_cells = width * (stated.number_rows or 0) or len(data) // 8
    require_room(_BYTES_A_CELL * n_cells, f"Reading {job.name}", remedy)
    # A file need not state its number of rows.
    frame, _ = read(row_limit=0 if stated.number_rows else allowed_bytes(packed) // row_bytes + 1)
    refuse_expansion(job, packed, row_bytes * len(frame), remedy)

    labels = stated.variable_value_labels
    if reader is pyreadstat.read_sas7bdat and path is not None:
        labels = _catalogue_labels(path, stated.variable_to_label, job)
    frame = frame.with_columns(trimmed(pl.col(pl.String)))
    frame = pl.DataFrame([_labelled(column, labels.get(column.name, {})) for column in frame])
    return Cells(frame, pl.int_range(1, len(frame) + 1, eager=True))


def _catalogue_labels(path: Path, formats: dict[str, str], job: Job) -> dict[str, Any]:
    """SAS keeps value labels in a file of their own."""
    import pyreadstat

    for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if catalogue.is_file():
            with damage_explained(Job(repr(str(catalogue)), job.options), "SAS", Exception):
                known = pyreadstat.read_sas7bcat(catalogue, output_format="dict")[1].value_labels
            return {column: known.get(name, {}) for column, name in formats.items()}
    return {}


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
