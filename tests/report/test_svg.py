"""Drawing for the report leaves the process as it was."""

import warnings

import matplotlib

from foldwise.report.svg import inline_svg


def test_changes_that_another_thread_makes_meanwhile_survive():
    def draw(ax):
        assert ax.plot([0, 1])[0].get_linewidth() == matplotlib.rcParamsDefault["lines.linewidth"]
        ax.set_yticks([0], ["\U00013000 花"])  # Letters that the font lacks.
        matplotlib.rcParams["savefig.dpi"] = 77
        warnings.filterwarnings("ignore", "theirs")

    with matplotlib.rc_context({"lines.linewidth": 9}), warnings.catch_warnings(action="error"):
        before = matplotlib.rcParams.copy()
        assert "\U00013000 花" in inline_svg(draw, (3, 2), "picture")
        assert [key for key, value in matplotlib.rcParams.items() if value != before[key]] == [
            "savefig.dpi"
        ]
        assert warnings.filters[0][1].pattern == "theirs"
