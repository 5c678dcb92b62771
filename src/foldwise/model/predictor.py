"""Members, calibration and decision rule: all that turns raw rows into answers."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from foldwise.classifiers.fitted import FormScorer
from foldwise.data.labels import distinct_labels
from foldwise.data.row_numbers import RowNumbers
from foldwise.data.table import Schema, Table
from foldwise.features.transformer import Transformer
from foldwise.io.options import Reading
from foldwise.model.calibration import Calibration, score_gaps
from foldwise.model.conformal import SetCutoffs
from foldwise.model.decision import Decision
from foldwise.monitoring.promise import Promise
from foldwise.monitoring.summary import ColumnSummary
from foldwise.runtime.arrays import Floats, Ints, softmax
from foldwise.runtime.messages import Finding
from foldwise.runtime.stored import all_within, require, stored
from foldwise.schema.apply import numbered_names
from foldwise.schema.frames import are_records, as_table


@stored("Member")
class Member:
    """One fitted method, with the `transformer` of its derived columns if it has any.

    `estimator` is a `Classifier`, a `StoredClassifier` or a `Guest`. With no `calibration`, its
    scores are taken as they are.
    """

    method: str
    estimator: Any
    calibration: Calibration | None = None
    weight: float = 1.0
    transformer: Transformer | None = None

    def inputs(self, table: Table) -> Table:
        """The columns that the estimator reads, from the user's."""
        return table if self.transformer is None else self.transformer.transform(table)

    @property
    def form(self) -> Any:
        """The fitted estimator as plain arrays. A guest has none."""
        return self.estimator._fitted.form if isinstance(self.estimator, FormScorer) else None

    def logits(self, table: Table) -> Floats:
        scores, output = self.estimator._scores(self.inputs(table)), self.estimator._output
        if self.calibration is not None:
            return self.calibration.logits(score_gaps(scores, output))
        return np.log(np.maximum(scores, 1e-300)) if output == "probability" else scores


def _with_background_in_summary(fields: dict[str, Any]) -> dict[str, Any]:
    if (background := fields.pop("background", None)) is not None:
        fields["profile"] = replace(fields["profile"], quantiles=background)
    return fields


@stored("Origin", wire_names={"summary": "profile"}, migrate=_with_background_in_summary)
class Origin:
    """Where the training rows came from.

    Of their `width` feature columns, the model uses those at `positions`. `order` spells the steps
    of the classes' scale, if they have one.
    """

    width: int
    positions: Ints
    target: str | None = None
    reading: Reading | None = None
    summary: ColumnSummary | None = None
    row_numbers: RowNumbers | None = None
    order: tuple[str, ...] | None = None
    promise: Promise | None = None


def _with_notations_in_schema(fields: dict[str, Any]) -> dict[str, Any]:
    """The first files kept notations in the reading, and took any other mark for thousands."""
    schema, origin = fields["schema"], fields["origin"]
    if origin.reading and origin.reading.notations:
        kept = {n.column: replace(n, grouped=True) for n in origin.reading.notations}
        columns = tuple(replace(c, notation=c.notation or kept.get(c.name)) for c in schema.columns)
        fields["schema"] = replace(schema, columns=columns)
        fields["origin"] = replace(origin, reading=replace(origin.reading, notations=()))
    return fields


@stored("Predictor", migrate=_with_notations_in_schema)
class Predictor:
    """Probabilities are the softmax of the members' weighted logits; `decision` picks a class."""

    schema: Schema
    members: tuple[Member, ...]
    decision: Decision
    origin: Origin
    sets: SetCutoffs | None = None

    @classmethod
    def around(cls, estimator: FormScorer[Any]) -> "Predictor":
        """A bare estimator, as the command line, explanations and ONNX see it."""
        schema = estimator._fitted.schema
        member = Member(type(estimator).__name__, estimator)
        origin = Origin(len(schema), np.arange(len(schema)))
        return cls(schema, (member,), Decision.of(estimator.classes_), origin)

    @property
    def classes(self) -> np.ndarray:
        """The classes that codes and columns refer to: sorted, unless they lie on a scale."""
        return self.members[0].estimator.classes_

    @property
    def column_names(self) -> list[str]:
        """The columns that new rows must have."""
        return self.schema.names

    @cached_property
    def sorted_codes(self) -> Ints:
        """The codes in the sorted order of their classes, which Python's callers are shown."""
        if self.origin.order is None:
            return np.arange(len(self.classes))
        return np.argsort(distinct_labels(self.classes)[1])

    def rows(self, X: Any, findings: list[Finding] | None = None) -> Table:
        """Type the used columns of an array, a frame, a dict for one row, or a list of dicts.

        They keep their unseen levels. What is noticed joins `findings`, or else is warned of.
        """
        by_name = are_records(X) or (
            nw.dependencies.is_into_dataframe(X)
            and (self.schema.named or numbered_names([*map(str, X.columns)], self.schema))
        )
        if not by_name and len(self.schema) < self.origin.width and not isinstance(X, Table):
            cells = X.tocsr() if hasattr(X, "tocsr") else X
            cells = cells if hasattr(cells, "dtype") else np.array(cells, dtype=object)
            if cells.ndim == 2 and cells.shape[1] == self.origin.width:
                X = cells[:, self.origin.positions]
        missing = self.origin.reading.missing if self.origin.reading else ()
        return as_table(X, self.schema, missing=missing, findings=findings)

    def places_in(self, schema: Schema) -> list[int]:
        """Where the model's columns stand in its study's table, which may have more."""
        place_of = {name: place for place, name in enumerate(schema.names)}
        return [place_of[name] for name in self.schema.names]

    def own_columns(self, table: Table) -> Table:
        is_wider = len(table.schema) > len(self.schema)
        return table.select(self.places_in(table.schema)) if is_wider else table

    def apply(self, table: Table) -> tuple[Ints, Floats]:
        """Return class codes and probabilities for a table from `rows`, or for its study's."""
        table = self.own_columns(table).recoded(self.schema)
        logits = [member.weight * member.logits(table) for member in self.members]
        probabilities = softmax(sum(logits[1:], logits[0]))
        return self.decision.codes(probabilities), probabilities

    def with_decision(self, threshold: float | None, costs: Any, positive: Any) -> "Predictor":
        """The same members under another rule, as for `Model.with_decision`."""
        if threshold is not None and costs is not None:
            raise ValueError("A threshold and costs are two rules for one decision. Give one.")
        classes, earlier = self.classes, self.decision
        needs_naming = threshold is not None and len(classes) > 2 and earlier.threshold is None
        if positive is None and not needs_naming:
            decision = Decision.of(classes, classes[earlier.positive], threshold, costs)
            decision = replace(decision, is_positive_guessed=earlier.is_positive_guessed)
        else:
            decision = Decision.of(classes, positive, threshold, costs)
        if threshold is not None:
            decision.require_known_positive(classes, "A threshold")
        return replace(self, decision=decision)

    @property
    def named_positive(self) -> int | None:
        """The class that measures and ranked lists are of. Of more than two, only one named."""
        decision, promise = self.decision, self.origin.promise
        if len(self.classes) == 2 or decision.threshold is not None:
            return decision.positive
        return promise.decision.positive if promise and promise.names_positive else None

    def check(self) -> None:
        require(self.members, "it has no members")
        for member in self.members:
            require(isinstance(member.estimator, FormScorer), "a member is no classifier")
            schema = member.estimator._fitted.schema
            if member.transformer is not None:
                member.transformer.check(schema, len(self.classes))
                schema = member.transformer.schema
            require(
                np.array_equal(member.estimator.classes_, self.classes)
                and schema.names == self.schema.names
                and np.array_equal(schema.categorical, self.schema.categorical)
                and np.array_equal(schema.is_text, self.schema.is_text)
                and 0 <= member.weight < 1e30,
                "its members disagree",
            )
            if member.calibration is not None:
                member.calibration.check(len(self.classes))
        self.decision.check(len(self.classes))
        if self.sets is not None:
            self.sets.check()
        positions = self.origin.positions
        require(
            positions.shape == (len(self.schema),) and all_within(positions, 0, self.origin.width),
            "its column positions are out of range",
        )
        if self.origin.row_numbers is not None:
            self.origin.row_numbers.check()
        if self.origin.promise is not None:
            self.origin.promise.check(len(self.classes))
        if self.origin.summary is not None:
            self.origin.summary.check(self.schema)
