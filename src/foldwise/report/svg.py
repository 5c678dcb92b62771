"""A picture as SVG to put inside a page, with its text as text."""

import io
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

_POINTS_PER_INCH = 72
_RIGHT, _BOTTOM, _TOP, _TITLE, _NUMBERS, _AXIS_LABEL = 0.14, 0.5, 0.08, 0.22, 0.46, 0.2  # Inches.
_PROCESS_WIDE = threading.Lock()  # Matplotlib's settings are.
_NOT_STYLE = {"backend", "backend_fallback", "interactive", "toolbar"}
_GROUP_ID = re.compile(r'<g id="[^"]*"')  # Alike in every picture, and a page's ids must differ.
_INDENT = re.compile(r"\s*\n\s*")
_LONG_DECIMAL = re.compile(r"(\.\d\d)\d+")
_GEOMETRY = re.compile(r"<(?:path|use) [^>]*?(?=style=|clip-path=|/>)")


def inline_svg(draw: Callable[..., Any], size: tuple[float, float], name: str) -> Markup:
    """`draw` takes `ax`, and `name` must be unique in the page.

    The user's own Matplotlib settings play no part.
    """
    ours = {"svg.fonttype": "none", "svg.hashsalt": name, "font.family": ["DejaVu Sans"]}
    text = io.StringIO()
    with _settings(ours):
        figure = Figure(size, dpi=_POINTS_PER_INCH)
        FigureCanvasSVG(figure)
        ax = figure.add_axes((0, 0, 1, 1))
        draw(ax=ax)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        renderer = _Renderer(*figure.bbox.size, text, metadata=no_metadata)
        _make_room(ax, size, renderer)
        figure.draw(renderer)
        renderer.finalize()
    svg = text.getvalue()
    svg = _GEOMETRY.sub(lambda tag: _LONG_DECIMAL.sub(r"\1", tag[0]), svg[svg.index("<svg") :])
    return Markup(_INDENT.sub(" ", _GROUP_ID.sub("<g", svg)))


@contextmanager
def _settings(ours: dict[str, Any]) -> Iterator[None]:
    """Matplotlib's defaults and `ours`. Unlike `rc_context`, it undoes no other thread's change."""
    current: Any = matplotlib.rcParams
    defaults: Any = matplotlib.rcParamsDefault
    wanted = {key: defaults[key] for key in defaults.keys() - _NOT_STYLE} | ours
    with _PROCESS_WIDE:
        theirs = {key: current[key] for key in wanted if current[key] != wanted[key]}
        current.update({key: wanted[key] for key in theirs})
        try:
            yield
        finally:
            current.update({key: theirs[key] for key in theirs if current[key] == wanted[key]})


class _Renderer(RendererSVG):
    """An SVG renderer that measures a letter missing from its font as a wide one, without warning.

    The reader's browser will draw that letter.
    """

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        if not s.isascii():
            font = get_font(findfont(prop))
            s = "".join(letter if font.get_char_index(ord(letter)) else "W" for letter in s)
        return super().get_text_width_height_descent(s, prop, ismath)


def _make_room(ax: Axes, size: tuple[float, float], renderer: _Renderer) -> None:
    """Set the margins from the names on the y axis. A layout engine would draw everything twice."""
    widths = [
        renderer.get_text_width_height_descent(name.get_text(), name.get_fontproperties(), False)[0]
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
