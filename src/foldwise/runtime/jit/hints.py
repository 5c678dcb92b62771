"""Hints that make a large kernel quicker to compile."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):
    """Numba's type of a pointer to a named tuple."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"foldwise.Reference({target})")

    @property
    def key(self) -> Any:
        return self.target


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    """How LLVM holds a reference."""

    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    """The types of a reference's fields."""

    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.target[kind.target.fields.index(name)]


@lower_getattr_generic(_Reference)
def _read_field(_: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name)))


@intrinsic
def reference_to(_: Any, fields: Any) -> Any:
    """Stands for a named tuple, until the borrowing kernel that calls this returns.

    Numba copies a whole tuple wherever one field is read, and LLVM is slow to undo that.
    """

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Reference(fields)(fields), generate


@intrinsic
def keep_compact(_: Any) -> Any:
    """Stop LLVM from unrolling the calling kernel's loops, of which most are short or rare."""

    def generate(_: Any, builder: Any, *__: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), generate
