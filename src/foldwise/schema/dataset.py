"""A whole file as typed features and labels."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.row_numbers import RowNumbers
from foldwise.data.table import Kind, Table
from foldwise.io.batch import RawBatch
from foldwise.io.context import ReadContext
from foldwise.io.names import find_column, numbered
from foldwise.io.options import Reading, ReadOptions, Source
from foldwise.io.sources import file_context
from foldwise.runtime.messages import DataWarning, Finding, Message, Setting, listed, warn
from foldwise.schema.bands import split_edges
from foldwise.schema.cells import (
    NA_CATEGORIES,
    SAMPLE_ROWS,
    RawColumn,
    is_missing_figure,
    with_one_form,
    without_marks,
)
from foldwise.schema.conventions import decimal_proved_by
from foldwise.schema.frames import ROW_INDEX, memory_context
from foldwise.schema.infer import TypedColumn, infer, plain_number_types, table_of
from foldwise.schema.sampling import Sample, Sampling, read_rows, target_name
from foldwise.schema.series import as_series
from foldwise.schema.targets import labels_of, refuse_unfit_target

_MAY_BE_VALUES = ("NA", "N/A")
_CAPITALS = re.compile("[A-Z]{2,5}")


@dataclass(frozen=True, eq=False)
class Dataset:
    """The labelled rows of a file, or a `sample` of them. `n_rows` counts all of the file's."""

    columns: Mapping[str, TypedColumn]
    features: pl.DataFrame
    labels: np.ndarray
    target: str | None
    findings: list[Finding]
    reading: Reading
    n_rows: int
    name: str
    read_as: str
    row_numbers: RowNumbers
    weights: np.ndarray | None
    sample: Sample | None

    def table(self, names: Sequence[str]) -> Table:
        return table_of([self.columns[name] for name in names])

    def column(self, name_or_position: str | int) -> str:
        """The feature that a user means by a name, or by its position in the file."""
        found = find_column(name_or_position, self.reading.columns, self.name)
        if found == self.target:
            raise ValueError(f"Column {found!r} is the target. Name one of the other columns.")
        return found


def read_table(
    source: Source,
    table: str | None = None,
    query: str | None = None,
    *,
    target: str | int | None = None,
    **options: Any,
) -> pl.DataFrame:
    """Read a table from a file or a database into a typed Polars frame.

    Whatever is skipped or read as missing is named, with its line, in a `DataWarning`.

    Parameters
    ----------
    source : str or path-like
        A file, which may be zipped or compressed; a SQLite or DuckDB file, or a postgresql:// URL;
        "-" for standard input; or "example:iris" (also wine, breast-cancer and digits).
    table : str, optional
        A database's table or view, as "name" or "schema.name". Its only one need not be named.
    query : str, optional
        One SELECT, in place of `table`. The database is opened read-only.
    target : str or int, optional
        The label column, by name or by position from 1. It stays as spelt, and is null where a
        row has no label.
    format : {"csv", "parquet", "xlsx", "json", "arff", "libsvm", "spss", "stata", "sas"}, optional
        By default, told from the content.
    separator : str, optional
        One character, or "tab", or "space" for runs of spaces.
    quote : {'"', "'", "none"}, optional
        What encloses a field that holds the separator.
    header : bool, optional
        Whether the first row holds the names. Without one, they are column_1, column_2, ...
    skip_rows : int, optional
        The number of lines above the table.
    all_rows : bool, default=False
        Keep rows that look like units, totals, notes or a repeated header.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1.
    encoding : str, default="utf-8"
    decimal : {".", ","}, optional
    date_format : str, optional
        "dmy", "mdy", or a pattern such as "%Y%m%d".
    missing : sequence of str, optional
        More marks for a missing value, such as "-999".
    keep_na : bool, default=False
        Keep NA and ? as labels and categories. NA is a category anyway beside blanks.
    kinds : mapping of column to {"numeric", "categorical", "date"}, optional

    Returns
    -------
    polars.DataFrame

    Notes
    -----
    A header of several rows gives one name a column: the names above units, types or questions, as
    from Qualtrics; SurveyMonkey's question, or "Question - choice" where it spans several columns;
    of merged cells, the lower name, or the upper where there is none. In an Orange .tab file,
    "discrete" columns are categories, "class" is the default target, and "meta", "ignore" and
    "weight" columns are set aside.

    Numbers such as 20240131, or a spreadsheet's 45322, are dates where the column's name has the
    word "date" or is "day", "datetime", "timestamp" or "dob". A Parquet file or a frame could have
    held numbers, so its text stays categorical if it is all whole numbers, up to 20 different plain
    numbers, or up to 30 among words. So does any column of a categorical type and, with a warning,
    text that would be refused as unclear.

    The limit on a file's expanded size applies to its unpacked bytes. In Parquet, a workbook or a
    statistical file, each cell counts as one byte, and text adds its length beyond 100 bytes. These
    are decoded in a process of their own, which may hold ten times the limit.

    Examples
    --------
    >>> read_table("example:iris").shape
    (150, 5)
    """
    context = file_context(source, ReadOptions(table=table, query=query, **options), [target])
    batch, name, context, _ = _read(source, context, target)
    columns = {each.raw.name: as_series(each) for each in typed_features(batch, name, context)}
    for declared, kind in _declared_kinds(batch, context).items():
        if kind == "categorical" and declared != name:
            # A fit on this frame must not take the text for dates after all.
            refitted = infer(RawColumn(declared, columns[declared], memory_context()))
            if refitted.column.kind != kind:
                columns[declared] = columns[declared].cast(pl.Categorical)
    if name is not None:
        columns[name] = labels_of(batch, name, context)
    for finding in context.findings:
        warn(finding.message, DataWarning, stacklevel=2)
    return pl.DataFrame({name: columns[name] for name in batch.frame.columns})


def read_dataset(
    source: Source,
    target: str | int | None,
    options: ReadOptions | None = None,
    *,
    need_target: bool = True,
    drop: Sequence[str] = (),
    group: str | None = None,
    needed: Sequence[str] = (),
    sampling: Sampling | None = None,
) -> Dataset:
    """Unless also `needed`, columns to `drop` are never parsed, and the `group` stays as spelt.

    With `sampling`, a table too large for memory gives a sample.
    """
    options = options or ReadOptions()
    context = file_context(source, options, [target])
    batch, name, context, sample = _read(source, context, target, group, sampling)
    names, n_rows, labels, file = batch.frame.columns, len(batch), pl.Series(), context.name
    if name is not None:
        if len(names) < 2:
            raise ValueError(
                Message(
                    f"{file} has one column, {listed([name])}, so there is nothing to learn from. "
                    "If it should have more, say what parts them with ",
                    Setting("separator"),
                    ".",
                )
            )
        labels = labels_of(batch, name, context)
        batch, labels = batch.filter(labels.is_not_null()), labels.drop_nulls()
        refuse_unfit_target(labels, file)
    elif need_target:
        raise ValueError(
            Message(
                f"Name the column of {file} that holds the labels with ",
                Setting("target"),
                f". Choose from {listed(names, 20)}.",
            )
        )
    parsed = {find_column(split_edges(str(column), names)[0], names, file) for column in needed}
    grouping = {find_column(group, names, file)} - parsed if group is not None else set()
    dropped = {find_column(column, names, file) for column in drop} - parsed - grouping
    columns = {t.raw.name: t for t in typed_features(batch, name, context, dropped, grouping)}
    features = pl.DataFrame({name: as_series(typed) for name, typed in columns.items()})
    for index in _row_index(batch, features) & columns.keys():
        columns[index].column = replace(columns[index].column, is_row_index=True)
    return Dataset(
        columns=columns,
        features=features,
        labels=labels.to_numpy(),
        target=name,
        findings=context.findings,
        reading=Reading(tuple(names), name, batch.header, tuple(options.missing), options.keep_na),
        n_rows=sample.n_rows if sample else n_rows,
        name=file,
        read_as=context.read_as,
        row_numbers=RowNumbers.of(batch.lines.to_numpy(), context.unit),
        weights=None if batch.weights is None else batch.weights.to_numpy(),
        sample=sample,
    )


def typed_features(
    batch: RawBatch,
    target: str | None,
    context: ReadContext,
    dropped: Collection[str] = (),
    as_spelt: Collection[str] = (),
) -> list[TypedColumn]:
    names = [name for name in batch.frame.columns if name != target and name not in dropped]
    kinds: dict[str, Kind] = dict.fromkeys(as_spelt, "categorical")
    kinds |= _declared_kinds(batch, context)
    context.decimal_beside = cache(partial(_decimal_of_file, batch, context.silent()))
    typed = [infer(RawColumn.of(batch, name, context), kinds.get(name)) for name in names]
    # Another format has its own way to say that a cell is missing.
    categories = [
        each
        for each in typed
        if each.column.kind == "categorical" and each.raw.is_text_series
        if not context.has_types and batch.kinds.get(each.raw.name) != "categorical"
    ]
    texts = pl.DataFrame({str(at): each.raw.source for at, each in enumerate(categories)})
    # All at once, and by their distinct cells where those are few, which is quicker.
    cells = (
        pl.nth(at).unique() if 2 * len({*each.raw.sample}) < len(each.raw.sample) else pl.nth(at)
        for at, each in enumerate(categories)
    )
    have_marks = texts.select(each.is_in(NA_CATEGORIES).any() for each in cells)
    for each, has_marks in zip(categories, have_marks, strict=True):
        is_marked = has_marks[0] and not context.options.keep_na
        text = _without_na(each.raw, batch.lines) if is_marked else each.raw.source
        each.raw = replace(each.raw, source=text if context.is_ascii else with_one_form(text))
    return typed


def _decimal_of_file(batch: RawBatch, context: ReadContext) -> str | None:
    """The mark that the first rows of a file's text prove. A typed format's numbers prove none."""
    if context.has_types or context.exact_numbers:
        return None
    head = batch.frame.head(SAMPLE_ROWS)
    if batch.native is not None:
        pairs = zip(head, batch.native.head(SAMPLE_ROWS), strict=True)
        head = pl.DataFrame([text.set(is_stored, None) for text, is_stored in pairs])
    texts = (column.cast(pl.String).drop_nulls().to_list() for column in head)
    return decimal_proved_by(
        [cell for cell in text if not is_missing_figure(cell)] for text in texts
    )


def _without_na(raw: RawColumn, lines: pl.Series) -> pl.Series:
    """Categories without their marks for a missing value.

    NA may be North America. It stays beside blanks, and among codes like itself.
    """
    text = without_marks(raw.source, [mark for mark in NA_CATEGORIES if mark not in _MAY_BE_VALUES])
    for mark in () if raw.source.has_nulls() else _MAY_BE_VALUES:
        if (marked := (text == mark).fill_null(False)).any():
            others = text.filter(~marked).drop_nulls().unique().to_list()
            is_code = mark == "NA" and min(map(len, others), default=2) == 2
            is_code = is_code and all(map(_CAPITALS.fullmatch, others))
            read = (
                ("a category. If it marks a missing value, use ", Setting("missing", ("NA",)))
                if is_code
                else ("missing. If it is a category, use ", Setting("keep_na", (True,)))
            )
            found = f"Column {raw.name!r} holds {mark!r} in <lines>, which is read as "
            message = Message(found, *read, ".")
            raw.context.note_lines("na_values", raw.name, message, lines.filter(marked))
            text = text if is_code else text.set(marked, None)
    return text


def _declared_kinds(batch: RawBatch, context: ReadContext) -> dict[str, Kind]:
    names, kinds = batch.frame.columns, context.options.kinds.items()
    return {**batch.kinds, **{find_column(name, names, context.name): k for name, k in kinds}}


def _row_index(batch: RawBatch, features: pl.DataFrame) -> set[str]:
    """Saved row labels: those that pandas or the format declares, or an unnamed first column."""
    index, names = (
        {*batch.index, *filter(ROW_INDEX.fullmatch, features.columns)},
        batch.frame.columns,
    )
    if batch.header and names[0] == numbered(0) and names[1:2] != [numbered(1)]:
        first = features.get_column(names[0], default=pl.Series(dtype=pl.Float64))
        if not first.dtype.is_float() and 2 * first.n_unique() > len(first):
            index.add(names[0])
    return index


def _read(
    source: Source,
    context: ReadContext,
    target: str | int | None,
    group: str | None = None,
    sampling: Sampling | None = None,
) -> tuple[RawBatch, str | None, ReadContext, Sample | None]:
    """The whole file or a sample, the name of its target, and the context that goes with them."""

    def number_types(head: pl.DataFrame) -> dict[str, pl.DataType]:
        given = [name for name in (target, group, *context.options.kinds) if name is not None]
        spelt = {find_column(name, head.columns, context.name) for name in given}
        types = plain_number_types(head, context)
        return {name: dtype for name, dtype in types.items() if name not in spelt}

    context.number_types = number_types
    batch, context, sample = read_rows(source, context, target, group, sampling)
    names = batch.frame.columns
    if not batch.header and context.options.header is None:
        found = f"The first row looks like data, so the columns are named {names[0]} to {names[-1]}"
        remedy = ". If it holds the names, use ", Setting("header", (True,)), "."
        context.note("no_header", None, Message(found, *remedy))
    return batch, target_name(batch, target, context), context, sample
