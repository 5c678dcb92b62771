"""Machine instructions that Numba does not emit by itself. Only kernels can call them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic

from foldwise.runtime.jit.compiling import inline_kernel

__all__ = [
    "bytes_between",
    "count_ones",
    "item_address",
    "items_from",
    "leading_zeros",
    "prefetch",
    "trailing_zeros",
    "word_at",
]

_INT32 = ir.IntType(32)


def item_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """For an intrinsic that is given (array, index) first, a pointer to `array.flat[index]`."""
    kind, data = signature.args[0], arguments[0]
    if isinstance(kind, types.Array):  # Otherwise it comes from `items_from`.
        data = context.make_array(kind)(context, builder, data).data
    return builder.gep(data, arguments[1:2])


@intrinsic
def bytes_between(_: Any, array: Any, start: Any, low: Any, high: Any) -> Any:
    """A word whose bit i says whether `low <= array[start + i] <= high`. It reads 64 bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(ir.IntType(8), 64)
        address = item_address(context, builder, signature, arguments)
        found = builder.load(builder.bitcast(address, line.as_pointer()), align=1)
        ends = (builder.insert_element(line(None), end, _INT32(0)) for end in arguments[2:])
        lows, highs = (builder.shuffle_vector(e, e, ir.VectorType(_INT32, 64)(None)) for e in ends)
        inside = builder.icmp_unsigned("<=", builder.sub(found, lows), builder.sub(highs, lows))
        return builder.bitcast(inside, ir.IntType(64))

    return types.uint64(array, types.intp, types.uint8, types.uint8), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. It reads nothing, so any index is safe."""

    def generate(context: Any, builder: Any, *call: Any) -> None:
        address = builder.bitcast(item_address(context, builder, *call), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_near, is_data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, for_reading, keep_near, is_data])

    return types.void(array, types.uintp), generate


@intrinsic
def count_ones(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@intrinsic
def word_at(_: Any, items: Any, offset: Any) -> Any:
    """The uint32 that begins at byte `offset` of `items_from` an array of bytes, as an int64."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if isinstance(items, types.Array):
            array = context.make_array(items)(context, builder, arguments[0])
            cell = cgutils.get_item_pointer(
                context, builder, items, array, arguments[1:], boundscheck=True
            )
        else:
            cell = builder.gep(arguments[0], arguments[1:])
        word = builder.load(builder.bitcast(cell, _INT32.as_pointer()), align=1)
        return builder.zext(word, ir.IntType(64))

    return types.int64(items, types.intp), generate


@intrinsic
def _pointer_to(_: Any, array: Any, start: Any) -> Any:
    return types.CPointer(array.dtype)(array, types.intp), item_address


@inline_kernel
def _slice_from(array: Any, start: int) -> Any:
    return array[start:]


items_from = _slice_from if config.BOUNDSCHECK else _pointer_to
"""items_from(array, start) is array[start:] with no length, for indices of 32 bits or more.

A bare pointer is quicker to compile and takes one register. Under NUMBA_BOUNDSCHECK it is a slice.
"""
