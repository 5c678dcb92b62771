"""Draw the README's chart from the results that speed.py has stored.

python benchmarks/chart.py
"""

import statistics
from pathlib import Path

from matplotlib.figure import Figure

import harness
from contenders import WORK
from speed import speedups

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "speed.png"
TICKS = (1, 2, 5, 10, 20, 50, 100)
BLUE, GREY = "#1f63b0", "#5d6875"


def main():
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
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    main()
