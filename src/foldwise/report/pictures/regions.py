"""Which class a model answers at each point of a plane."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import clone

from foldwise.data.labels import as_labels
from foldwise.data.table import Schema
from foldwise.model.decision import Decision
from foldwise.model.model import predictor_of
from foldwise.model.predictor import Predictor
from foldwise.report.association import columns_by_association
from foldwise.report.pictures import style
from foldwise.report.pictures.plane import Plane, column_pair
from foldwise.report.pictures.sources import outcome_if_study
from foldwise.runtime.arrays import Floats
from foldwise.schema.frames import as_table
from foldwise.study.results.outcome import Outcome

FINE_GRID = 160


def decision_regions(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    columns: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the class that a model answers across two columns, with up to 400 rows as dots.

    Parameters
    ----------
    model : Study, Model or fitted Foldwise estimator
    X, y : rows and labels
        Not needed with a study, which knows its own.
    columns : two names or positions, optional
        By default, the two that differ most between the classes. Any others are held at their
        median or commonest value.
    ax : Axes, optional
    """
    outcome = outcome_if_study(model)
    predictor = outcome.predictor if outcome else predictor_of(model)
    if X is None and isinstance(outcome, Outcome):
        table, labels = predictor.own_columns(outcome.problem.table), outcome.problem.labels
    elif X is None:
        raise ValueError("A model does not keep its rows. Pass X and y to draw it on.")
    else:
        table = predictor.rows(X)
        labels = as_labels(y, len(table))
    require_plane(table.schema)
    if columns is None:
        ranked = columns_by_association(table, labels)
        columns = sorted(ranked[~table.schema.is_text[ranked]][:2].tolist())
    plane = Plane(table, labels, column_pair(columns, table.schema), spreads_counts=True)
    return draw_regions(predictor, plane, FINE_GRID, ax)


def decision_boundaries(
    estimators: Mapping[str, Any] | Sequence[Any], X: Any, y: Any, *, ax: Any = None
) -> Figure:
    """Fit a copy of each Foldwise estimator on two columns, and draw their regions side by side.

    `estimators` is a list, or a mapping from each panel's title. `ax` holds axes for each.
    """
    table = as_table(X)
    if len(table.schema) != 2 or not estimators:
        raise ValueError(
            f"This picture needs two columns and an estimator or more, not {len(table.schema)} and "
            f"{len(estimators)}. For a wider model, use decision_regions."
        )
    plane = Plane(table, as_labels(y, len(table)), (0, 1))
    if isinstance(estimators, Mapping):
        titled = list(estimators.items())
    else:
        titled = [(type(each).__name__, each) for each in estimators]
    predictors = [(title, predictor_of(clone(each).fit(X, y))) for title, each in titled]
    axes = style.panels(ax, len(predictors))
    for panel, (title, predictor) in zip(axes, predictors, strict=True):
        draw_regions(predictor, plane, FINE_GRID, panel, title=title, key=panel is axes[0])
    return style.figure_of(axes)


def require_plane(schema: Schema) -> None:
    if np.count_nonzero(~schema.is_text) < 2:
        fewer = "has fewer that are not text" if schema.is_text.any() else "uses one"
        raise ValueError(f"A plane needs two columns, and the model {fewer}.")


def draw_regions(
    predictor: Predictor,
    plane: Plane,
    steps: int,
    ax: Axes | None,
    *,
    title: str = "",
    key: bool = True,
    shows_rows: bool = True,
) -> Axes:
    xs, ys, grid = plane.grid(steps)
    scores = _preferences(predictor.decision, predictor.apply(grid)[1])
    ax = plane.frame(ax, title)
    plane.shade(ax, xs, ys, scores, predictor.classes)
    if shows_rows:
        plane.draw_rows(ax, key=key)
    else:
        plane.draw_classes(ax)
    return ax


def _preferences(decision: Decision, probabilities: Floats) -> Floats:
    """Scores that top out at the rule's answer and vary smoothly, so that borders do too."""
    if decision.threshold is not None:
        scores = probabilities.copy()
        best_other = np.delete(probabilities, decision.positive, axis=1).max(axis=1)
        scores[:, decision.positive] += best_other - decision.threshold
        return scores
    return probabilities if decision.costs is None else -(probabilities @ decision.costs)
