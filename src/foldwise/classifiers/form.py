"""What every fitted model is: plain arrays that can score rows."""

from typing import Literal, Protocol

import numpy as np

from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints, softmax
from foldwise.runtime.stored import require, stored

Output = Literal["probability", "logit", "margin"]

ABSENT_CLASS_GAP = 50.0


class Form(Protocol):
    """A `@stored` record. Prediction, saving, explaining and ONNX are written once per form.

    With a true `scores_by_block`, a large batch is cut up and shared among threads for it. With
    a true `takes_float32`, the cells of the table may be float32.
    """

    def scores(self, table: Table, n_threads: int) -> Floats:
        """Return finite (rows, classes) scores; the first largest is the predicted class.

        `table` is coded by the training schema. A row's scores do not depend on its batch.
        """
        ...

    def check(self, schema: Schema, n_classes: int) -> None:
        """Raise ValueError unless every shape and index is safe for `scores`."""
        ...


@stored("ClassShares")
class ClassShares:
    """Every row's scores are `shares`, each class's part of the training weight."""

    shares: Floats

    def scores(self, table: Table, n_threads: int) -> Floats:
        return np.tile(self.shares, (len(table), 1))

    def check(self, schema: Schema, n_classes: int) -> None:
        require(
            self.shares.shape == (n_classes,) and ((self.shares >= 0) & (self.shares <= 1)).all(),
            "the class shares are out of range",
        )


def two_sided(margin: Floats) -> Floats:
    """Scores for two classes that differ by `margin`, which favours the second."""
    scores = np.empty((len(margin), 2), np.result_type(margin, 0.5))
    np.multiply(margin, -0.5, out=scores[:, 0])
    np.multiply(margin, 0.5, out=scores[:, 1])
    return scores


def as_scores(outputs: Floats) -> Floats:
    """From an output for each class, or from a single one for two classes."""
    return two_sided(outputs[:, 0]) if outputs.shape[1] == 1 else outputs


def top_class(scores: Floats) -> Ints:
    """The first largest column of each row."""
    if scores.shape[1] == 2:  # Several times quicker than argmax over so short an axis.
        return (scores[:, 1] > scores[:, 0]).astype(np.int64)
    return scores.argmax(axis=1)


def with_absent_classes(scores: Floats, present: Ints, n_classes: int, output: Output) -> Floats:
    """Widen scores to all classes; one that training never saw can never win."""
    if len(present) == n_classes:
        return scores
    widened = np.zeros((len(scores), n_classes))
    if output != "probability":
        lowest = scores.min(axis=1, keepdims=True)
        widened += lowest - ABSENT_CLASS_GAP - 1e-6 * np.abs(lowest)
    widened[:, present] = scores
    return widened


def as_probabilities(scores: Floats, output: Output) -> Floats | None:
    """The method's own probabilities, or None where its scores are only margins."""
    if output == "margin":
        return None
    return scores if output == "probability" else softmax(scores)
