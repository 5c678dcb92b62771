"""Counters that kernels on several threads share: the cells of a C-ordered int64 array.

A thread that sees a counter's new value also sees all that its writer wrote before.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from foldwise.runtime.jit.instructions import item_address


@intrinsic
def atomic_load(_: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(item_address(context, builder, *call), "acquire", 8)

    return types.int64(counters, types.intp), generate


@intrinsic
def atomic_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Return the counter's new value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = item_address(context, builder, signature, arguments)
        return builder.add(builder.atomic_rmw("add", cell, arguments[2], "acq_rel"), arguments[2])

    return types.int64(counters, types.intp, types.int64), generate


@intrinsic
def atomic_store(_: Any, counters: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = item_address(context, builder, signature, arguments)
        builder.store_atomic(arguments[2], cell, "release", 8)

    return types.void(counters, types.intp, types.int64), generate


@intrinsic
def compare_and_swap(_: Any, counters: Any, index: Any, old: Any, new: Any) -> Any:
    """Set the counter to `new` if it is `old`, and return whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = item_address(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(cell, *arguments[2:], "acq_rel", "acquire"), 1)

    return types.boolean(counters, types.intp, types.int64, types.int64), generate


@intrinsic
def pause(_: Any) -> Any:
    """Tell the processor that this loop only waits, so that it favours a core's other thread."""

    def generate(_: Any, builder: Any, *__: Any) -> None:
        if binding.get_process_triple().startswith("x86_64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause")
            builder.call(function, [])

    return types.void(), generate
