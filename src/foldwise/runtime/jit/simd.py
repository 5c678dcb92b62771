"""Numbers that a kernel holds in vector registers and treats as one, on any processor.

The compiler vectorises only a loop's innermost level. That is too short in a tree's small node,
and cannot hold the two-dimensional sums that give a matrix product its speed. A *vector* is LANES
of int32, float32 or float64. A *tile* is TILE_HEIGHT lines of TILE_WIDTH float32. Two of one kind
support `+ - *`, `<` and `==`, floats also `/`, and whole numbers `& | ^ >>`. Arrays are C-ordered;
no bounds are checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from foldwise.runtime.jit.instructions import item_address

LANES = 16
PANEL = 4 * LANES
"""A *panel* is four vectors handled as one, which keeps four sums in flight."""

_CACHE_LINE = 64

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
TILE_HEIGHT, TILE_WIDTH = (12, 32) if "+avx512f" in _FEATURES else (6, 16)
"""A tile fills three quarters of the registers, which leaves room for its operands."""

_INT32 = ir.IntType(32)
_ELEMENTS = {"i1": ir.IntType(1), "i32": _INT32, "f32": ir.FloatType(), "f64": ir.DoubleType()}
_ELEMENTS["i64"] = ir.IntType(64)


class _Lines(types.Type):
    """Numba's type of a vector, which has one line, or of a tile."""

    def __init__(self, element: str, width: int = LANES, height: int = 1) -> None:
        self.element, self.width, self.height = element, width, height
        super().__init__(f"foldwise.Lines({element}, {width}, {height})")

    @property
    def line(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.element], self.width)


@register_model(_Lines)
class _LinesModel(models.PrimitiveModel):
    """How LLVM holds them."""

    def __init__(self, manager: Any, kind: _Lines) -> None:
        held = kind.line if kind.height == 1 else ir.ArrayType(kind.line, kind.height)
        super().__init__(manager, kind, held)


_INTS, _DOUBLES, _TILE = _Lines("i32"), _Lines("f64"), _Lines("f32", TILE_WIDTH, TILE_HEIGHT)
_WHOLE_TILE = _Lines("i32", TILE_WIDTH, TILE_HEIGHT)
_VECTOR_OF = {types.int32: _INTS, types.float32: _Lines("f32"), types.float64: _DOUBLES}


def aligned(shape: tuple[int, ...], dtype: Any = np.float32, make: Any = np.empty) -> Any:
    """An array that starts on a cache line, since a vector astride two costs two loads.

    A vector may be loaded from any of its cells, as there is room after the last.
    """
    size = math.prod(shape)
    space = make(size + 2 * LANES, dtype)
    start = -space.ctypes.data % _CACHE_LINE // space.itemsize
    return space[start : start + size].reshape(shape)


def _by_line(emit: Callable[..., Any]) -> Any:
    """A code generator that calls `emit(builder, *lines)` for each line of its arguments."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if signature.args[0].height == 1:
            return emit(builder, *arguments)
        tiles = zip(*(cgutils.unpack_tuple(builder, tile) for tile in arguments), strict=True)
        return cgutils.pack_array(builder, [emit(builder, *lines) for lines in tiles])

    return generate


def _define(operation: Any, for_ints: str, for_floats: str, comparison: str = "") -> None:
    """Define an operator by the names of the builder's methods for it."""

    def typer(first: Any, second: Any) -> Any:
        if isinstance(first, _Lines) and first == second:
            return _Lines("i1", first.width, first.height) if comparison else first
        return None

    def emit(builder: Any, a: Any, b: Any) -> Any:
        is_whole = isinstance(a.type.element, ir.IntType)
        method = getattr(builder, for_ints if is_whole else for_floats)
        if comparison:
            return method(comparison, a, b)
        may_fuse = a.type.element == _ELEMENTS["f32"]  # In float64, equal splits must tie exactly.
        return method(a, b, flags=("contract",) * may_fuse)

    type_callable(operation)(lambda _: typer)
    lower_builtin(operation, _Lines, _Lines)(_by_line(emit))


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.and_, "and_", "")
_define(operator.or_, "or_", "")
_define(operator.xor, "xor", "")
_define(operator.rshift, "ashr", "")
_define(operator.lt, "icmp_signed", "fcmp_ordered", "<")
_define(operator.eq, "icmp_signed", "fcmp_ordered", "==")


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return chosen(mask, chosen, other), _by_line(ir.IRBuilder.select)


@intrinsic
def maximum(_: Any, first: Any, second: Any) -> Any:
    """`where(first < second, second, first)`."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        compare = builder.icmp_signed if first.element == "i32" else builder.fcmp_ordered
        return builder.select(compare("<", a, b), b, a)

    return first(first, first), _by_line(emit)


@intrinsic
def as_floats(_: Any, whole: Any) -> Any:
    """Whole numbers, or a comparison's ones and zeros, as float32."""
    kind = _Lines("f32", whole.width, whole.height)
    convert = ir.IRBuilder.uitofp if whole.element == "i1" else ir.IRBuilder.sitofp
    return kind(whole), _by_line(lambda builder, line: convert(builder, line, kind.line))


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """A comparison of vectors as one number, with a bit for each lane."""

    def emit(builder: Any, line: Any) -> Any:
        return builder.zext(builder.bitcast(line, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), _by_line(emit)


@intrinsic
def widened(_: Any, singles: Any) -> Any:
    """A float32 vector as float64."""
    return _DOUBLES(singles), _by_line(lambda builder, line: builder.fpext(line, _DOUBLES.line))


@intrinsic
def reinterpreted(_: Any, vector: Any) -> Any:
    """The bits of a float32 vector as int32, or the reverse."""
    kind = _VECTOR_OF[types.float32] if vector == _INTS else _INTS
    return kind(vector), _by_line(lambda builder, line: builder.bitcast(line, kind.line))


def _repeated(builder: Any, kind: _Lines, number: Any) -> Any:
    first = builder.insert_element(kind.line(ir.Undefined), number, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, kind.width)(None))


def _line_at(builder: Any, kind: _Lines, cell: Any) -> Any:
    return builder.load(builder.bitcast(cell, kind.line.as_pointer()), align=4)


def _spreading(width: int) -> Any:
    def spread(_: Any, number: Any) -> Any:
        element = number if number in _VECTOR_OF else types.int32
        kind = _Lines(_VECTOR_OF[element].element, width)

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return _repeated(builder, kind, context.cast(builder, arguments[0], number, element))

        return kind(number), generate

    return intrinsic(spread)


def _loading(width: int) -> Any:
    def load(_: Any, array: Any, start: Any) -> Any:
        kind = _Lines(_VECTOR_OF[array.dtype].element, width)
        return kind(array, types.intp), lambda *call: _line_at(call[1], kind, item_address(*call))

    return intrinsic(load)


spread, spread_panel = _spreading(LANES), _spreading(PANEL)
"""spread(number) is a vector with `number` in every lane."""

load, load_panel = _loading(LANES), _loading(PANEL)
"""load(array, start) is `array.flat[start : start + LANES]`."""


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write what `load` or `load_panel` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = item_address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(cell, vector.line.as_pointer()), align=4)

    kind = _Lines(_VECTOR_OF[array.dtype].element, vector.width)
    return types.void(array, types.intp, kind), generate


@intrinsic
def places(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _INTS(), lambda *_: _INTS.line(list(range(LANES)))


def _reduced(vector: _Lines, name: str, flag: str = "", start: float | None = None) -> Any:
    """The signature and code of one of LLVM's reductions of a vector to a number."""
    result = next(number for number, kind in _VECTOR_OF.items() if kind == vector)

    def emit(builder: Any, line: Any) -> Any:
        arguments = [line] if start is None else [line.type.element(start), line]
        kind = ir.FunctionType(line.type.element, [argument.type for argument in arguments])
        full_name = f"llvm.vector.reduce.{name}.v{LANES}{vector.element}"
        function = cgutils.get_or_insert_function(builder.module, kind, full_name)
        return builder.call(function, arguments, fastmath=(flag,) if flag else ())

    return result(vector), _by_line(emit)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest number of a vector that holds no NaN."""
    return _reduced(vector, "smax") if vector == _INTS else _reduced(vector, "fmax", "nnan")


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's numbers, in no set order."""
    return _reduced(vector, "add") if vector == _INTS else _reduced(vector, "fadd", "reassoc", -0.0)


@intrinsic
def running_sum(_: Any, ints: Any) -> Any:
    """Each lane plus all before it, added over distances that double."""

    def emit(builder: Any, sums: Any) -> Any:
        for power in range(LANES.bit_length() - 1):
            sources = _INTS.line([LANES + lane - 2**power for lane in range(LANES)])
            sums = builder.add(sums, builder.shuffle_vector(_INTS.line(None), sums, sources))
        return sums

    return _INTS(_INTS), _by_line(emit)


def _tile_cells(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Pointers to `matrix[row + i, col]` for each line i, given (matrix, row, col) first."""
    kind, row, col = signature.args[0], arguments[1], arguments[2]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    indices = [[builder.add(row, row.type(line)), col] for line in range(TILE_HEIGHT)]
    return [cgutils.get_item_pointer(context, builder, kind, matrix, index) for index in indices]


def _tile_reader(lines: Callable[[Any, list[Any]], list[Any]]) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return cgutils.pack_array(builder, lines(builder, _tile_cells(context, builder, *call)))

    return intrinsic(lambda _, matrix, row, col: (_TILE(matrix, types.intp, types.intp), generate))


load_tile = _tile_reader(lambda b, cells: [_line_at(b, _TILE, cell) for cell in cells])
"""load_tile(matrix, row, col) is matrix[row : row + TILE_HEIGHT, col : col + TILE_WIDTH]."""

upright = _tile_reader(
    lambda b, cells: [
        _repeated(b, _TILE, b.load(b.gep(cells[0], [_INT32(line)]))) for line in range(TILE_HEIGHT)
    ]
)
"""upright(matrix, row, col) is matrix[row, col : col + TILE_HEIGHT] on end, repeated across."""

across = _tile_reader(lambda b, cells: [_line_at(b, _TILE, cells[0])] * TILE_HEIGHT)
"""across(matrix, row, col) is matrix[row, col : col + TILE_WIDTH], repeated down."""


@intrinsic
def zero_tile(_: Any) -> Any:
    return _TILE(), lambda *_: ir.ArrayType(_TILE.line, TILE_HEIGHT)(None)


@intrinsic
def whole_zero_tile(_: Any) -> Any:
    return _WHOLE_TILE(), lambda *_: ir.ArrayType(_WHOLE_TILE.line, TILE_HEIGHT)(None)


@intrinsic
def pair_products(_: Any, first: Any, second: Any) -> Any:
    """Read each cell of two tiles as a pair of int16, and give their dot products as int32."""

    def picked(builder: Any, a: Any, b: Any, lanes: range) -> Any:
        return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(list(lanes)))

    def emit(builder: Any, *lines: Any) -> Any:
        width = TILE_WIDTH
        shorts = [builder.bitcast(line, ir.VectorType(ir.IntType(16), 2 * width)) for line in lines]
        name = "avx512.pmaddw.d.512" if width == 32 else "avx2.pmadd.wd"
        if ("+avx512bw" if width == 32 else "+avx2") in _FEATURES:
            half = ir.VectorType(ir.IntType(16), width)
            kind = ir.FunctionType(ir.VectorType(_INT32, width // 2), [half, half])
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
            halves = [
                builder.call(function, [picked(builder, each, each, lanes) for each in shorts])
                for lanes in (range(width), range(width, 2 * width))
            ]
            return picked(builder, halves[0], halves[1], range(width))
        products = [
            builder.mul(
                *(builder.sext(picked(builder, s, s, lanes), _WHOLE_TILE.line) for s in shorts)
            )
            for lanes in (range(0, 2 * width, 2), range(1, 2 * width, 2))
        ]
        return builder.add(*products)

    return _WHOLE_TILE(_TILE, _TILE), _by_line(emit)


@intrinsic
def store_tile(_: Any, matrix: Any, row: Any, col: Any, tile: Any) -> Any:
    """Write what `load_tile` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for line, cell in enumerate(_tile_cells(context, builder, signature, arguments)):
            target = builder.bitcast(cell, _TILE.line.as_pointer())
            builder.store(builder.extract_value(arguments[3], line), target, align=4)

    return types.void(matrix, types.intp, types.intp, tile), generate
