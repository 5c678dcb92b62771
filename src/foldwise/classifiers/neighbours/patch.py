"""A patch of float32 that lives in vector registers, for kernels shaped like a matrix product.

The compiler vectorises loops, but will not hold a two-dimensional set of sums in registers, and
that is most of a matrix product's speed. These few operations let a kernel say so. They check no
bounds, and take C-ordered float32 matrices. Numba's cache misses edits to this file.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HEIGHT, WIDTH = (12, 32) if "+avx512f" in _FEATURES else (6, 16)
"""A patch fills three quarters of the registers, which leaves room for its operands."""

_LINE = ir.VectorType(ir.FloatType(), WIDTH)
_LINES = ir.ArrayType(_LINE, HEIGHT)
_FUSABLE = ("contract",)


class _Patch(types.Type):
    def __init__(self) -> None:
        super().__init__("Patch")


@register_model(_Patch)
class _PatchModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _LINES)


def _cells(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Pointers to `matrix[row + i, col]` for each line i, given (matrix, row, col) first."""
    kind, row, col = signature.args[0], arguments[1], arguments[2]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    places = [[builder.add(row, row.type(line)), col] for line in range(HEIGHT)]
    return [cgutils.get_item_pointer(context, builder, kind, matrix, place) for place in places]


def _line_at(builder: Any, cell: Any) -> Any:
    return builder.load(builder.bitcast(cell, _LINE.as_pointer()), align=4)


def _repeated(builder: Any, cell: Any) -> Any:
    first = builder.insert_element(_LINE(None), builder.load(cell), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _reader(lines: Callable[[Any, list[Any]], list[Any]]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = _cells(context, builder, signature, arguments)
        return cgutils.pack_array(builder, lines(builder, cells))

    return intrinsic(
        lambda _, matrix, row, col: (_Patch()(matrix, types.intp, types.intp), generate)
    )


def _elementwise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, patches: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, each, HEIGHT) for each in patches), strict=True)
        return cgutils.pack_array(builder, [operation(builder, *pair) for pair in pairs])

    return intrinsic(lambda _, left, right: (_Patch()(left, right), generate))


load = _reader(lambda builder, cells: [_line_at(builder, cell) for cell in cells])
"""load(matrix, row, col) is matrix[row : row + HEIGHT, col : col + WIDTH]."""

down = _reader(lambda builder, cells: [_repeated(builder, cell) for cell in cells])
"""down(matrix, row, col) is matrix[row : row + HEIGHT, col], repeated across."""

across = _reader(lambda builder, cells: [_line_at(builder, cells[0])] * HEIGHT)
"""across(matrix, row, col) is matrix[row, col : col + WIDTH], repeated down."""

plus = _elementwise(lambda builder, a, b: builder.fadd(a, b, flags=_FUSABLE))
minus = _elementwise(lambda builder, a, b: builder.fsub(a, b, flags=_FUSABLE))
times = _elementwise(lambda builder, a, b: builder.fmul(a, b, flags=_FUSABLE))
least = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
equal = _elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("==", a, b), _LINE))


@intrinsic
def zeros(_: Any) -> Any:
    return _Patch()(), lambda *_: _LINES(None)


@intrinsic
def store(_: Any, matrix: Any, row: Any, col: Any, patch: Any) -> Any:
    """Undo `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for line, cell in enumerate(_cells(context, builder, signature, arguments)):
            target = builder.bitcast(cell, _LINE.as_pointer())
            builder.store(builder.extract_value(arguments[3], line), target, align=4)

    return types.void(matrix, types.intp, types.intp, patch), generate
