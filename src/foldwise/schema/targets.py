"""A file's column of labels."""

from collections.abc import Collection

import numpy as np
import polars as pl

from foldwise.data.class_limits import CLASS_LIMIT, FEW_CLASSES, most_classes
from foldwise.io.batch import RawBatch, spelt_out
from foldwise.io.context import ReadContext
from foldwise.runtime.messages import Message, Setting, listed
from foldwise.schema.cells import NA_LABELS, with_one_form, without_marks
from foldwise.schema.numbers import figures


def labels_of(
    batch: RawBatch, target: str, context: ReadContext, classes: Collection[str] = ()
) -> pl.Series:
    """The labels as spelt, with null, and a finding, where a row has none."""
    labels, options = batch.frame[target], context.options
    if labels.dtype.is_nested() or labels.dtype == pl.Binary:
        raise ValueError(f"Column {target!r} holds {labels.dtype}, not labels. Choose another.")
    if labels.dtype.is_float():
        labels = labels.fill_nan(None)
    elif not (labels.dtype.is_integer() or labels.dtype == pl.Boolean):
        labels = with_one_form(without_marks(spelt_out(labels), [""]))
    labels = without_marks(labels, [mark for mark in options.missing if mark not in classes])
    message = f"Column {target!r} is empty in <lines>. Unlabelled rows take no part."
    context.note_lines("unlabelled", target, message, batch.lines.filter(labels.is_null()))
    marks = [] if options.keep_na else [mark for mark in NA_LABELS if mark not in classes]
    unmarked = without_marks(labels, marks)
    message = Message(
        f"Column {target!r} holds NA or ? in <lines>. Such rows count as unlabelled and take "
        "no part; if that is a class, use ",
        Setting("keep_na", (True,)),
        ".",
    )
    marked = batch.lines.filter(unmarked.is_null() & labels.is_not_null())
    context.note_lines("unlabelled", target, message, marked)
    return unmarked


def refuse_unfit_target(labels: pl.Series, file: str) -> None:
    name, distinct = labels.name, labels.unique(maintain_order=True)
    if not len(labels):
        raise ValueError(f"Column {name!r} of {file} holds no labels. Choose another target.")
    read = figures(distinct.to_list())
    read.discard([at for positions in read.units.values() for at in positions])
    numbers = max((each[~np.isnan(each)] for each in (read.by_point, read.by_comma)), key=len)
    seldom_repeats, many = len(distinct) > len(labels) / 2, len(distinct) > FEW_CLASSES
    examples = listed(distinct[:3])
    found = f"{len(distinct):,} different values in {len(labels):,} rows, such as {examples}"
    has_fractions = (numbers != np.floor(numbers)).any()
    if len(numbers) >= 0.9 * len(distinct) and (
        (many or seldom_repeats) if has_fractions else (many and seldom_repeats)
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
