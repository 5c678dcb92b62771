"""What naive Bayes believes about each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from foldwise.classifiers.bayes.estimator import NaiveBayes
from foldwise.classifiers.bayes.form import Bayes, log_density
from foldwise.data.labels import as_labels
from foldwise.data.table import Column
from foldwise.report.pictures import style
from foldwise.report.pictures.plane import Side, column_position
from foldwise.report.pictures.sources import required
from foldwise.runtime.arrays import Floats

_MOST_PANELS = 6
_MOST_LEVELS = 12
_MOST_BINS = 20


def bayes_densities(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    columns: Sequence[str | int] | None = None,
    ax: Any = None,
) -> Figure:
    """Draw `NaiveBayes`' distribution of each column within each class, a panel for each column.

    A number has a bell for each class, over that class's histogram if `X` and `y` are given. A
    category has each level's likelihood. `columns` are by default the first six.
    """
    bayes = required(model, NaiveBayes)
    fitted, form = bayes._fitted, bayes._fitted.form
    schema, classes = fitted.schema, fitted.classes[fitted.present]
    asked = None if columns is None else [column_position(c, schema) for c in columns]
    drawable = sorted([*form.gaussian, *np.flatnonzero(schema.level_counts)])
    shown = drawable[:_MOST_PANELS] if asked is None else [c for c in asked if c in drawable]
    if not shown:
        raise ValueError(
            "These columns have no density: they are counts, constant or empty. Choose numbers "
            "that vary, or categories."
        )
    by_class = []
    if X is not None:
        table = bayes._rows(X)
        labels = as_labels(y, len(table), classes=fitted.classes)
        by_class = [table.values[labels.codes == code] for code in fitted.present]
    axes = style.panels(ax, len(shown))
    for panel, position in zip(map(style.canvas, axes), shown, strict=True):
        column = schema.columns[position]
        if column.levels:
            levels = slice(*form.level_starts[position : position + 2])
            _draw_levels(panel, column, np.exp(form.log_likelihoods[:, levels]))
        else:
            _draw_bells(panel, column, form, position, [cells[:, position] for cells in by_class])
    key = [style.swatch(color=style.colour(code), marker="s") for code in range(len(classes))]
    style.legend(axes[0], list(zip(key, map(str, classes), strict=True)))
    return style.figure_of(axes)


def _draw_bells(ax: Axes, column: Column, form: Bayes, position: int, seen: list[Floats]) -> None:
    place = form.gaussian.tolist().index(position)
    means, deviations = form.means[:, place], form.deviations[:, place]
    xs = np.unique(means[:, None] + deviations[:, None] * np.linspace(-3.5, 3.5, 71))
    for code, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
        ax.plot(xs, np.exp(log_density(xs, mean, deviation)), color=style.colour(code))
    for code, cells in enumerate(seen):
        known = cells[~np.isnan(cells)]
        if len(known):
            bins = min(_MOST_BINS, round(len(known) ** 0.5))
            ax.hist(known, bins, density=True, color=style.colour(code), alpha=0.2)
    Side.of(column, xs).mark(ax.xaxis)
    ax.set_ylim(bottom=0)
    style.label(ax, column.name, "Density within the class")


def _draw_levels(ax: Axes, column: Column, likelihoods: Floats) -> None:
    levels = np.sort(np.argsort(-likelihoods.max(axis=0), kind="stable")[:_MOST_LEVELS])
    height = 0.8 / len(likelihoods)
    for code, shares in enumerate(likelihoods[:, levels]):
        places = np.arange(len(levels)) - 0.4 + height * (code + 0.5)
        ax.barh(places, shares, height, color=style.colour(code))
    style.name_rows(ax, [column.levels[level] for level in levels])
    style.label(ax, "Likelihood within the class", title=column.name)
