"""The look that all pictures share, and the one way in for users' text."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from foldwise.explanation.wording import one_line

INK, MUTED, FAINT, RULE = "#1c2530", "#5d6875", "#aeb7c2", "#e6eaee"
BLUE, ORANGE = "#1f63b0", "#d9730d"
PANEL = (4.4, 3.3)
"""Inches. A panel this wide keeps its text readable when fitted to a phone."""
LONGEST_NAME = 22

_OTHERS = ("#1b9470", "#b8458f", "#6f5bc4", "#8a6a2f", "#39a5cf", "#c9342f", "#8f9a12")
_COLOURS = (BLUE, ORANGE, *_OTHERS)
_MARKERS = "o^sDvP"


def colour(code: int) -> str:
    return _COLOURS[code % len(_COLOURS)]


def marker(code: int) -> str:
    """Shapes tell classes apart where colour cannot: in grey print, or past nine classes."""
    return _MARKERS[(code + code // len(_COLOURS)) % len(_MARKERS)]


def canvas(ax: Axes | None, size: tuple[float, float] = PANEL) -> Axes:
    """The caller's axes, or new ones, in our style."""
    if ax is None:
        ax = new_figure(size).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(color=FAINT, labelcolor=MUTED, labelsize=9, length=3)
    ax.locator_params(nbins=5)
    ax.set_axisbelow(True)
    return ax


def new_figure(size: tuple[float, float]) -> Figure:
    """A figure that notebooks and `show` can find. The report is spared importing pyplot."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def panels(axes: Any, count: int) -> list[Axes]:
    """The caller's axes for a picture of `count` panels, or new ones, three to a row."""
    if axes is None:
        columns = 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        figure = new_figure((3.4 * columns, 3.0 * rows))
        return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    given = list(np.ravel(axes))
    if len(given) < count:
        raise ValueError(
            f"This picture has {count} panels, and `ax` holds {len(given)}. Pass an array of "
            f"{count} axes, or None."
        )
    return given[:count]


def figure_of(axes: Sequence[Axes]) -> Figure:
    figure = axes[0].get_figure(root=True)
    assert figure is not None
    return figure


def literal(text: Text) -> Text:
    """Keep text from being read as mathematics, and find fonts for letters that its own lacks."""
    text.set(parse_math=False, usetex=False)
    if not text.get_text().isascii():
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        lacking = {c for c in text.get_text() if c != "\n" and not own.get_char_index(ord(c))}
        families = sorted(filter(None, {_family_with(letter) for letter in lacking}))
        text.set_fontfamily([*text.get_fontfamily(), *families])
    return text


def label(ax: Axes, x: str = "", y: str = "", title: str = "") -> Axes:
    literal(ax.set_xlabel(one_line(x, 56), fontsize=9.5, color=INK))
    literal(ax.set_ylabel(one_line(y, 40), fontsize=9.5, color=INK))
    if title:  # Fixing y spares a search for a free place.
        literal(ax.set_title(one_line(title, 52), loc="left", y=1.0, fontsize=10, color=INK))
    return ax


def write(ax: Axes, x: float, y: float, lines: str | Sequence[str], **style: Any) -> Text:
    lines = [lines] if isinstance(lines, str) else lines
    style = {"fontsize": 8.5, "color": INK, "ha": "center", "va": "center", **style}
    return literal(ax.text(x, y, "\n".join(map(one_line, lines)), **style))


def name_ticks(axis: Axis, places: Any, names: Sequence[object], **style: Any) -> None:
    axis.set_ticks(places)
    for text in axis.set_ticklabels([one_line(name, LONGEST_NAME) for name in names], **style):
        literal(text)


def name_values(axis: Axis, places: Any, values: Sequence[object]) -> None:
    """Name as many of the values as there is room for."""
    names = [f"{value:.3g}" if isinstance(value, float) else str(value) for value in values]
    step = -(-sum(len(name) + 2 for name in names) // 44)
    name_ticks(axis, places[::step], names[::step])


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """One row for each name, from the top down."""
    name_ticks(ax.yaxis, range(len(names)), names, color=INK)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=RULE)


def height_for(n_rows: int) -> tuple[float, float]:
    return PANEL[0], 0.75 + 0.25 * max(n_rows, 3)


def legend(
    ax: Axes, entries: Sequence[tuple[Any, str]], loc: Any = "best", columns: int = 1
) -> None:
    """Entries are (artist, text)."""
    box = ax.legend(
        [artist for artist, _ in entries],
        [one_line(text, 44) for _, text in entries],
        loc=loc,
        ncols=columns,
        fontsize=8.5,
        edgecolor="none",
        labelcolor=INK,
        handlelength=1.4,
        handletextpad=0.5,
        labelspacing=0.3,
    )
    for text in box.get_texts():
        literal(text)


def dots(ax: Axes, x: Any, y: Any, **style: Any) -> Line2D:
    style = {"linestyle": "none", "marker": "o", "markersize": 5, **style}
    return ax.plot(x, y, **style)[0]


def swatch(**style: Any) -> Line2D:
    """A mark for a legend alone."""
    return Line2D([], [], linestyle="none", markersize=5, **style)


def rings(ax: Axes, x: Any, y: Any, **style: Any) -> Line2D:
    return dots(ax, x, y, **{"markersize": 10, "mfc": "none", "mec": INK, "mew": 1.0} | style)


@cache
def _family_with(letter: str) -> str | None:
    upright = (font for font in font_manager.fontManager.ttflist if font.style == "normal")
    for font in sorted(upright, key=lambda font: ("Sans" not in font.name, font.name)):
        if font.weight == 400 and not font.name.startswith("Last Resort"):
            path = font_manager.findfont(font_manager.FontProperties(family=[font.name]))
            if font_manager.get_font(path).get_char_index(ord(letter)):
                return font.name
    return None
