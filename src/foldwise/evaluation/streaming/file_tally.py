"""Counting a file's true labels against predictions, one batch of rows at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from foldwise.data.class_limits import CLASS_LIMIT
from foldwise.evaluation.metrics.contingency import Contingency
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.responses import top_class
from foldwise.evaluation.streaming.tally import ScoreTally
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, counted, listed


class LabelCounts:
    """A contingency matrix whose classes, which are text, grow as they are met."""

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self._first = list(classes)
        self.pairs: Counter[tuple[str, str]] = Counter()

    @property
    def labels(self) -> set[str]:
        return {*self._first, *(label for pair in self.pairs for label in pair)}

    def add(self, truth: pl.Series, predicted: pl.Series) -> None:
        counts = pl.DataFrame({"true": truth, "predicted": predicted}).group_by(pl.all()).len()
        self.pairs.update({(true, called): count for true, called, count in counts.iter_rows()})
        if len(self.labels) > CLASS_LIMIT:
            raise ValueError(
                f"The labels take more than {CLASS_LIMIT:,} different values, "
                f"such as {listed(counts.row(0)[:2])}. Name columns that hold classes."
            )

    def matrix(self) -> Contingency:
        if not self.pairs:
            raise ValueError(
                "No row has a true label, so there is nothing to score. Check --target."
            )
        classes = [*self._first, *sorted(self.labels - set(self._first))]
        code_of = {label: code for code, label in enumerate(classes)}
        counts = np.zeros((len(classes), len(classes)), dtype=np.int64)
        for (true, called), count in self.pairs.items():
            counts[code_of[true], code_of[called]] = count
        return Contingency(np.array(classes, dtype=object), counts)


class ModelTally:
    """A model's answers against true labels, some of which may be no class of its own."""

    def __init__(self, classes: np.ndarray) -> None:
        self._names = [str(label) for label in classes]
        self._counts = LabelCounts(self._names)
        self._scores = ScoreTally(np.array(self._names, dtype=object))

    def add(self, truth: pl.Series, codes: Ints, numbers: Floats, *, are_scores: bool) -> None:
        self._counts.add(truth, pl.Series(self._names)[codes])
        add_numbers(self._scores, codes_of(truth, self._names), numbers, are_scores)

    def result(self, target: str) -> tuple[Contingency, ScoreTally, list[Finding]]:
        matrix, n_known = self._counts.matrix(), len(self._names)
        strangers = matrix.classes[n_known:]
        if not len(strangers):
            return matrix, self._scores, []
        n_rows, any_known = int(matrix.counts[n_known:].sum()), bool(self._scores.counts.any())
        return (
            matrix,
            self._scores,
            [unknown_labels(target, strangers, n_rows, self._names, any_known)],
        )


def unknown_labels(
    target: str | None, labels: Iterable[str], n_rows: int, classes: Sequence[str], any_known: bool
) -> Finding:
    """Warn of labels that are no class of the model, or refuse if no label is one."""
    found = (
        f"{f'Column {target!r}' if target else 'y'} holds {listed(labels)} in "
        f"{counted(n_rows, 'row')}, but the model's classes are {listed(classes)}."
    )
    if not any_known:
        raise ValueError(f"{found} Check --target, and how the labels are spelt.")
    message = "Those rows count as mistakes, and take no part in the measures of probabilities."
    return Finding("unknown_label", target, f"{found} {message}")


def add_numbers(tally: ScoreTally, truth: Ints, numbers: Floats, are_scores: bool) -> None:
    """Add the rows whose true class has a column of `numbers`; the others' `truth` is below 0."""
    columns = (numbers, None) if are_scores else (None, numbers)
    predictions = Predictions(tally.classes, truth, top_class(numbers), *columns)
    tally.add(predictions if truth.min() >= 0 else predictions.take(truth >= 0))


def codes_of(labels: pl.Series, classes: Sequence[str]) -> Ints:
    """Positions in `classes`, or -1."""
    code_of = {label: code for code, label in enumerate(classes)}
    return labels.replace_strict(code_of, default=-1, return_dtype=pl.Int64).to_numpy()
