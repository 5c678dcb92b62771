"""Members, calibration and decision rule: all that turns raw rows into answers."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from foldwise.classifiers.base import Classifier
from foldwise.data.drift import Profile
from foldwise.data.files import Reading
from foldwise.data.ingest import as_table
from foldwise.data.table import Schema, Table
from foldwise.model.background import check_background
from foldwise.model.calibration import Calibration, score_gaps
from foldwise.model.decision import Decision
from foldwise.runtime.arrays import Floats, Ints, softmax
from foldwise.runtime.stored import all_within, require, stored


@stored("Member")
class Member:
    """One fitted method. With no `calibration`, its scores are taken as they are."""

    method: str
    estimator: Classifier
    calibration: Calibration | None = None
    weight: float = 1.0

    def logits(self, table: Table) -> Floats:
        scores, output = self.estimator._scores(table), self.estimator._output
        if self.calibration is not None:
            return self.calibration.logits(score_gaps(scores, output))
        return np.log(np.maximum(scores, 1e-300)) if output == "probability" else scores


@stored("Origin")
class Origin:
    """Where the training rows came from.

    Of their `width` feature columns, the model uses those at `positions`. `background` is
    their `column_quantiles`.
    """

    width: int
    positions: Ints
    target: str | None = None
    reading: Reading | None = None
    profile: Profile | None = None
    background: Floats | None = None


@stored("Predictor")
class Predictor:
    """Probabilities are the softmax of the members' weighted logits; `decision` picks a class."""

    schema: Schema
    members: tuple[Member, ...]
    decision: Decision
    origin: Origin

    @classmethod
    def around(cls, estimator: Classifier[Any]) -> "Predictor":
        """A bare estimator, as the command line, explanations and ONNX see it."""
        schema = estimator._fitted.schema
        member = Member(type(estimator).__name__, estimator)
        origin = Origin(len(schema), np.arange(len(schema)))
        return cls(schema, (member,), Decision(len(estimator.classes_) - 1), origin)

    @property
    def classes(self) -> np.ndarray:
        return self.members[0].estimator.classes_

    def rows(self, X: Any) -> Table:
        """Type the used columns of `X`. They keep their own levels, unseen ones included."""
        by_name = self.schema.named and nw.dependencies.is_into_dataframe(X)
        if not by_name and len(self.schema) < self.origin.width and not isinstance(X, Table):
            cells = X.tocsr() if hasattr(X, "tocsr") else X
            cells = cells if hasattr(cells, "dtype") else np.array(cells, dtype=object)
            if cells.ndim == 2 and cells.shape[1] == self.origin.width:
                X = cells[:, self.origin.positions]
        return as_table(X, self.schema)

    def apply(self, table: Table) -> tuple[Ints, Floats]:
        """Return class codes and probabilities for a table from `rows`."""
        table = table.recoded(self.schema)
        logits = [member.weight * member.logits(table) for member in self.members]
        probabilities = softmax(sum(logits[1:], logits[0]))
        return self.decision.codes(probabilities), probabilities

    def check(self) -> None:
        require(self.members, "it has no members")
        for member in self.members:
            schema = member.estimator._fitted.schema
            require(
                np.array_equal(member.estimator.classes_, self.classes)
                and schema.names == self.schema.names
                and np.array_equal(schema.categorical, self.schema.categorical)
                and 0 <= member.weight < 1e30,
                "its members disagree",
            )
            if member.calibration is not None:
                member.calibration.check(len(self.classes))
        self.decision.check(len(self.classes))
        positions = self.origin.positions
        require(
            positions.shape == (len(self.schema),) and all_within(positions, 0, self.origin.width),
            "its column positions are out of range",
        )
        if self.origin.profile is not None:
            self.origin.profile.check(self.schema)
        if self.origin.background is not None:
            check_background(self.origin.background, self.schema)
