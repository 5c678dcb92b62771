"""A picture as SVG to put inside a page, with its text as text."""

import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path

_POINTS_PER_INCH = 72
_RIGHT, _BOTTOM, _TOP, _TITLE, _NUMBERS, _AXIS_LABEL = 0.14, 0.5, 0.08, 0.22, 0.46, 0.2  # Inches.
_PROCESS_WIDE = threading.Lock()  # Matplotlib's settings and the warning filters are.
_GROUP_ID = re.compile(r'<g id="[^"]*"')  # Alike in every picture, and a page's ids must differ.
_INDENT = re.compile(r"\s*\n\s*")
_LONG_DECIMAL = re.compile(r"(\.\d\d)\d+")
_GEOMETRY = re.compile(r"<(?:path|use) [^>]*?(?=style=|clip-path=|/>)")


def inline_svg(draw: Callable[..., Any], size: tuple[float, float], name: str) -> Markup:
    """`draw` takes `ax`, and `name` must be unique in the page.

    The user's own Matplotlib settings play no part.
    """
    ours = {"svg.fonttype": "none", "svg.hashsalt": name, "font.family": "DejaVu Sans"}
    with _PROCESS_WIDE, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(ours)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The reader's browser draws them.
        figure = Figure(size)
        ax = figure.add_axes((0, 0, 1, 1))
        draw(ax=ax)
        _make_room(ax, size)
        text = io.StringIO()
        FigureCanvasSVG(figure).print_svg(
            text, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = text.getvalue()
    svg = _GEOMETRY.sub(lambda tag: _LONG_DECIMAL.sub(r"\1", tag[0]), svg[svg.index("<svg") :])
    return Markup(_INDENT.sub(" ", _GROUP_ID.sub("<g", svg)))


def _make_room(ax: Axes, size: tuple[float, float]) -> None:
    """Set the margins from the names on the y axis. A layout engine would draw everything twice."""
    widths = [
        text_to_path.get_text_width_height_descent(
            name.get_text(), name.get_fontproperties(), False
        )[0]
        for name in ax.get_yticklabels()
    ]
    left = max(widths, default=0) / _POINTS_PER_INCH + 0.14 + _AXIS_LABEL * bool(ax.get_ylabel())
    left = min(max(left, _NUMBERS), 0.55 * size[0])
    has_heading = ax.get_title("left") or ax.yaxis.get_major_formatter().get_offset()
    top = _TOP + _TITLE * bool(has_heading)
    width, height = size
    ax.set_position(
        (left / width, _BOTTOM / height, 1 - (left + _RIGHT) / width, 1 - (_BOTTOM + top) / height)
    )
