"""A delivered model that holds estimators of other libraries. No model file can hold one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from foldwise.data.ingest import are_records, as_table
from foldwise.data.table import Table
from foldwise.data.user_rows import TableWithSource, as_columns
from foldwise.evaluation.metrics.responses import raw_scores
from foldwise.evaluation.resampling.inputs import indexable_rows
from foldwise.model.calibration import score_gaps
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import Finding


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
    """A predictor with a `GuestMember`. `background` is a few training rows, as they were given."""

    background: Any = None

    @property
    def guests(self) -> list[GuestMember]:
        return [member for member in self.members if isinstance(member, GuestMember)]

    @property
    def classes(self) -> np.ndarray:
        return self.guests[0].classes

    def rows(self, X: Any, findings: list[Finding] | None = None) -> TableWithSource:
        table = super().rows(as_columns(X), findings)
        if are_records(X) and nw.dependencies.is_into_dataframe(self.background):
            # A guest takes the frames that it knows.
            records, frame = [X] if isinstance(X, Mapping) else X, nw.from_native(self.background)
            columns = {name: [row.get(name) for row in records] for name in frame.columns}
            X = nw.from_dict(columns, backend=frame.implementation).to_native()
        return TableWithSource(table.schema, table.cells, indexable_rows(X))

    def every_column(self, source: Any) -> Table:
        """Type all the columns that a guest was trained on, which may be more than `schema`'s."""
        if all(map(nw.dependencies.is_into_dataframe, (source, self.background))):
            source = nw.from_native(source)[nw.from_native(self.background).columns].to_native()
        return as_table(as_columns(source))


def refuse_guests(predictor: Predictor, action: str) -> None:
    if isinstance(predictor, GuestPredictor):
        names = ", ".join(dict.fromkeys(guest.method for guest in predictor.guests))
        raise ValueError(
            f"Cannot {action} this model: it holds {names}, from another library. Use "
            "study.storable_model, the best of Foldwise's own methods, or store this one with "
            "joblib.dump, which writes a pickle."
        )
