"""Machine instructions that Numba does not emit by itself. Only kernels can call them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic

__all__ = ["add_pair", "leading_zeros", "prefetch", "trailing_zeros"]

_INT32 = ir.IntType(32)


@intrinsic
def add_pair(_: Any, pairs: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to both fields of `pairs[index]`, a record of two int64, in one vector addition."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        array = context.make_array(pairs)(context, builder, arguments[0])
        cell = cgutils.get_item_pointer(
            context, builder, pairs, array, arguments[1:2], boundscheck=context.enable_boundscheck
        )
        pair = ir.VectorType(ir.IntType(64), 2)(ir.Undefined)
        for lane, value in enumerate(arguments[2:]):
            pair = builder.insert_element(pair, value, _INT32(lane))
        cell = builder.bitcast(cell, pair.type.as_pointer())
        builder.store(builder.add(builder.load(cell, align=8), pair), cell, align=8)

    return types.void(pairs, types.uintp, types.int64, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. It reads nothing, so any index is safe."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, arguments[1:]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_near, is_data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, for_reading, keep_near, is_data])

    return types.void(array, types.uintp), generate
