"""Sixteen numbers that a kernel holds in registers and treats as one, on any processor.

Numba vectorises only a loop's innermost level, which is too short in a small node. Vectors of one
kind support `+ - *`, `<` and `==`, and floats also `/`. Whole numbers have 32 bits.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16

_INT32 = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, element: str) -> None:
        self.element = element
        super().__init__(f"foldwise.Vector({element})")


_INTS, _FLOATS, _MASK = _Vector("i32"), _Vector("f64"), _Vector("i1")
_ELEMENTS = {"i32": _INT32, "f64": ir.DoubleType(), "i1": ir.IntType(1)}


def _machine_type(kind: _Vector) -> Any:
    return ir.VectorType(_ELEMENTS[kind.element], WIDTH)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _machine_type(kind))


def _define(
    operation: Callable[..., Any], for_ints: str, for_floats: str, comparison: str = ""
) -> None:
    """Give two vectors an operator, by the names of the builder's methods for it."""

    @type_callable(operation)
    def result_type(_: Any) -> Any:
        def typer(first: Any, second: Any) -> Any:
            if isinstance(first, _Vector) and first == second:
                return _MASK if comparison else first
            return None

        return typer

    @lower_builtin(operation, _Vector, _Vector)
    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit = getattr(builder, for_floats if signature.args[0] == _FLOATS else for_ints)
        return emit(comparison, *arguments) if comparison else emit(*arguments)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.lt, "icmp_signed", "fcmp_ordered", "<")
_define(operator.eq, "icmp_signed", "fcmp_ordered", "==")


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """A vector with `number` in every place."""
    kind, element = (_FLOATS, number) if number == types.float64 else (_INTS, types.int32)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = context.cast(builder, arguments[0], number, element)
        first = builder.insert_element(_machine_type(kind)(ir.Undefined), value, _INT32(0))
        return builder.shuffle_vector(first, first, _machine_type(_INTS)(None))

    return kind(number), generate


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, arguments[1:2]), _machine_type(_INTS).as_pointer())


@intrinsic
def loaded(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]`, all of which must exist, of an int32 array."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=4)

    return _INTS(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, ints: Any) -> Any:
    """Write what `loaded` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, ints), generate


@intrinsic
def places(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _INTS(), lambda *_: _machine_type(_INTS)(list(range(WIDTH)))


@intrinsic
def as_floats(_: Any, ints: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], _machine_type(_FLOATS))

    return _FLOATS(ints), generate


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return chosen(mask, chosen, other), lambda _, builder, __, arguments: builder.select(*arguments)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest number of a vector that holds no NaN."""
    name, result = ("fmax", types.float64) if vector == _FLOATS else ("smax", types.int32)

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_ELEMENTS[vector.element], [_machine_type(vector)])
        full_name = f"llvm.vector.reduce.{name}.v{WIDTH}{vector.element}"
        function = cgutils.get_or_insert_function(builder.module, kind, full_name)
        return builder.call(function, arguments, fastmath=("nnan",) if vector == _FLOATS else ())

    return result(vector), generate


@intrinsic
def last(_: Any, ints: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], _INT32(WIDTH - 1))

    return types.int32(ints), generate


def _running(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Combine each place with all before it, over distances that double."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        ints, kind = arguments[0], _machine_type(_INTS)
        for power in range(WIDTH.bit_length() - 1):
            sources = kind([WIDTH + place - 2**power for place in range(WIDTH)])
            ints = combine(builder, ints, builder.shuffle_vector(kind(None), ints, sources))
        return ints

    return _INTS(_INTS), generate


@intrinsic
def running_sum(_: Any, ints: Any) -> Any:
    return _running(lambda builder, a, b: builder.add(a, b))


@intrinsic
def running_largest(_: Any, ints: Any) -> Any:
    """For numbers that are not negative."""
    return _running(lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), b, a))
