"""What each column adds to an additive model's score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure

from foldwise.classifiers.additive.estimator import AdditiveClassifier
from foldwise.classifiers.additive.scorecard import range_names
from foldwise.classifiers.additive.shapes import Binning, ShapeFunction
from foldwise.data.labels import class_code
from foldwise.data.table import Column
from foldwise.report.pictures import style
from foldwise.report.pictures.plane import Side
from foldwise.report.pictures.sources import required
from foldwise.runtime.messages import suggestion

_MOST_PANELS = 6
_MOST_LEVELS = 12
_MOST_TICKS = 8
_DIVERGING = LinearSegmentedColormap.from_list("points", [style.ORANGE, "white", style.BLUE])


def shapes(
    model: Any, *, terms: Sequence[str] | None = None, positive: Any = None, ax: Any = None
) -> Figure:
    """Draw an `AdditiveClassifier`'s shape functions, a panel for each column or pair.

    `terms` are among its `term_names_`, and by default the six most important. Of two classes,
    points favour `positive`, by default the second. With more, a column has a line for each class,
    and a pair shows the class that it moves most.
    """
    additive = required(model, AdditiveClassifier)
    fitted, names = additive._fitted, additive.term_names_
    if terms is None:
        ranked = np.argsort(-additive.term_importances_, kind="stable")
        terms = [names[place] for place in ranked[:_MOST_PANELS]]
    terms = [terms] if isinstance(terms, str) else list(terms)
    for term in terms or [""]:
        if term not in names:
            raise ValueError(f"The model has no term {term!r}. {suggestion(term, names)}")
    classes = [str(label) for label in fitted.classes[fitted.present]]
    favoured = 1 if positive is None else class_code(positive, np.array(classes), "positive")
    outputs = [classes[favoured]] if len(classes) == 2 else classes
    unit = f"Log odds of {outputs[0]}" if len(outputs) == 1 else "Points"
    axes = style.panels(ax, len(terms))
    for panel, term in zip(map(style.canvas, axes), terms, strict=True):
        shape = fitted.record.shapes[names.index(term)]
        if len(classes) == 2 and favoured == 0:
            shape = replace(shape, scores=-shape.scores)
        columns = [fitted.schema.columns[binning.column] for binning in shape.binnings]
        if len(columns) == 2:
            _draw_pair(panel, shape, columns, outputs)
        elif columns[0].kind == "categorical" or not len(shape.binnings[0].edges):
            _draw_bars(panel, shape, columns[0], unit)
        else:
            _draw_steps(panel, shape, columns[0], unit)
    if len(outputs) > 1:
        key = [style.swatch(color=style.colour(code), marker="s") for code in range(len(outputs))]
        style.legend(axes[0], list(zip(key, outputs, strict=True))[:_MOST_LEVELS])
    return style.figure_of(axes)


def _draw_steps(ax: Axes, shape: ShapeFunction, column: Column, unit: str) -> None:
    edges = shape.binnings[0].edges
    side = Side.of(column, edges)
    for code, scores in enumerate(shape.scores.T):
        ends = np.r_[side.limits[0], edges.clip(*side.limits), side.limits[1]]
        ax.stairs(scores[:-1], ends, baseline=None, color=style.colour(code), linewidth=1.6)
        if shape.weights[-1]:
            ax.axhline(scores[-1], color=style.colour(code), linestyle=":", linewidth=1.2)
    ax.axhline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    ax.set_xlim(side.limits)
    side.mark(ax.xaxis)
    style.label(ax, "Dotted: missing" if shape.weights[-1] else "", unit, column.name)


def _draw_bars(ax: Axes, shape: ShapeFunction, column: Column, unit: str) -> None:
    commonest = np.argsort(-shape.weights, kind="stable")[:_MOST_LEVELS]
    shown = commonest[shape.weights[commonest] > 0]
    shown = shown[np.argsort(-shape.scores[shown, 0], kind="stable")]
    height = 0.8 / shape.scores.shape[1]
    for code, scores in enumerate(shape.scores[shown].T):
        places = np.arange(len(shown)) - 0.4 + height * (code + 0.5)
        ax.barh(places, scores, height, color=style.colour(code))
    names = range_names(shape.binnings[0], column)
    style.name_rows(ax, [names[place] for place in shown])
    style.label(ax, unit, title=column.name)


def _draw_pair(ax: Axes, shape: ShapeFunction, columns: list[Column], outputs: list[str]) -> None:
    output = np.tensordot(shape.weights, np.abs(shape.scores)).argmax()
    met = [np.flatnonzero(shape.weights.sum(axis=1 - side)) for side in range(2)]
    scores = shape.scores[*np.ix_(*met), output]
    mesh = ax.pcolormesh(scores.T, cmap=_DIVERGING, norm=CenteredNorm())
    bar = ax.figure.colorbar(mesh, ax=ax).ax
    bar.tick_params(labelcolor=style.MUTED, labelsize=9)
    style.label(bar, y=f"Points for {outputs[output]}")
    for side, axis in enumerate((ax.xaxis, ax.yaxis)):
        _name_bins(axis, shape.binnings[side], columns[side], met[side])
    for text in ax.get_xticklabels():
        text.set(rotation=45, ha="right", rotation_mode="anchor")
    style.label(ax, columns[0].name, columns[1].name)


def _name_bins(axis: Axis, binning: Binning, column: Column, bins: np.ndarray) -> None:
    names = [
        name.rpartition(" and ")[2] if len(binning.edges) else name
        for name in range_names(binning, column)
    ]
    places = np.unique(np.linspace(0, len(bins) - 1, _MOST_TICKS).round().astype(int))
    style.name_ticks(axis, places + 0.5, [names[bins[place]] for place in places])
