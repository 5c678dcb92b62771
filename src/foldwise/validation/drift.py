"""Each column's drift, ranked by its gravity and by how much the model depends on the column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.data.table import Table
from foldwise.explanation.contributions import Explainer
from foldwise.model.guests import GuestPredictor
from foldwise.model.predictor import Predictor
from foldwise.monitoring.changes import Change
from foldwise.runtime.arrays import Floats

PROBE_ROWS = 32
_ROWS_IF_SAMPLED = 8  # Each costs thousands of predictions.
_STEPS_IF_SAMPLED = 4_096  # A ranking needs no more.
_WIDEST_IF_SAMPLED = 1_000


@dataclass(frozen=True, eq=False)
class ColumnDrift:
    """One column's changes, the clearest first, and its share of what moves the model's answers."""

    column: str
    changes: list[Change]
    importance: float | None

    @property
    def alarms(self) -> list[Change]:
        return [change for change in self.changes if change.is_alarm]

    def to_dict(self) -> dict[str, Any]:
        found = {"column": self.column, "drifted": bool(self.alarms), "importance": self.importance}
        return found | changes_as_dict(self.changes)


def changes_as_dict(changes: list[Change]) -> dict[str, Any]:
    return {
        "p_value": min((change.p_value for change in changes), default=1.0),
        "changes": [vars(change) | {"drifted": change.is_alarm} for change in changes],
    }


def ranked_drift(
    predictor: Predictor, changes: dict[str, list[Change]], some: Table
) -> list[ColumnDrift]:
    """Upheavals come first, then the other drifted columns. `some` are new rows."""
    shares = _importances(predictor, some)
    drifts = [
        ColumnDrift(name, changes[name], None if shares is None else float(shares[at]))
        for at, name in enumerate(predictor.schema.names)
    ]
    dates = {column.name for column in predictor.schema.columns if column.kind == "date"}

    def rank(drift: ColumnDrift) -> tuple[float, bool, float]:
        upheaval = max((change.upheaval for change in drift.changes), default=0.0)
        if drift.column in dates:  # Time always leaves the training range.
            upheaval = min(upheaval, 0.1)
        return -round(upheaval, 1), not drift.alarms, -(drift.importance or 0)

    return sorted(drifts, key=rank)


def _importances(predictor: Predictor, some: Table) -> Floats | None:
    """Each column's share of the mean absolute contribution, or None if that would take long."""
    explainer, rows = Explainer(predictor, most_steps=_STEPS_IF_SAMPLED), _probe(predictor, some)
    has_guests = isinstance(predictor, GuestPredictor)
    if explainer.sampled:
        if len(predictor.schema) > _WIDEST_IF_SAMPLED:
            return None
        rows = rows.take(slice(_ROWS_IF_SAMPLED))
    sizes = sum(
        np.abs(explainer.contributions(rows.take(block)).values).sum(axis=(0, 2))
        for block in explainer.blocks(len(rows))
    )
    shares = np.asarray(sizes) / max(np.sum(sizes), 1e-300)
    return shares[predictor.origin.positions] if has_guests else shares  # A guest's are of all.


def _probe(predictor: Predictor, some: Table) -> Table:
    """Rows made of training values: in new rows, a column that has emptied would seem idle.

    A model keeps no texts, so those are new ones.
    """
    if isinstance(predictor, GuestPredictor):
        return predictor.rows(predictor.background, [])
    summary = predictor.origin.summary
    if summary is None or summary.quantiles is None:
        return some
    some, is_text = some.recoded(predictor.schema), predictor.schema.is_text
    cells = np.random.default_rng(0).permuted(summary.quantiles, axis=0)
    cells[:, is_text] = some.values[np.arange(len(cells)) % len(some)][:, is_text]
    return Table(some.schema, np.ascontiguousarray(cells))
