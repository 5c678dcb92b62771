"""Tallying a file that holds true labels beside predictions made elsewhere."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from foldwise.classifiers.form import two_sided
from foldwise.data.labels import default_positive
from foldwise.data.spelling import matching
from foldwise.evaluation.metrics.contingency import Contingency
from foldwise.evaluation.metrics.responses import are_probabilities, top_class
from foldwise.evaluation.metrics.score_totals import ScoreTotals
from foldwise.io.batch import RawBatch
from foldwise.io.context import ReadContext
from foldwise.io.names import find_column
from foldwise.io.options import ReadOptions, Source
from foldwise.io.sources import file_context, read_batches
from foldwise.monitoring.tally import LabelCodes, Tally
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import Finding, Message, Setting, listed, suggestion
from foldwise.schema.cells import RawColumn
from foldwise.schema.numbers import figures
from foldwise.schema.targets import labels_of

_PREDICTED, _PROBABILITY_OF = "prediction", "p_"
_NAME_PREDICTED = Message("Name the predicted labels with ", Setting("predicted"))
_THE_OTHER = ""
"""Stands for the class that one column of numbers is not about. No label is empty."""


@dataclass(frozen=True)
class Wanted:
    """The columns that the user named. `probability` and `score` are about the `positive` class."""

    target: str
    predicted: str | None = None
    probability: str | None = None
    score: str | None = None
    positive: str | None = None


@dataclass(frozen=True)
class _PredictionColumns:
    """The columns of a prediction file that are read.

    `numbers` has a column for each of `classes`, or one for the second of two.
    """

    target: str
    predicted: str | None
    numbers: list[str]
    classes: list[str]
    are_scores: bool


def tallied(
    source: Source, options: ReadOptions, wanted: Wanted
) -> tuple[Contingency, ScoreTotals | None, str | None, list[Finding]]:
    """Also return the positive class, and what reading noticed."""
    columns = [wanted.target, wanted.predicted or _PREDICTED, wanted.probability, wanted.score]
    context = file_context(source, options, columns)
    batches = read_batches(source, context)
    first = next(batches)
    layout = _layout_of(first, wanted, context)
    labels, tally = LabelCodes(layout.classes), Tally(layout.classes, not layout.are_scores)
    for cells in chain([first], batches):
        _add(cells, layout, context, labels, tally)
    tally.require_labels()
    names, positive = labels.names, wanted.positive
    if len(layout.numbers) == 1:
        names[0] = _name_of_the_other(tally.contingency(names, 0), layout)
        positive = positive or names[1]
        if tally.scores is not None:
            tally.scores.classes[0] = names[0]
        if layout.predicted is not None:  # No row has its code, so it adds no class.
            names[0] = names[1]
    matrix = tally.contingency(names, 0)
    _note_mismatch(matrix, layout, context)
    return matrix, tally.scores, positive, context.findings


def _layout_of(cells: RawBatch, wanted: Wanted, context: ReadContext) -> _PredictionColumns:
    names = cells.frame.columns
    target = find_column(wanted.target, names, context.name)
    predicted = matching(_PREDICTED, [name for name in names if name != target])
    if wanted.predicted is not None:
        predicted = find_column(wanted.predicted, names, context.name)
    if predicted == target:
        both = Setting("target"), " and ", Setting("predicted")
        raise ValueError(Message(*both, f" both name {target!r}. Name two columns."))
    if wanted.probability and wanted.score:
        raise ValueError(
            Message("Give ", Setting("probability"), " or ", Setting("score"), ", not both.")
        )
    columns = [_labels(cells, name, context) for name in (target, predicted) if name]
    met = set(pl.concat(columns).drop_nulls().unique())
    if one := wanted.probability or wanted.score:
        column = find_column(one, names, context.name)
        classes = [_THE_OTHER, _positive_for(column, wanted.positive, met)]
        return _PredictionColumns(
            target, predicted, [column], classes, are_scores=bool(wanted.score)
        )
    after = names[names.index(predicted) + 1 :] if predicted else names
    for candidates in (after, names):  # Columns kept from the input may start with p_ too.
        numbers = sorted(n for n in candidates if n.startswith(_PROBABILITY_OF) and n != target)
        classes = [name.removeprefix(_PROBABILITY_OF) for name in numbers]
        if met & set(classes):
            classes = [_THE_OTHER, *classes] if len(classes) == 1 else classes
            return _PredictionColumns(target, predicted, numbers, classes, are_scores=False)
    if predicted is None:
        raise ValueError(
            Message(
                f"{context.name} has no column {_PREDICTED!r}. ",
                _NAME_PREDICTED,
                f", or give a model before the file. Its columns are {listed(names, 20)}.",
            )
        )
    return _PredictionColumns(target, predicted, [], [], are_scores=False)


def _labels(cells: RawBatch, name: str, context: ReadContext, *, noting: bool = False) -> pl.Series:
    """Labels as text, with null for none. A whole float, as pandas makes, is an integer."""
    labels = labels_of(cells, name, context if noting else context.silent())
    text = labels.cast(pl.String)
    return text.str.strip_suffix(".0") if labels.dtype.is_float() else text


def _positive_for(column: str, positive: str | None, met: set[str]) -> str:
    if positive is not None:
        return positive
    if column.startswith(_PROBABILITY_OF) and column.removeprefix(_PROBABILITY_OF) in met:
        return column.removeprefix(_PROBABILITY_OF)
    if len(met) != 2:
        found = f"The first rows hold {listed(sorted(met)) or 'no label'}."
        asked = f" which class column {column!r} is about. "
        raise ValueError(Message("Say with ", Setting("positive"), asked, found))
    return sorted(met)[default_positive(np.array(sorted(met)))]


def _add(
    cells: RawBatch,
    layout: _PredictionColumns,
    context: ReadContext,
    labels: LabelCodes,
    tally: Tally,
) -> None:
    truth = _labels(cells, layout.target, context, noting=True)
    cells, truth = cells.filter(truth.is_not_null()), truth.drop_nulls()
    if not len(cells):
        return
    predicted = None
    if layout.predicted is not None:
        predicted = _labels(cells, layout.predicted, context)
        if predicted.has_nulls():  # Leaving out the rows a model gave up on would flatter it.
            raise ValueError(
                Message(
                    f"Column {layout.predicted!r} has no prediction in "
                    f"{context.place(cells.lines.filter(predicted.is_null())[0])}. Fill it in or "
                    "remove the row; if NA or ? is a class, use ",
                    Setting("keep_na", (True,)),
                    ".",
                )
            )
    true_codes = labels.codes(truth)
    if layout.numbers:
        numbers, is_one_sided = _numbers(cells, layout, context), len(layout.numbers) == 1
        tally.add_scores(np.where(true_codes == 1, 1, 0) if is_one_sided else true_codes, numbers)
        message = (
            f"The true class has no column of probabilities in <lines>, only "
            f"{listed(layout.classes)} do. Such rows take no part in the measures of probabilities."
        )
        if not is_one_sided:
            others = cells.lines.filter(true_codes >= len(layout.classes))
            context.note_lines("unknown_label", layout.target, message, others)
    called = top_class(numbers) if predicted is None else labels.codes(predicted)
    tally.add_decisions(true_codes, called)


def _numbers(cells: RawBatch, layout: _PredictionColumns, context: ReadContext) -> Floats:
    numbers = np.column_stack([_column(cells, name, context) for name in layout.numbers])
    if layout.are_scores:
        return two_sided(numbers[:, 0])
    if len(layout.numbers) == 1:
        numbers = np.hstack([1 - numbers, numbers])
    proper = are_probabilities(numbers)
    if not proper.all():
        row = int(proper.argmin())
        raise ValueError(
            Message(
                f"In {context.place(cells.lines[row])}, {listed(layout.numbers)} hold "
                f"{listed(numbers[row, -len(layout.numbers) :])}. Probabilities lie from 0 to 1, "
                "and those of all classes sum to 1. For other numbers, use ",
                Setting("score"),
                ".",
            )
        )
    return numbers


def _column(cells: RawBatch, name: str, context: ReadContext) -> Floats:
    column = cells.frame[name]
    if not column.dtype.is_numeric():
        column = column.cast(pl.String, strict=False).str.replace(",", ".", literal=True)
    values = column.cast(pl.Float64, strict=False).to_numpy()
    if np.isnan(values).any():  # Some may be written as people do.
        raw = RawColumn(name, column, context)
        found = figures(raw.cells)
        found.discard([at for positions in found.units.values() for at in positions])
        values = raw.spread(found.by_point)
    for row in np.flatnonzero(~np.isfinite(values))[:1].tolist():
        raise ValueError(
            f"Column {name!r} holds {listed([cells.frame[name][row]])} in {context.unit} "
            f"{cells.lines[row]}, where a finite number is needed. Correct it, or remove the row."
        )
    return values


def _name_of_the_other(matrix: Contingency, layout: _PredictionColumns) -> str:
    """It can be told only now that every label has been met."""
    positive, true_labels = layout.classes[1], set(matrix.classes[matrix.counts.any(axis=1)])
    if len(true_labels) > 1 and positive not in true_labels:
        raise ValueError(f"No row is of class {positive!r}. {suggestion(positive, true_labels)}")
    others = sorted({*matrix.classes} - {_THE_OTHER, positive})
    if layout.predicted is None and len(others) > 1:
        found = f"Column {layout.numbers[0]!r} cannot choose among {listed(others)}. "
        raise ValueError(Message(found, _NAME_PREDICTED, "."))
    return others[0] if len(others) == 1 else f"not {positive}"


def _note_mismatch(matrix: Contingency, layout: _PredictionColumns, context: ReadContext) -> None:
    is_true, is_called = matrix.counts.any(axis=1), matrix.counts.any(axis=0)
    if not (is_true & is_called).any():
        context.note(
            "unknown_label",
            layout.predicted,
            f"The true labels are {listed(matrix.classes[is_true])} and the predicted ones "
            f"{listed(matrix.classes[is_called])}. Labels are compared as spelt, so none match.",
        )
