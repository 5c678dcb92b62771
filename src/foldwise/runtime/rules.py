"""Rules for parameters, each able to say what it allows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """A test of a parameter's value, with the words for what it allows."""

    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
        )

    def check(self, name: str, value: Any) -> None:
        if not self.allows(value):
            raise ValueError(f"{name} must be {self.description}, not {value!r}.")


def whole(low: int, high: float = math.inf) -> Rule:
    span = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
    return Rule(
        f"a whole number {span}", lambda value: _is(value, Integral) and low <= value <= high
    )


def number(low: float = -math.inf, high: float = math.inf, ends: str = "()") -> Rule:
    """A real number in an interval. `ends` gives its brackets, as in "(]"."""

    def allows(value: Any) -> bool:
        return (
            _is(value, Real)
            and (low <= value if ends[0] == "[" else low < value)
            and (value <= high if ends[1] == "]" else value < high)
        )

    return Rule(f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}", allows)


def one_of(*options: str) -> Rule:
    description = ("one of " if len(options) > 1 else "") + ", ".join(map(repr, options))
    return Rule(description, lambda value: isinstance(value, str) and value in options)


def _is(value: Any, kind: type) -> bool:
    return type(value) is int or (isinstance(value, kind) and not isinstance(value, bool))


NONE = Rule("None", lambda value: value is None)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Rule("a function", callable)
POSITIVE = number(0)
NON_NEGATIVE = number(0, ends="[)")
SEED = (
    NONE
    | whole(0, 2**32 - 1)
    | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState))
)
JOBS = NONE | Rule("a whole number other than 0", lambda value: _is(value, Integral) and value != 0)
CLASS_WEIGHT = (
    NONE
    | one_of("balanced")
    | Rule("a dict of class to weight", lambda value: isinstance(value, Mapping))
)


def as_seed(random_state: Any) -> int:
    """A whole number for what `SEED` allows. None draws from NumPy's global state."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int((random_state or np.random).randint(2**31 - 1))
