"""Batches of new rows with their labels and groups, typed for one model or two."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import polars as pl

from foldwise.data.labels import label_values, matching_codes
from foldwise.data.pairing import index_mismatches
from foldwise.data.spelling import matching
from foldwise.io.context import ReadContext
from foldwise.io.names import find_column
from foldwise.io.options import ReadOptions, Source
from foldwise.io.sources import read_whole
from foldwise.model.batch import Batch, FileRows
from foldwise.model.predictor import Predictor
from foldwise.runtime.messages import Finding, Message, Setting, counted
from foldwise.runtime.urls import is_url
from foldwise.schema.bands import split_edges
from foldwise.schema.dataset import typed_features
from foldwise.schema.grouping import distinct_cells, grouping_columns
from foldwise.schema.series import as_series
from foldwise.validation.file_groups import FileGrouping

_SPELT_ROLES = ("groups", "folds")


def file_batches(
    predictor: Predictor,
    old: Predictor | None,
    source: Source,
    options: ReadOptions,
    target: str | None,
    by: Sequence[str],
) -> tuple[Iterator[Batch], ReadContext]:
    """Without a `target`, the model's own is taken if the file has it."""

    can_read_again = is_url(source) or Path(source).is_file()

    def rows_for(model: Predictor) -> FileRows:
        # A model of unnamed columns takes all that are not beside it.
        names = [] if model.schema.named else [split_edges(wanted, ())[0] for wanted in by]
        beside = [*names, target] if target else names
        return FileRows(model, source, options, beside, only_those=not (by or old))

    def batches() -> Iterator[Batch]:
        groupings: list[FileGrouping] = []
        for raw, beside in rows:
            own = predictor.origin.target and matching(predictor.origin.target, raw.frame.columns)
            column = beside[-1] if target else own
            batch = rows.batch(raw, rows.labels(raw, column) if column else None)
            for wanted in by[len(groupings) :]:
                # Bands come from all batches, as a file may be sorted; but a pipe is read once.
                survey = (each for each, _ in rows_for(predictor)) if can_read_again else [raw]
                groupings.append(FileGrouping(wanted, predictor.schema, rows.context, raw, survey))
            if old_rows is not None:
                # Reading settles how the file writes numbers, for both models.
                mine = old_rows.context
                old_rows.context = replace(
                    rows.context.silent(), options=mine.options, settled=mine.settled
                )
                with _blaming_the_old_model():
                    batch = replace(batch, old_table=old_rows.table(old_rows.named(raw)))
            yield replace(batch, beside={each.name: each.groups(raw) for each in groupings})

    rows, old_rows = rows_for(predictor), rows_for(old) if old else None
    return batches(), rows.context


def whole_file(
    predictor: Predictor,
    source: Source,
    options: ReadOptions,
    target: str | None,
    roles: Mapping[str, str],
    are_needed: bool = True,
) -> tuple[Batch, dict[str, pl.Series], ReadContext]:
    """A file's labelled rows as one batch, and its column for each of `roles`, such as "time".

    Unless they `are_needed`, those columns may be absent.
    """
    target = target or predictor.origin.target
    if target is None:
        raise ValueError(Message("Name the column of labels with ", Setting("target"), "."))
    rows = FileRows(predictor, source, options, [target, *roles.values()])
    raw, context = rows.named(read_whole(source, rows.context)), rows.context
    names = raw.frame.columns
    labels = rows.labels(raw, find_column(target, names, context.name))
    raw, labels = raw.filter(labels.is_not_null()), labels.drop_nulls()
    if not len(raw):
        raise ValueError(f"No row of {context.name} has a label in {target!r}. Fill them in.")
    columns = {
        role: find_column(name, names, context.name)
        for role, name in roles.items()
        if are_needed or matching(name, names)
    }
    others, spelt = {*names} - {*columns.values()}, [columns.get(r, "") for r in _SPELT_ROLES]
    typed = typed_features(raw, None, context, others, spelt)
    series = {each.raw.name: as_series(each).alias(each.raw.name) for each in typed}
    beside = {} if raw.weights is None else {"sample_weight": raw.weights}  # As ARFF may have.
    beside |= {role: series[name] for role, name in columns.items()}
    return rows.batch(raw, labels), beside, context


def given_batch(
    predictor: Predictor, old: Predictor | None, X: Any, y: Any, by: Any
) -> tuple[Batch, list[Finding]]:
    """Rows in memory. Without `y`, a frame's column named as the model's target is taken."""
    target = predictor.origin.target
    if y is None and nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if target in frame.columns and target not in predictor.schema.names:
            y = frame[target].to_native()
    findings = [*index_mismatches(X, y=y, by=by)]
    table = predictor.rows(X, findings)
    with _blaming_the_old_model():
        old_table = old.rows(X, []) if old else None
    labels = None if y is None else _given_labels(y, len(table), predictor)
    if labels is not None and labels.has_nulls():
        message = f"y is missing in {counted(labels.null_count(), 'row')}, which no measure counts."
        findings.append(Finding("unlabelled", target, message))
    lines = pl.int_range(len(table), eager=True).alias("row")
    return Batch(table, lines, labels, grouping_columns(by, X, len(table)), old_table), findings


def _given_labels(y: Any, n_rows: int, predictor: Predictor) -> pl.Series:
    values, classes = label_values(y), predictor.classes
    if len(values) != n_rows:
        raise ValueError(
            f"X has {counted(n_rows, 'row')} and y has {counted(len(values), 'label')}. Give "
            "one label for each row, with None where it is unknown."
        )
    distinct, positions = distinct_cells(values)
    names = [
        None if label is None else str(classes[code] if code >= 0 else label)
        for label, code in zip(distinct, matching_codes(distinct, classes), strict=True)
    ]
    return pl.Series(predictor.origin.target or "", names, pl.String).gather(positions)


@contextmanager
def _blaming_the_old_model() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"The old model cannot read these rows. {error}") from error
