"""A delivered model that holds estimators of other libraries. No model file can hold one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.data.table import Table
from foldwise.data.user_rows import TableWithSource, as_columns
from foldwise.evaluation.metrics.responses import raw_scores
from foldwise.model.calibration import score_gaps
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import Finding
from foldwise.schema.frames import as_table
from foldwise.schema.guest_rows import like_training


@dataclass(frozen=True, eq=False, kw_only=True)
class GuestMember(Member):
    """A fitted estimator of another library, which scores the rows as the user gave them."""

    classes: np.ndarray

    def logits(self, table: Table) -> Floats:
        if not isinstance(table, TableWithSource):
            raise ValueError(f"{self.method} scores only rows in the form it was trained on.")
        assert self.calibration is not None
        gaps = score_gaps(*raw_scores(self.estimator, table.source, self.classes))
        return self.calibration.logits(gaps)


@dataclass(frozen=True, eq=False)
class GuestPredictor(Predictor):
    """A predictor with a `GuestMember`.

    `background` is a few training rows, as they were given, and `markers` the `missing_markers` of
    them all.
    """

    background: Any = None
    markers: Mapping[Any, Any] | None = None

    @property
    def guests(self) -> list[GuestMember]:
        return [member for member in self.members if isinstance(member, GuestMember)]

    @property
    def classes(self) -> np.ndarray:
        return self.guests[0].classes

    @cached_property
    def column_names(self) -> list[str]:
        """All that a guest was trained on, and so needs. They may be more than `schema`'s."""
        return every_column(self.background).schema.names

    def rows(self, X: Any, findings: list[Finding] | None = None) -> TableWithSource:
        table = super().rows(as_columns(X), findings)
        source = like_training(X, self.background, self.markers or {})
        return TableWithSource(table.schema, table.cells, source)


def every_column(source: Any) -> Table:
    """Type all the columns of rows that are in a guest's form."""
    return as_table(as_columns(source), findings=[])


def refuse_guests(predictor: Predictor, action: str) -> None:
    if isinstance(predictor, GuestPredictor):
        names = ", ".join(dict.fromkeys(guest.method for guest in predictor.guests))
        raise ValueError(
            f"Cannot {action} this model: it holds {names}, from another library. Use "
            "study.storable_model, the best of Foldwise's own methods, or store this one with "
            "joblib.dump, which writes a pickle."
        )
