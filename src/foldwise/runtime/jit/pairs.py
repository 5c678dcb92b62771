"""Vector arithmetic on C-ordered arrays of *pairs*: records of two int64.

A *run* is RUN neighbouring pairs held as one vector, and two runs support `+` and `-`. No bounds
are checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from foldwise.runtime.jit.instructions import item_address
from foldwise.runtime.jit.simd import LANES, _Lines

RUN = 4

_INT32 = ir.IntType(32)
_ONE, _RUN = _Lines("i64", 2), _Lines("i64", 2 * RUN)
_PAIR, _INTS, _FLOATS = _ONE.line, _Lines("i32"), _Lines("f32")


def _address(kind: Any, context: Any, builder: Any, *call: Any) -> Any:
    """A pointer to a `kind` that starts at `pairs[index]`, given (pairs, index) first."""
    return builder.bitcast(item_address(context, builder, *call), kind.as_pointer())


def _loading(kind: Any) -> Any:
    return lambda *call: call[1].load(_address(kind, *call), align=8)


def _pair(builder: Any, first: Any, second: Any) -> Any:
    pair = builder.insert_element(_PAIR(ir.Undefined), first, _INT32(0))
    return builder.insert_element(pair, second, _INT32(1))


def _picked(builder: Any, vector: Any, lanes: Any) -> Any:
    """The given lanes of `vector`. Those past its end are zero."""
    lanes = list(lanes)
    return builder.shuffle_vector(
        vector, vector.type(None), ir.VectorType(_INT32, len(lanes))(lanes)
    )


@intrinsic
def load_pair(_: Any, pairs: Any, index: Any) -> Any:
    return _ONE(pairs, types.uintp), _loading(_PAIR)


@intrinsic
def add_pair(_: Any, pairs: Any, twice: Any, pair: Any) -> Any:
    """Add to `pairs[twice // 2]`. An address can scale by 8 bytes, but not by 16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = item_address(context, builder, signature, (arguments[0], _INT32(0)))
        field = builder.gep(builder.bitcast(data, _PAIR.element.as_pointer()), arguments[1:2])
        cell = builder.bitcast(field, _PAIR.as_pointer())
        builder.store(builder.add(builder.load(cell, align=8), arguments[2]), cell, align=8)

    return types.void(pairs, types.uintp, _ONE), generate


@intrinsic
def first_of(_: Any, run: Any) -> Any:
    """The two fields of a run's first pair."""
    fields = types.UniTuple(types.int64, 2)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        both = [builder.extract_element(arguments[0], _INT32(lane)) for lane in (0, 1)]
        return context.make_tuple(builder, fields, both)

    return fields(_RUN), generate


@intrinsic
def zero_run(_: Any) -> Any:
    return _RUN(), lambda *_: _RUN.line(None)


@intrinsic
def load_run(_: Any, pairs: Any, start: Any) -> Any:
    """`pairs[start : start + RUN]`."""
    return _RUN(pairs, types.intp), _loading(_RUN.line)


@intrinsic
def store_run(_: Any, pairs: Any, start: Any, run: Any) -> Any:
    """Write what `load_run` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(_RUN.line, context, builder, signature, arguments)
        builder.store(arguments[2], address, align=8)

    return types.void(pairs, types.intp, _RUN), generate


@intrinsic
def running_totals(_: Any, run: Any) -> Any:
    """Each pair plus those before it, and the last of these totals repeated."""
    both = types.UniTuple(_RUN, 2)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        totals = arguments[0]
        for lanes in ([8, 9, 0, 1, 8, 9, 4, 5], [8, 9, 8, 9, 2, 3, 2, 3]):
            totals = builder.add(totals, _picked(builder, totals, lanes))
        return context.make_tuple(builder, both, [totals, _picked(builder, totals, [6, 7] * RUN)])

    return both(_RUN), generate


@intrinsic
def load_fields(_: Any, pairs: Any, start: Any, first: Any, second: Any, mask: Any) -> Any:
    """`pairs[start : start + LANES]`, each plus (first, second), as three vectors.

    They are both fields in float32, each within two roundings, and the second field `& mask`.
    Few processors convert vectors of int64, so the halves are converted apart.
    """
    fields = types.Tuple([_FLOATS, _FLOATS, _INTS])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(_PAIR.element, 2 * LANES)
        found = builder.load(_address(kind, context, builder, signature, arguments), align=8)
        added = _picked(builder, _pair(builder, *arguments[2:4]), [0, 1] * LANES)
        halves = builder.bitcast(builder.add(found, added), ir.VectorType(_INT32, 4 * LANES))
        vectors = []
        for field in (0, 2):
            low, high = (_picked(builder, halves, range(field + i, 4 * LANES, 4)) for i in (0, 1))
            high = builder.sub(high, builder.ashr(low, _INTS.line([31] * LANES)))  # Low is signed.
            small, large = (builder.sitofp(half, _FLOATS.line) for half in (low, high))
            large = builder.fmul(large, _FLOATS.line([2.0**32] * LANES), flags=("contract",))
            vectors.append(builder.fadd(large, small, flags=("contract",)))
        masks = builder.insert_element(_INTS.line(None), arguments[4], _INT32(0))
        vectors.append(builder.and_(low, _picked(builder, masks, [0] * LANES)))
        return context.make_tuple(builder, fields, vectors)

    return fields(pairs, types.intp, types.int64, types.int64, types.int32), generate
