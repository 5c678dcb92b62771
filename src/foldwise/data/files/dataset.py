"""A whole file as typed features and labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.class_limits import CLASS_LIMIT, FEW_CLASSES, most_classes
from foldwise.data.files.cells import Cells, Job, spelt_out, with_one_form, without_marks
from foldwise.data.files.kinds import Typer
from foldwise.data.files.names import find_column, numbered
from foldwise.data.files.numbers import as_numbers
from foldwise.data.files.options import Reading, ReadOptions, Source
from foldwise.data.files.sources import new_job, read_whole
from foldwise.data.ingest import as_table
from foldwise.data.notation.context import NA_LABELS
from foldwise.data.row_numbers import RowNumbers
from foldwise.data.table import Kind, Notation, Schema, Table
from foldwise.runtime.messages import DataWarning, Finding, listed, quiet_warnings, warn


@dataclass(frozen=True, eq=False)
class Dataset:
    """The labelled rows of a file. `n_rows` counts the unlabelled ones too.

    notations : how the features' numbers and dates are written.
    index : the features that hold saved row labels.
    """

    features: pl.DataFrame
    labels: np.ndarray
    target: str | None
    findings: list[Finding]
    reading: Reading
    n_rows: int
    lines: np.ndarray
    name: str
    read_as: str
    row_numbers: RowNumbers
    weights: np.ndarray | None
    notations: Mapping[str, Notation]
    index: Collection[str]

    def table(self, names: Sequence[str]) -> Table:
        """These features, in a schema that reads new cells as the file's were."""
        features = (self.features[name] for name in names)
        table = as_table(pl.DataFrame({c.name: _kept_as_text(c) for c in features}))
        columns = tuple(
            replace(
                column,
                notation=self.notations.get(column.name, column.notation),
                is_row_index=column.is_row_index or column.name in self.index,
            )
            for column in table.schema.columns
        )
        return Table(Schema(columns, named=True), table.cells)

    def column(self, name_or_position: str | int) -> str:
        """The feature that a user means by a name, or by its position in the file."""
        found = find_column(name_or_position, self.reading.columns, self.name)
        if found == self.target:
            raise ValueError(f"Column {found!r} is the target. Name one of the other columns.")
        return found


def read_table(path: Source, *, target: str | int | None = None, **options: Any) -> pl.DataFrame:
    """Read a table from a file into a typed Polars frame.

    Whatever is skipped or read as missing is named, with its line, in a `DataWarning`.

    Parameters
    ----------
    path : str or path-like
        A file, which may be zipped or compressed; "-" for standard input; or "example:iris" (also
        wine, breast-cancer and digits).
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
        Keep NA and ? as labels and categories.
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

    The limit on a file's expanded size applies to its unpacked bytes, to the text that a workbook's
    cells share, and to the cells from A1 to a sheet's last value, at one byte each. In Parquet each
    value adds one byte, and text its length beyond 100 bytes. The sheets of .xls and .xlsb
    workbooks are read unmeasured. Some damage to a Parquet file makes Polars print its own
    diagnostics above the error.

    Examples
    --------
    >>> read_table("example:iris").shape
    (150, 5)
    """
    job = new_job(path, ReadOptions(**options), [target])
    cells, name = _read(path, target, job)
    frame, _ = typed_features(cells, name, job)
    for declared, kind in _declared_kinds(cells, job).items():
        if kind == "categorical" and declared != name:
            with (
                quiet_warnings()
            ):  # A fit on this frame must not take the text for dates after all.
                if not as_table(frame[declared].to_frame()).schema.categorical[0]:
                    frame.replace_column(
                        frame.columns.index(declared), _kept_as_text(frame[declared])
                    )
    if name is not None:
        frame.insert_column(cells.frame.columns.index(name), labels_of(cells, name, job))
    for finding in job.findings:
        warn(finding.message, DataWarning, stacklevel=2)
    return frame


def read_dataset(
    source: Source,
    target: str | int | None,
    options: ReadOptions | None = None,
    *,
    need_target: bool = True,
    drop: Sequence[str] = (),
    group: str | None = None,
    needed: Sequence[str] = (),
) -> Dataset:
    """Unless also `needed`, columns to `drop` are never parsed, and the `group` stays as spelt."""
    options = options or ReadOptions()
    job = new_job(source, options, [target])
    cells, name = _read(source, target, job)
    columns, n_rows, labels = cells.frame.columns, len(cells), pl.Series()
    if name is not None:
        if len(columns) < 2:
            raise ValueError(
                f"{job.name} has one column, {listed([name])}, so there is nothing to learn from. "
                "If it should have more, name their separator with --separator."
            )
        labels = labels_of(cells, name, job)
        cells, labels = cells.filter(labels.is_not_null()), labels.drop_nulls()
        _refuse_unfit_target(labels, job)
    elif need_target:
        raise ValueError(
            f"Name the column of {job.name} that holds the labels with --target. "
            f"Choose from {listed(columns, 20)}."
        )
    parsed = {find_column(column, columns, job.name) for column in needed}
    grouping = {find_column(group, columns, job.name)} - parsed if group is not None else set()
    dropped = {find_column(column, columns, job.name) for column in drop} - parsed - grouping
    features, notations = typed_features(cells, name, job, dropped, grouping)
    missing = tuple(options.missing)
    return Dataset(
        features=features,
        labels=labels.to_numpy(),
        target=name,
        findings=job.findings,
        reading=Reading(tuple(columns), name, cells.header, missing, options.keep_na),
        n_rows=n_rows,
        lines=cells.lines.to_numpy(),
        name=job.name,
        read_as=job.read_as,
        row_numbers=RowNumbers.of(cells.lines.to_numpy(), job.unit),
        weights=None if cells.weights is None else cells.weights.to_numpy(),
        notations=notations,
        index=_row_index(cells, features),
    )


def labels_of(cells: Cells, target: str, job: Job, classes: Collection[str] = ()) -> pl.Series:
    """The labels as spelt, with null, and a finding, where a row has none."""
    labels = cells.frame[target]
    if labels.dtype.is_nested() or labels.dtype == pl.Binary:
        raise ValueError(f"Column {target!r} holds {labels.dtype}, not labels. Choose another.")
    if labels.dtype.is_float():
        labels = labels.fill_nan(None)
    elif not (labels.dtype.is_integer() or labels.dtype == pl.Boolean):
        labels = labels.cast(pl.String) if labels.dtype != pl.Duration else spelt_out(labels)
        labels = with_one_form(without_marks(labels, [""]))
    labels = without_marks(labels, [mark for mark in job.options.missing if mark not in classes])
    message = f"Column {target!r} is empty in <lines>. Unlabelled rows take no part."
    job.note_lines("unlabelled", target, message, cells.lines.filter(labels.is_null()))
    if labels.dtype == pl.String and not job.options.keep_na:
        marked = labels.is_in([mark for mark in NA_LABELS if mark not in classes]).fill_null(False)
        message = (
            f"Column {target!r} holds NA or ? in <lines>. Such rows count as unlabelled and take "
            "no part; if that is a class, pass --keep-na."
        )
        job.note_lines("unlabelled", target, message, cells.lines.filter(marked))
        labels = labels.set(marked, None)
    return labels


def typed_features(
    cells: Cells,
    target: str | None,
    job: Job,
    dropped: Collection[str] = (),
    as_spelt: Collection[str] = (),
) -> tuple[pl.DataFrame, dict[str, Notation]]:
    names = [name for name in cells.frame.columns if name != target and name not in dropped]
    kinds: dict[str, Kind] = dict.fromkeys(as_spelt, "categorical")
    kinds |= _declared_kinds(cells, job)
    typer = Typer(cells, job, {name for name in names if kinds.get(name) in (None, "numeric")}, {})
    columns = {name: typer.typed(name, kinds.get(name)) for name in names}
    return pl.DataFrame(columns), typer.notations


def _declared_kinds(cells: Cells, job: Job) -> dict[str, Kind]:
    names = cells.frame.columns
    given = {find_column(name, names, job.name): kind for name, kind in job.options.kinds.items()}
    return {**cells.kinds, **given}


def _kept_as_text(column: pl.Series) -> pl.Series:
    return column.cast(pl.Categorical) if column.dtype == pl.String else column


def _row_index(cells: Cells, features: pl.DataFrame) -> set[str]:
    """Saved row labels: those that the format declares, or a first column that has no name."""
    index, names = set(cells.index), cells.frame.columns
    if cells.header and names[0] == numbered(0) and names[1:2] != [numbered(1)]:
        first = features.get_column(names[0], default=pl.Series(dtype=pl.Float64))
        if not first.dtype.is_float() and 2 * first.n_unique() > len(first):
            index.add(names[0])
    return index


def _read(source: Source, target: str | int | None, job: Job) -> tuple[Cells, str | None]:
    cells = read_whole(source, job)
    names = cells.frame.columns
    if not cells.header and job.options.header is None:
        job.note(
            "no_header",
            None,
            f"The first row looks like data, so the columns are named {names[0]} to {names[-1]}. "
            "If it holds the names, pass --header.",
        )
    if target is None:
        return cells, cells.target
    return cells, find_column(target, names, job.name)


def _refuse_unfit_target(labels: pl.Series, job: Job) -> None:
    name, distinct = labels.name, labels.unique(maintain_order=True)
    if not len(labels):
        raise ValueError(f"Column {name!r} of {job.name} holds no labels. Choose another target.")
    numbers = pl.Series(dtype=pl.Float64)
    if labels.dtype.is_numeric():
        numbers = distinct.cast(pl.Float64)
    elif labels.dtype == pl.String:
        numbers = max((as_numbers(distinct, mark) for mark in ".,"), key=pl.Series.count)
    is_numeric = numbers.count() >= 0.9 * len(distinct)
    seldom_repeats = len(distinct) > len(labels) / 2
    many = len(distinct) > FEW_CLASSES
    examples = listed(distinct[:3])
    found = f"{len(distinct):,} different values in {len(labels):,} rows, such as {examples}"
    if is_numeric and (
        (many or seldom_repeats) if (numbers % 1 != 0).any() else (many and seldom_repeats)
    ):
        raise ValueError(
            f"Column {name!r} is continuous, not a set of classes: it has {found}. Group them into "
            "classes, choose another target, or use a regression tool."
        )
    if len(distinct) > most_classes(len(labels)):
        raise ValueError(
            f"Column {name!r} has {found}. Classes must recur, and the limit is {CLASS_LIMIT:,} "
            "classes. Group them into fewer, or choose another target."
        )
