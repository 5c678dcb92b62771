"""SQLGlot's expressions, with Python's operators. SQLGlot's own would copy both operands."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
from sqlglot import exp


def _operator(kind: Any, **more: Any) -> Callable[["Value", Any], "Value"]:
    def apply(left: "Value", right: Any) -> "Value":
        is_compared = issubclass(kind, exp.Predicate)
        return Value(kind(this=operand(left), expression=operand(right, is_compared), **more))

    return apply


class Value:
    """An expression. Beside it a float is a double, and an int an integer."""

    def __init__(self, node: Any) -> None:
        self.node = node

    __add__, __sub__, __mul__ = _operator(exp.Add), _operator(exp.Sub), _operator(exp.Mul)
    __truediv__ = _operator(exp.Div, typed=True)  # Only doubles are divided.
    __lt__, __le__ = _operator(exp.LT), _operator(exp.LTE)
    __gt__, __ge__ = _operator(exp.GT), _operator(exp.GTE)
    __and__, __lshift__ = _operator(exp.BitwiseAnd), _operator(exp.BitwiseLeftShift)
    equals, followed_by = _operator(exp.EQ), _operator(exp.DPipe)

    def is_null(self) -> "Value":
        return Value(exp.Is(this=operand(self), expression=exp.Null()))

    def is_in(self, *choices: Any) -> "Value":
        return Value(exp.In(this=operand(self), expressions=[*map(node_of, choices)]))


def call(function: str, *arguments: Any) -> Value:
    return Value(exp.Anonymous(this=function, expressions=[*map(node_of, arguments)]))


def cast(value: Any, kind: str) -> Value:
    return Value(exp.Cast(this=node_of(value), to=_type(kind)))


@cache
def _type(name: str) -> exp.DataType:
    return exp.DataType.build(name, "postgres")


def operand(value: Any, is_compared: bool = False) -> Any:
    node = node_of(value, is_compared)
    return exp.Paren(this=node) if isinstance(node, exp.Binary) else node


def node_of(value: Any, is_compared: bool = False) -> Any:
    if isinstance(value, Value):
        return value.node
    if not isinstance(value, float):
        return exp.convert(value.item() if isinstance(value, np.generic) else value)
    text = repr(float(value))
    # SQLite may misread the shortest digits by one bit, which moves a value on a threshold.
    if is_compared and Decimal(text) != Decimal(value):
        text = f"{value:.17e}"
    # With no exponent, DuckDB would take it for a decimal.
    return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
