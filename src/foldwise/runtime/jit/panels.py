"""Four vectors of floats handled as one, which keeps four sums in flight for one line of code."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from foldwise.runtime.jit.simd import LANES, _cell, _line_at, _Lines, _repeated

PANEL = 4 * LANES

_PANEL_OF = {types.float32: _Lines("f32", PANEL), types.float64: _Lines("f64", PANEL)}


@intrinsic
def spread_panel(_: Any, number: Any) -> Any:
    kind = _PANEL_OF[number]
    return kind(number), lambda _, builder, __, arguments: _repeated(builder, kind, arguments[0])


@intrinsic
def load_panel(_: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + PANEL]`."""
    kind = _PANEL_OF[array.dtype]
    return kind(array, types.intp), lambda *call: _line_at(call[1], kind, _cell(*call))


@intrinsic
def store_panel(_: Any, array: Any, start: Any, panel: Any) -> Any:
    """Write what `load_panel` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = _cell(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(cell, panel.line.as_pointer()), align=4)

    return types.void(array, types.intp, _PANEL_OF[array.dtype]), generate
