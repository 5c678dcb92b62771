"""Whether a fit is too loose or too tight: learning and complexity curves, bias and variance."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from foldwise.evaluation.diagnostics.bias_variance import BiasVariance
from foldwise.evaluation.diagnostics.complexity import ComplexityCurve
from foldwise.evaluation.diagnostics.learning import LearningCurve
from foldwise.explanation.wording import capitalised
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.pictures import style
from foldwise.report.pictures.sources import outcome_with_table


def learning_curve(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the measure on training and on held-out rows, as the training rows grow.

    `result` is what `foldwise.learning_curve` returned, or a study, whose winner is then refitted
    a few times. The band is a 95% interval.
    """
    is_curve = isinstance(result, LearningCurve)
    curve = result if is_curve else Diagnostics(outcome_with_table(result)).learning_curve
    places = np.log(curve.sizes)
    ax = _draw_curves(ax, places, curve)
    style.name_values(ax.xaxis, places, [f"{size:,}" for size in curve.sizes])
    return style.label(ax, "Training rows (log scale)", capitalised(curve.measure))


def complexity_curve(curve: ComplexityCurve, *, ax: Axes | None = None) -> Axes:
    """Draw what `foldwise.complexity_curve` returned, with the best value in orange."""
    if not isinstance(curve, ComplexityCurve):
        raise TypeError(
            f"This picture needs what foldwise.complexity_curve returned, not a "
            f"{type(curve).__name__}. For a study, use plots.tuning."
        )
    places, best = np.arange(len(curve.values)), curve.values.index(curve.best)
    ax = _draw_curves(ax, places, curve)
    style.dots(ax, best, curve.test[best], color=style.ORANGE, markersize=8)
    style.name_values(ax.xaxis, places, curve.values)
    return style.label(ax, curve.parameter, capitalised(curve.measure))


def bias_variance(results: Mapping[Any, BiasVariance], *, ax: Axes | None = None) -> Axes:
    """Draw a stacked bar for each of `results`, a dict from names to `foldwise.bias_variance`s.

    Noise is drawn apart from bias only where every result knows it.
    """
    found = list(results.values()) if isinstance(results, Mapping) else []
    if not found or not all(isinstance(each, BiasVariance) for each in found):
        raise TypeError(
            "This picture needs a dict from names to what foldwise.bias_variance returned, such as "
            "{'depth 1': shallow, 'depth 9': deep}."
        )
    noise, bias, variance = np.array([(e.noise, e.bias_squared, e.variance) for e in found]).T
    parts = [("Noise", noise, style.FAINT), ("Bias²", bias, style.BLUE)]
    if any(map(math.isnan, noise)):
        parts = [("Bias² and noise", bias + np.nan_to_num(noise), style.BLUE)]
    ax, left, key = style.canvas(ax, style.height_for(len(found) + 2)), np.zeros(len(found)), []
    for name, widths, colour in [*parts, ("Variance", variance, style.ORANGE)]:
        key.append((ax.barh(range(len(found)), widths, 0.62, left, color=colour), name))
        left = left + widths
    style.name_rows(ax, list(results))
    ax.set_ylim(top=-1.6)
    style.legend(ax, key, "upper left", columns=len(key))
    return style.label(ax, "Squared error of the probabilities")


def _draw_curves(ax: Axes | None, places: Any, curve: LearningCurve | ComplexityCurve) -> Axes:
    ax = style.canvas(ax)
    ax.fill_between(places, curve.low, curve.high, color=style.BLUE, alpha=0.14, linewidth=0)
    (seen,) = ax.plot(places, curve.train, "o--", color=style.MUTED, ms=4, lw=1.2, mfc="white")
    (unseen,) = ax.plot(places, curve.test, "o-", color=style.BLUE, ms=4)
    ax.grid(axis="y", color=style.RULE)
    style.legend(ax, [(seen, "Training rows"), (unseen, "Unseen rows")])
    return ax
