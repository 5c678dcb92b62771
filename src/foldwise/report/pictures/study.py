"""Pictures of a study: its ranking, its tuning, and what its winner leans on."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from foldwise.classifiers.base import Setting
from foldwise.explanation.wording import capitalised
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.importance import Importance
from foldwise.report.pictures import style
from foldwise.report.pictures.sources import outcome_of, outcome_with_table
from foldwise.report.saved_outcome import SavedOutcome
from foldwise.runtime.messages import suggestion
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.results.outcome import Outcome

MOST_IMPORTANCES = 15
_FAR_BEHIND = 2.0
_UNSET = object()


def ranking(study: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each method's estimate and 95% interval, best first.

    The winner is orange, methods that cannot be told from the best blue, and worse ones grey. A
    baseline so far behind that it would squash the rest is an arrow at the edge.
    """
    outcome = outcome_of(study)
    rows, measure = outcome.ranking, outcome.objective.measure
    ends = np.array([(row.estimate.low, row.estimate.value, row.estimate.high) for row in rows])
    if np.isnan(ends).all():
        raise ValueError(f"No method has a score: {outcome.winner.estimate}.")
    learners = ends[[row.name != BASELINE for row in rows] & ~np.isnan(ends[:, 1])]
    low, high = np.nanmin(ends), np.nanmax(ends)
    if len(learners) and high - low > _FAR_BEHIND * np.ptp(learners) > 0:
        low, high = learners.min(), learners.max()
    margin = 0.06 * (high - low) or 0.05
    ax = style.canvas(ax, style.height_for(len(rows)))
    ax.axvline(outcome.winner.estimate.value, color=style.ORANGE, linewidth=0.8, alpha=0.4)
    for place, (row, (start, value, end)) in enumerate(zip(rows, ends, strict=True)):
        shade = style.MUTED if row.is_worse else style.BLUE
        shade = style.ORANGE if row is outcome.winner else shade
        if value < low:
            style.write(ax, low - margin / 2, place, f"← {value:.3f}", ha="left", color=shade)
        elif value > high:
            style.write(ax, high + margin, place, f"{value:.3f} →", ha="right", color=shade)
        else:
            ax.plot([start, end], [place, place], color=shade, linewidth=2.2, alpha=0.5)
            style.dots(
                ax, value, place, color=shade, markersize=6, mfc="white" if row.is_worse else shade
            )
    style.name_rows(ax, [row.name for row in rows])
    ax.set_xlim(low - margin, high + margin)
    better = "higher" if measure.higher_is_better else "lower"
    return style.label(ax, f"{capitalised(measure.title)} ({better} is better)")


def tuning(
    study: Any, method: str | None = None, parameter: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the cross-validated score of every setting that a study tried for one method.

    `method` is by default the best that was tuned, and `parameter` the one with the most values
    of those that matter. The line follows the best score at each value. Such scores flatter the
    best setting.
    """
    outcome = outcome_of(study)
    tuned = tuned_methods(outcome)
    method = method or next(iter(tuned), "any method")
    if method not in tuned:
        remedy = suggestion(method, tuned) if tuned else "Compare one that has settings."
        raise ValueError(f"The study did not try several settings of {method}. {remedy}")
    measure, is_by_auc = outcome.objective.measure, outcome.objective.tunes_by_auc
    title, higher_is_better = (
        "ROC AUC" if is_by_auc else measure.title,
        is_by_auc or measure.higher_is_better,
    )
    sign = 1 if higher_is_better else -1
    tried = [(setting, sign * score) for setting, score in _scored(outcome, method)]
    varied = _varied([setting for setting, _ in tried])
    chosen = max(tried, key=lambda each: each[1])[0]
    profiles = {
        name: [max(score for s, score in tried if s.get(name, _UNSET) == v) for v in values]
        for name, values in varied.items()
    }
    parameter = parameter or max(
        varied, key=lambda name: (name in chosen, np.ptp(profiles[name]) > 0, len(varied[name]))
    )
    if parameter not in varied:
        raise ValueError(f"{method}'s {parameter} was not varied. {suggestion(parameter, varied)}")
    values, bests = varied[parameter], sign * np.array(profiles[parameter])
    places, heights = np.transpose(
        [(values.index(s[parameter]), sign * score) for s, score in tried if parameter in s]
    )
    best = values.index(chosen[parameter]) if parameter in chosen else np.argmax(sign * bests)

    ax = style.canvas(ax)
    style.dots(ax, places, heights, color=style.FAINT, markersize=3.5)
    ax.plot(bests, color=style.BLUE, marker="o", markersize=3.5)
    style.dots(ax, best, bests[best], color=style.ORANGE, markersize=7)
    # Differences within the study's own uncertainty should look small.
    (bottom, top), unsure = ax.get_ylim(), (outcome.estimate.high - outcome.estimate.low) / 2
    if top - bottom < unsure:
        low = top - 0.95 * unsure if higher_is_better else bottom - 0.05 * unsure
        ax.set_ylim(low, low + unsure)
    style.name_values(ax.xaxis, range(len(values)), values)
    ax.grid(axis="y", color=style.RULE)
    return style.label(ax, f"{parameter} of {method}", capitalised(title))


def importance(study: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how much worse a study's winner gets when a column is shuffled on held-out rows.

    This refits the winner on a fold or a few. The 15 columns that matter most are shown, with
    lines of two standard errors each way.
    """
    is_found = isinstance(study, Importance)
    found = study if is_found else Diagnostics(outcome_with_table(study)).importance
    harms, errors = found.harms[:MOST_IMPORTANCES], found.half_widths[:MOST_IMPORTANCES]
    places = np.arange(len(harms))
    ax = style.canvas(ax, style.height_for(len(harms)))
    ax.barh(places, harms, 0.62, color=np.where(harms > errors, style.BLUE, style.FAINT))
    ax.hlines(places, harms - errors, harms + errors, color=style.INK, linewidth=0.9)
    ax.axvline(0, color=style.MUTED, linewidth=0.8)
    style.name_rows(ax, found.names[:MOST_IMPORTANCES])
    ax.locator_params(axis="x", nbins=4)
    return style.label(ax, f"Harm to {found.measure}")


def tuned_methods(outcome: Outcome | SavedOutcome) -> list[str]:
    """Methods with more than one setting tried, best first."""
    names = [row.name for row in outcome.ranking if row.name not in (BASELINE, BLEND)]
    return [name for name in names if _varied([s for s, _ in _scored(outcome, name)])]


def _scored(outcome: Outcome | SavedOutcome, method: str) -> list[tuple[Setting, float]]:
    return [
        ({k: v if isinstance(v, Real | str | None) else repr(v) for k, v in setting.items()}, score)
        for setting, score in outcome.tuning[method]
        if np.isfinite(score)
    ]


def _varied(settings: Sequence[Setting]) -> dict[str, list[Any]]:
    """The values of each parameter that has several: numbers in order, then any others."""
    names = dict.fromkeys(name for setting in settings for name in setting)
    values = {name: {s[name] for s in settings if name in s} for name in names}
    return {
        name: sorted(found, key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)))
        for name, found in values.items()
        if len(found) > 1
    }
