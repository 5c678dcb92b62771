"""A whole file as typed features and labels."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from foldwise.data.class_limits import CLASS_LIMIT, FEW_CLASSES, most_classes
from foldwise.data.files.cells import Cells, Job, spelt_out, with_one_form, without_marks
from foldwise.data.files.kinds import NA_LABELS, Typer
from foldwise.data.files.names import find_column
from foldwise.data.files.numbers import as_numbers
from foldwise.data.files.options import Notation, Reading, ReadOptions, Source
from foldwise.data.files.sources import new_job, read_whole
from foldwise.runtime.messages import DataWarning, Finding, listed


@dataclass(frozen=True, eq=False)
class Dataset:
    """The labelled rows of a file. `n_rows` counts the unlabelled ones too."""

    features: pl.DataFrame
    labels: np.ndarray
    target: str | None
    findings: list[Finding]
    reading: Reading
    n_rows: int
    lines: np.ndarray
    name: str
    read_as: str

    def column(self, name_or_position: str | int) -> str:
        """The feature that a user means by a name, or by its position in the file."""
        found = find_column(name_or_position, self.reading.columns, self.name)
        if found == self.target:
            raise ValueError(f"Column {found!r} is the target. Name one of the other columns.")
        return found


def read_table(path: Source, *, target: str | int | None = None, **options: Any) -> pl.DataFrame:
    """Read delimited text, Parquet, xlsx, ARFF or LIBSVM into a typed Polars frame.

    Whatever is skipped or read as missing is named, with its line, in a `DataWarning`.

    Parameters
    ----------
    path : str or path-like
        A file, which may be gzipped; "-" for standard input; or "example:iris" (also wine,
        breast-cancer and digits).
    target : str or int, optional
        The label column, by name or by position from 1. It stays as spelt, and is null where a
        row has no label.
    format : {"csv", "parquet", "xlsx", "arff", "libsvm"}, optional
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

    Examples
    --------
    >>> read_table("example:iris").shape
    (150, 5)
    """
    job = new_job(path, ReadOptions(**options), [target])
    cells, name = _read(path, target, job)
    frame, _ = typed_features(cells, name, job)
    if name is not None:
        frame.insert_column(cells.frame.columns.index(name), labels_of(cells, name, job))
    for finding in job.findings:
        warnings.warn(finding.message, DataWarning, stacklevel=2)
    return frame


def read_dataset(
    source: Source,
    target: str | int | None,
    options: ReadOptions | None = None,
    *,
    need_target: bool = True,
) -> Dataset:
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
    features, notations = typed_features(cells, name, job)
    missing = tuple(options.missing)
    return Dataset(
        features=features,
        labels=labels.to_numpy(),
        target=name,
        findings=job.findings,
        reading=Reading(tuple(columns), name, cells.header, missing, options.keep_na, notations),
        n_rows=n_rows,
        lines=cells.lines.to_numpy(),
        name=job.name,
        read_as=job.read_as,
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
    cells: Cells, target: str | None, job: Job
) -> tuple[pl.DataFrame, tuple[Notation, ...]]:
    names = cells.frame.columns
    given = {find_column(name, names, job.name): kind for name, kind in job.options.kinds.items()}
    kinds = {**cells.kinds, **given}
    typer = Typer(cells, job, {})
    columns = {name: typer.typed(name, kinds.get(name)) for name in names if name != target}
    telling = (
        n for n in typer.notations.values() if n.decimal or n.unit or n.date_format or n.strays
    )
    return pl.DataFrame(columns), tuple(telling)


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
        numbers = max((as_numbers(distinct, mark, None) for mark in ".,"), key=pl.Series.count)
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
