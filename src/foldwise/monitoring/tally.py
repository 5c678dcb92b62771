"""Running totals of true labels against answers, in bounded memory however many rows pass."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.classifiers.form import top_class
from foldwise.data.class_limits import CLASS_LIMIT
from foldwise.evaluation.metrics.contingency import Contingency
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.ranking import Ranking
from foldwise.evaluation.metrics.score_totals import ScoreTotals
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, Message, Setting, counted, listed

UNLABELLED = -1


class LabelCodes:
    """Numbers labels, which are text: first the `classes`, then others as they are met."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.names, self._n_classes = list(classes), len(classes)
        self.column: str | None = None

    def codes(self, labels: pl.Series) -> Ints:
        """Null is `UNLABELLED`."""
        self.column = labels.name or None
        self.names += sorted({*labels.unique().drop_nulls()} - {*self.names})
        if len(self.names) > self._n_classes + CLASS_LIMIT:
            raise ValueError(
                f"The labels take more than {CLASS_LIMIT:,} different values, such as "
                f"{listed(self.names[-2:])}. Name columns that hold classes."
            )
        codes = labels.cast(pl.Enum(self.names)).to_physical().cast(pl.Int64)
        return codes.fill_null(UNLABELLED).to_numpy()

    def findings(self, tally: "Tally") -> list[Finding]:
        """Warn of labels that are no class of the model, or refuse if no label is one."""
        classes, others = self.names[: self._n_classes], sorted(self.names[self._n_classes :])
        if not others:
            return []
        found = (
            f"{f'Column {self.column!r}' if self.column else 'y'} holds {listed(others)} in "
            f"{counted(tally.n_labelled - tally.class_rows.sum(), 'row')}, but the model's classes "
            f"are {listed(classes)}."
        )
        if not tally.class_rows.any():
            check = " Check ", Setting("target"), ", and how the labels are spelt."
            raise ValueError(Message(found, *check))
        message = "Those rows count as mistakes, and take no part in the measures of probabilities."
        return [Finding("unknown_label", self.column, f"{found} {message}")]


class Tally:
    """All that measures and calibration need to know of some rows, in codes from `LabelCodes`.

    classes : those that have a column of scores.
    ranks_likeliest : whether to keep the ranking by each row's likeliest class too.
    room : the share of the usual memory to take, for one tally among many.
    """

    def __init__(
        self,
        classes: Sequence[str],
        are_probabilities: bool,
        ranks_likeliest: bool = False,
        room: float = 1.0,
    ) -> None:
        self._are_probabilities = are_probabilities
        # By true and predicted code, with the unlabelled rows first.
        self._counts: Ints = np.zeros((len(classes) + 1, len(classes)), np.int64)
        self._scores = ScoreTotals(np.array(classes, dtype=object), room)
        self._likeliest = ScoreTotals(np.array([False, True]), room) if ranks_likeliest else None

    @property
    def called(self) -> Ints:
        return self._counts.sum(axis=0)

    @property
    def n_labelled(self) -> int:
        return int(self._counts[1:].sum())

    @property
    def class_rows(self) -> Ints:
        return self._scores.counts

    @property
    def scores(self) -> ScoreTotals | None:
        return self._scores if self.class_rows.any() else None

    def add(self, truth: Ints, predicted: Ints, numbers: Floats) -> None:
        self.add_decisions(truth, predicted)
        self.add_scores(truth, numbers)

    def add_decisions(self, truth: Ints, predicted: Ints) -> None:
        shape = np.maximum(self._counts.shape, (truth.max() + 2, predicted.max() + 1))
        added = np.bincount((truth + 1) * shape[1] + predicted, minlength=shape.prod())
        earlier, self._counts = self._counts, added.reshape(shape)
        self._counts[: len(earlier), : earlier.shape[1]] += earlier

    def add_scores(self, truth: Ints, numbers: Floats) -> None:
        """Of the rows whose true class has a column of `numbers`."""
        if not (is_known := (truth >= 0) & (truth < numbers.shape[1])).all():
            truth, numbers = truth[is_known], numbers[is_known]
        top = top_class(numbers)
        self._scores.add(self.predictions(truth, top, numbers))
        if self._likeliest is not None:
            chances, came_true = numbers.max(axis=1), (top == truth).astype(np.int64)
            both = np.column_stack([1 - chances, chances])
            self._likeliest.add(Predictions(self._likeliest.classes, came_true, top, None, both))

    def predictions(self, truth: Ints, predicted: Ints, numbers: Floats) -> Predictions:
        columns = (None, numbers) if self._are_probabilities else (numbers, None)
        return Predictions(self._scores.classes, truth, predicted, *columns)

    def contingency(self, names: Sequence[str], n_first: int) -> Contingency:
        """Of the labelled rows, given each code's name. Codes of one name are one class.

        The first `n_first` names keep their order, and the rest that occur are sorted.
        """
        counts = self._counts[1:]
        names = names[: max(counts.shape)]
        classes = [*names[:n_first], *sorted({*names[n_first:]})]
        code_of = {name: code for code, name in enumerate(classes)}
        codes = np.array([code_of[name] for name in names], dtype=np.int64)
        matrix = np.zeros((len(classes), len(classes)), dtype=np.int64)
        np.add.at(matrix, np.ix_(codes[: len(counts)], codes[: counts.shape[1]]), counts)
        return Contingency(np.array(classes, dtype=object), matrix)

    def ranking(self, positive: int | None) -> Ranking | None:
        """By the probability of the `positive` class, or else of each row's likeliest."""
        if not (self._are_probabilities and self.class_rows.any()):
            return None
        if positive is not None:
            return self._scores.probability_ranking(positive)
        return self._likeliest.probability_ranking(1) if self._likeliest else None

    def require_labels(self) -> None:
        if not self.n_labelled:
            found = "No row has a true label, so there is nothing to score. Check "
            raise ValueError(Message(found, Setting("target"), "."))
