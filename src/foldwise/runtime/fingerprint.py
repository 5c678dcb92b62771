"""A digest of any Python value, by which finished work is recognised."""

import hashlib
import inspect
import pickle
import sys
import uuid
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, SimpleNamespace
from typing import Any


def fingerprint(value: Any) -> str:
    """The same in every process while the value and the code of its classes stay the same.

    A value that cannot be pickled gets a digest that nothing else has.
    """
    digest = hashlib.sha256()
    pickler = _CodePickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # No memo, which would tell equal objects from identical ones.
    try:
        pickler.dump(value)
    except Exception:
        return uuid.uuid4().hex[:24]
    return digest.hexdigest()[:24]


class _CodePickler(pickle.Pickler):
    """A pickler that writes what a function or class does, where a pickle has only its name."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, FunctionType | type) or value.__module__ in (
            "builtins",
            "copyreg",
        ):
            return NotImplemented
        package = sys.modules.get(value.__module__.partition(".")[0])
        parts: list[Any] = [value.__module__, value.__qualname__]
        if version := getattr(package, "__version__", None):
            parts.append(str(version))
        else:
            parts.append(_code_of(value))
        if isinstance(value, FunctionType):
            parts.append([cell.cell_contents for cell in value.__closure__ or ()])
            named = (value.__globals__.get(name) for name in value.__code__.co_names)
            parts.append([each for each in named if isinstance(each, int | float | str)])
        return list, (parts,)


@lru_cache(256)
def _code_of(value: Any) -> Any:
    with suppress(OSError, TypeError):
        return inspect.getsource(value)
    functions = [value] if isinstance(value, FunctionType) else vars(value).values()
    codes = [each.__code__ for each in functions if isinstance(each, FunctionType)]
    return [
        (code.co_code, code.co_names, [repr(c) for c in code.co_consts if not inspect.iscode(c)])
        for code in codes
    ]
