"""Tallying a file that holds true labels beside predictions made elsewhere."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from foldwise.classifiers.form import two_sided
from foldwise.data.files.cells import Cells, Job
from foldwise.data.files.dataset import labels_of
from foldwise.data.files.names import find_column, matching
from foldwise.data.files.numbers import as_numbers
from foldwise.data.files.options import ReadOptions, Source
from foldwise.data.files.sources import new_job, read_batches
from foldwise.data.labels import default_positive
from foldwise.evaluation.metrics.contingency import Contingency
from foldwise.evaluation.metrics.responses import are_probabilities, top_class
from foldwise.evaluation.streaming.file_tally import LabelCounts, add_numbers, codes_of
from foldwise.evaluation.streaming.tally import ScoreTally
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import Finding, listed, suggestion

_PREDICTED, _PROBABILITY_OF = "prediction", "p_"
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
) -> tuple[Contingency, ScoreTally | None, str | None, list[Finding]]:
    """Also return the positive class, and what reading noticed."""
    names = [wanted.target, wanted.predicted or _PREDICTED, wanted.probability, wanted.score]
    job = new_job(source, options, names)
    batches = read_batches(source, job)
    first = next(batches)
    layout = _layout_of(first, wanted, job)
    counts = LabelCounts()
    scores = ScoreTally(np.array(layout.classes, dtype=object)) if layout.numbers else None
    for cells in chain([first], batches):
        _add(cells, layout, job, counts, scores)
    is_one_sided = len(layout.numbers) == 1
    if is_one_sided:
        assert scores is not None
        scores.classes[0] = _name_the_other(counts, layout)
    if counts.pairs:  # A class with a column of its own belongs in the matrix, met or not.
        counts.pairs.update({(label, label): 0 for label in layout.classes if label})
    matrix = counts.matrix()
    _note_mismatch(matrix, layout, job)
    positive = wanted.positive or (layout.classes[1] if is_one_sided else None)
    return matrix, scores if scores and scores.counts.any() else None, positive, job.findings


def _layout_of(cells: Cells, wanted: Wanted, job: Job) -> _PredictionColumns:
    names = cells.frame.columns
    target = find_column(wanted.target, names, job.name)
    predicted = matching(_PREDICTED, [name for name in names if name != target])
    if wanted.predicted is not None:
        predicted = find_column(wanted.predicted, names, job.name)
    if predicted == target:
        raise ValueError(f"--target and --predicted both name {target!r}. Name two columns.")
    if wanted.probability and wanted.score:
        raise ValueError("Give --probability or --score, not both.")
    columns = [_labels(cells, name, job) for name in (target, predicted) if name]
    met = set(pl.concat(columns).drop_nulls().unique())
    if one := wanted.probability or wanted.score:
        column = find_column(one, names, job.name)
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
            f"{job.name} has no column {_PREDICTED!r}. Name the predicted labels with --predicted, "
            f"or give a model before the file. Its columns are {listed(names, 20)}."
        )
    return _PredictionColumns(target, predicted, [], [], are_scores=False)


def _labels(cells: Cells, name: str, job: Job, *, noting: bool = False) -> pl.Series:
    """Labels as text, with null for none. A whole float, as pandas makes, is an integer."""
    labels = labels_of(cells, name, job if noting else Job(job.name, job.options))
    text = labels.cast(pl.String)
    return text.str.strip_suffix(".0") if labels.dtype.is_float() else text


def _positive_for(column: str, positive: str | None, met: set[str]) -> str:
    if positive is not None:
        return positive
    if column.startswith(_PROBABILITY_OF) and column.removeprefix(_PROBABILITY_OF) in met:
        return column.removeprefix(_PROBABILITY_OF)
    if len(met) != 2:
        raise ValueError(
            f"Say with --positive which class column {column!r} is about. The first rows hold "
            f"{listed(sorted(met)) or 'no label'}."
        )
    return sorted(met)[default_positive(np.array(sorted(met)))]


def _add(
    cells: Cells,
    layout: _PredictionColumns,
    job: Job,
    counts: LabelCounts,
    scores: ScoreTally | None,
) -> None:
    truth = _labels(cells, layout.target, job, noting=True)
    cells, truth = cells.filter(truth.is_not_null()), truth.drop_nulls()
    if not len(cells):
        return
    predicted = None
    if layout.predicted is not None:
        predicted = _labels(cells, layout.predicted, job)
        if predicted.has_nulls():  # Leaving out the rows a model gave up on would flatter it.
            raise ValueError(
                f"Column {layout.predicted!r} has no prediction in "
                f"{job.place(cells.lines.filter(predicted.is_null())[0])}. Fill it in or remove "
                "the row; if NA or ? is a class, pass --keep-na."
            )
    if scores is not None:
        numbers = _numbers(cells, layout, job)
        true_codes = codes_of(truth, layout.classes)
        if len(layout.numbers) == 1:
            true_codes = true_codes.clip(0)
        message = (
            f"The true class has no column of probabilities in <lines>, only "
            f"{listed(layout.classes)} do. Such rows take no part in the measures of probabilities."
        )
        job.note_lines("unknown_label", layout.target, message, cells.lines.filter(true_codes < 0))
        add_numbers(scores, true_codes, numbers, layout.are_scores)
        if predicted is None:
            predicted = pl.Series(layout.classes)[top_class(numbers)]
    assert predicted is not None
    counts.add(truth, predicted)


def _numbers(cells: Cells, layout: _PredictionColumns, job: Job) -> Floats:
    numbers = np.column_stack([_column(cells, name, job) for name in layout.numbers])
    if layout.are_scores:
        return two_sided(numbers[:, 0])
    if len(layout.numbers) == 1:
        numbers = np.hstack([1 - numbers, numbers])
    proper = are_probabilities(numbers)
    if not proper.all():
        row = int(proper.argmin())
        raise ValueError(
            f"In {job.place(cells.lines[row])}, {listed(layout.numbers)} hold "
            f"{listed(numbers[row, -len(layout.numbers) :])}. Probabilities lie from 0 to 1, and "
            "those of all classes sum to 1. For other numbers, use --score."
        )
    return numbers


def _column(cells: Cells, name: str, job: Job) -> Floats:
    column = cells.frame[name]
    if column.dtype.is_numeric():
        values = column.cast(pl.Float64)
    else:
        text = column.cast(pl.String, strict=False)
        values = as_numbers(text.str.replace(",", ".", literal=True), ".")
    unusable = ~values.is_finite().fill_null(False)
    if unusable.any():
        raise ValueError(
            f"Column {name!r} holds {job.first(cells, name, unusable)}, where a finite number is "
            "needed. Correct it, or remove the row."
        )
    return values.to_numpy()


def _name_the_other(counts: LabelCounts, layout: _PredictionColumns) -> str:
    """Return the name, now that every label has been met, and put it in the counts."""
    positive = layout.classes[1]
    labels = counts.labels - {_THE_OTHER}
    true_labels = {true for true, _ in counts.pairs}
    if len(true_labels) > 1 and positive not in true_labels:
        raise ValueError(f"No row is of class {positive!r}. {suggestion(positive, true_labels)}")
    others = sorted(labels - {positive})
    if layout.predicted is None and len(others) > 1:
        raise ValueError(
            f"Column {layout.numbers[0]!r} cannot choose among {listed(others)}. Name the "
            "predicted labels with --predicted."
        )
    other = others[0] if len(others) == 1 else f"not {positive}"
    named: Counter[tuple[str, str]] = Counter()
    for (true, called), count in counts.pairs.items():
        named[true, called or other] += count
    counts.pairs = named
    return other


def _note_mismatch(matrix: Contingency, layout: _PredictionColumns, job: Job) -> None:
    is_true, is_called = matrix.counts.any(axis=1), matrix.counts.any(axis=0)
    if not (is_true & is_called).any():
        job.note(
            "unknown_label",
            layout.predicted,
            f"The true labels are {listed(matrix.classes[is_true])} and the predicted ones "
            f"{listed(matrix.classes[is_called])}. Labels are compared as spelt, so none match.",
        )
