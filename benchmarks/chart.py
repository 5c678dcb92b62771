"""Draw the results that speed.py or matrix.py has stored, into docs/images.

python benchmarks/chart.py          speed.png, for the README
python benchmarks/chart.py DRAW     matrix.png, of a draw such as matrix-0
"""

import math
import statistics
import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matrix import cells_of, summary
from matrix_cells import INPUTS, SHAPES
from speed_work import WORK

import harness
from speed import speedups

IMAGES = Path(__file__).parents[1] / "docs" / "images"
TICKS = (1, 2, 5, 10, 20, 50, 100)
BLUE, RED, GREY = "#1f63b0", "#b2182b", "#5d6875"
N_WORST = 8
VIEWS = {
    "operation": ("fit", "predict one", "predict a million"),
    "input": INPUTS,
    "shape": SHAPES,
}


def draw_speed():
    results, figure = harness.stored("speed"), Figure((8, 4.6), layout="constrained")
    ax = figure.add_subplot(xscale="log")
    for row, work in enumerate(WORK):
        ratios = [peer["seconds"] / ours["seconds"] for _, ours, _, peer in speedups(work, results)]
        mean = statistics.geometric_mean(ratios)
        each = ax.scatter(ratios, [row] * len(ratios), 16, BLUE, alpha=0.35, linewidths=0)
        middle = ax.scatter(mean, row, 60, BLUE)
        ax.text(1.01, row, f"{mean:.1f}x", transform=ax.get_yaxis_transform(), va="center")
    ax.axvline(1, color=GREY, linewidth=1)
    ax.set_yticks(range(len(WORK)), [work.title for work in WORK.values()])
    ax.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    ax.minorticks_off()
    ax.invert_yaxis()
    ax.grid(axis="x", color="#e6eaee")
    ax.set_axisbelow(True)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_xlabel("The fastest peer's time over Foldwise's, on two cores", color=GREY)
    names = ["Geometric mean", "One table"]
    figure.legend([middle, each], names, loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(IMAGES / "speed.png", dpi=110)


def draw_matrix(name):
    """A row for each subject, seen by operation, by input and by shape; then the worst cells."""
    cells = sorted((c for c in cells_of(harness.stored(name)) if c.ratio), key=lambda c: c.ratio)
    subjects = sorted({cell.job.subject for cell in cells}, key=lambda s: (s.islower(), s))
    figure = Figure((10, 3.4 + 0.3 * len(subjects)), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[1.2 + 0.3 * len(subjects), 2.2])
    views = {"all": ("all",)} | VIEWS
    axes = top.subplots(1, len(views), sharey=True, width_ratios=[*map(len, views.values())])
    for ax, (view, columns) in zip(axes, views.items(), strict=True):
        logs = np.full((len(subjects), len(columns)), np.nan)
        for row, column in np.ndindex(logs.shape):
            own = (cell for cell in cells if cell.job.subject == subjects[row])
            ratios = [c.ratio for c in own if columns[column] in ("all", c.operation, *c.job[2:])]
            if ratios:
                mean = statistics.geometric_mean(ratios)
                logs[row, column] = math.log10(mean)
                text = f"{mean:.0f}" if mean >= 10 else f"{mean:.2g}"
                ink = "black" if 0.2 < mean < 12 else "white"
                ax.text(column, row, text, ha="center", va="center", color=ink, size=9)
                if min(ratios) < 1:
                    ax.scatter(column + 0.38, row - 0.25, 14, RED, edgecolors="white", lw=0.5)
        ax.imshow(logs, cmap="RdBu", norm=TwoSlopeNorm(0, -1.2, 1.8), aspect="auto")
        ax.set_xticks(range(len(columns)), [c.replace("predict ", "predict\n") for c in columns])
        ax.set_yticks(range(len(subjects)), subjects)
        ax.tick_params(length=0, labelsize=9)
        ax.spines[:].set_visible(False)
        ax.set_title("" if view == "all" else f"By {view}", size=10, color=GREY)
    top.suptitle(f"The fastest peer's time over Foldwise's. {summary(cells)}", size=11)
    note = "Geometric means. A red dot marks a cell below 1x among them; a blank was not drawn."
    bottom.text(0.02, 0.93, note, color=GREY, size=9)
    bottom.text(0.02, 0.81, "The worst cells", weight="bold", size=10)
    for place, cell in enumerate(cells[:N_WORST]):
        height, ink = 0.72 - 0.095 * place, RED if cell.ratio < 1 else BLUE
        bottom.text(0.02, height, cell.shown_ratio, color=ink, size=9)
        bottom.text(
            0.12, height, f"{', '.join(cell.job)}: {cell.operation}, beside {cell.who}", size=9
        )
    figure.savefig(IMAGES / "matrix.png", dpi=110)


if __name__ == "__main__":
    if sys.argv[1:]:
        draw_matrix(sys.argv[1])
    else:
        draw_speed()
