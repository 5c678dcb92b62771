"""A model on new rows: what moved, what acting on it gains, and how groups differ."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from foldwise.evaluation.inference.intervals import Estimate
from foldwise.monitoring.promise import N_SCORE_BINS
from foldwise.report.pictures import style
from foldwise.runtime.arrays import Ints
from foldwise.validation.calibration import DecisionCurve
from foldwise.validation.drift import ColumnDrift


def column_drift(columns: Sequence[ColumnDrift], *, ax: Axes) -> Axes:
    """Each column's largest change, as a move from its share in training to its share now."""
    ax = style.canvas(ax)
    for row, column in enumerate(columns):
        change, colour = column.changes[0], style.ORANGE if column.alarms else style.BLUE
        ax.plot([change.before, change.now], [row, row], color=colour, linewidth=1.4)
        style.dots(ax, change.before, row, mfc="white", mec=colour, clip_on=False)
        style.dots(ax, change.now, row, color=colour, clip_on=False)
    style.name_rows(ax, [column.column for column in columns])
    ax.set_xlim(-0.02, 1.02)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return style.label(ax, "Share of rows")


def score_histograms(now: Ints, held_out: Ints | None, about: str, *, ax: Axes) -> Axes:
    ax, edges = style.canvas(ax), np.linspace(0, 1, N_SCORE_BINS + 1)
    key = []
    if held_out is not None:
        shade = ax.stairs(held_out / held_out.sum(), edges, fill=True, color=style.FAINT, alpha=0.6)
        key.append((shade, "held-out rows"))
    key.append((ax.stairs(now / now.sum(), edges, color=style.BLUE, linewidth=1.6), "these rows"))
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.legend(ax, key, "upper center", columns=2)
    return style.label(ax, f"Probability given to {about}", "Share of rows")


def decision_curve(curve: DecisionCurve, *, ax: Axes) -> Axes:
    ax, thresholds = style.canvas(ax), curve.thresholds
    key = [
        (ax.plot(thresholds, curve.model, color=style.BLUE, lw=1.6, zorder=3)[0], "the model"),
        (ax.plot(thresholds, curve.everyone, color=style.ORANGE, lw=1, ls="--")[0], "every row"),
        (ax.axhline(0, color=style.MUTED, linewidth=1), "no row"),
    ]
    top = max(curve.model.max(), curve.everyone.max(), 0.01)
    ax.set(xlim=(0, 1), ylim=(-0.15 * top, 1.25 * top))
    style.legend(ax, key, "upper center", columns=3)
    return style.label(ax, "Act from this probability up", "Net benefit per row")


def group_estimates(
    names: Sequence[str], estimates: Sequence[Estimate], title: str, *, ax: Axes
) -> Axes:
    ax, rows = style.canvas(ax), np.arange(len(names))
    values, lows, highs = np.array([(each.value, each.low, each.high) for each in estimates]).T
    ax.hlines(rows, lows, highs, color=style.BLUE, linewidth=1.4)
    style.dots(ax, values, rows, color=style.BLUE)
    style.name_rows(ax, names)
    return style.label(ax, title)
