"""A table's columns as a model reads them, whatever their types in the database."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from foldwise.data.table import Column, Notation
from foldwise.export.sql.query import Query
from foldwise.export.sql.values import Value, call, cast
from foldwise.schema.apply import meanings
from foldwise.schema.cells import NA_FIGURES, missing_numbers
from foldwise.schema.numbers import DAYS, HOURS


class Input(NamedTuple):
    """A number or a day, null if missing; a text; or a code among `levels`, one past if missing."""

    value: Value
    levels: Sequence[str] = ()

    def coded_by(self, levels: Sequence[str], query: Query) -> "Input":
        if levels == self.levels:
            return self
        code_of = {level: code for code, level in enumerate(levels)}
        codes = enumerate(code_of.get(level, len(levels)) for level in self.levels)
        return Input(query.named(query.looked_up(self.value, codes, len(levels))), levels)


def read_column(query: Query, name: str, column: Column, missing: Sequence[str]) -> Input:
    given = query.given(name)
    text = cast(given, "TEXT")
    if query.dialect == "sqlite":
        text = text.followed_by("")  # This drops any collation, such as NOCASE.
    if column.is_text:
        return Input(query.named(query.case([(text.is_in("", *missing), None)], text)))
    if column.kind == "categorical":
        return Input(_code(query, query.named(text), column), column.levels)
    notation = column.notation or Notation(column.name)
    marks = sorted({*NA_FIGURES, *(each.lower() for each in (*missing, *notation.strays))})
    folded = call("LOWER", call("TRIM", text))
    known = call("TRIM", text)
    if column.kind == "date":
        value = query.case([(folded.is_in(*marks, "infinity", "-infinity"), None)], known)
        return Input(query.named(_days(query, given, query.named(value), column)))
    words = {"false": 0.0, "true": 1.0} | {word.lower(): code for word, code in notation.labels}
    tests = [
        (folded.is_in(*marks), None),
        *((folded.equals(w), float(n)) for w, n in words.items()),
    ]
    number = _number(query, given, query.case(tests, _parsed(query, given, known, column)))
    for mark in missing_numbers(tuple(missing)):
        number = query.named(call("NULLIF", number, mark)) if np.isfinite(mark) else number
    return Input(query.named(number))


def _code(query: Query, text: Value, column: Column) -> Value:
    codes = {level: code for level, code in column.level_codes.items() if "\0" not in level}
    exact = query.named(query.case(codes.items(), cast(None, "INT"), of=text))
    spellings = {level.strip().lower() for level in codes} | {"0", "1", "false", "true"}
    spellings |= {level + zeros for level in codes if level.isdigit() for zeros in (".0", ".00")}
    meant = sorted(meanings(spellings, column).items())
    others = [(spelling, column.level_codes[level]) for spelling, level in meant if level]
    folded = query.named(query.case([(exact.is_null(), call("LOWER", call("TRIM", text)))]))
    return query.named(call("COALESCE", exact, query.case(others, len(column.levels), of=folded)))


def _has_type(query: Query, given: Value, *kinds: str) -> Value:
    if query.dialect != "postgres":
        return call("TYPEOF", given).is_in(*kinds)
    return call("PG_TYPEOF", given).is_in(*(call("PG_TYPEOF", cast(None, each)) for each in kinds))


def _number(query: Query, given: Value, from_text: Value) -> Value:
    if query.dialect == "postgres":  # It casts no boolean to a number, so all go by their text.
        text = cast(given, "TEXT")
        typed = {
            ("DOUBLE", "INT", "BIGINT"): text,
            ("REAL",): cast(text, "REAL"),
            ("MONEY",): cast(cast(text, "MONEY"), "DECIMAL(38, 4)"),
        }
        tests = ((_has_type(query, given, *k), cast(v, "DOUBLE")) for k, v in typed.items())
        number = query.case(tests, from_text)
    else:
        is_text = _has_type(query, given, "text", "VARCHAR", "TIME", "TIME_NS", "INTERVAL")
        number = query.case([(is_text, from_text)], cast(given, "DOUBLE"))
    if query.dialect == "sqlite":  # It has no NaN.
        return number
    return call("NULLIF", query.named(number), cast("NaN", "DOUBLE"))


def _parsed(query: Query, given: Value, text: Value, column: Column) -> Value:
    """The number in a text. Unless training says otherwise, times are hours, and spans days."""
    number, unit = cast(text, "DOUBLE"), column.notation and column.notation.unit
    if query.dialect == "sqlite":
        # It casts any text, so "$12" would be 0. Only a plain number equals its cast.
        number = query.case([(number.equals(text), number)], _failure(column, "numbers", text))
        seconds = call("STRFTIME", "%s", cast("1970-01-01 ", "TEXT").followed_by(text))
    else:
        seconds = _epoch(cast(text, "INTERVAL"))
    is_span, is_time = _has_type(query, given, "INTERVAL"), call("SUBSTR", text, 3, 1).equals(":")
    units = [(is_span, 3600.0 if unit == HOURS else 86400.0)]
    units += [(is_time, 86400.0 if unit == DAYS else 3600.0)]
    spans = query.case((test, cast(seconds, "DOUBLE") / each) for test, each in units)
    return call("COALESCE", spans, number)


def _epoch(time: Value) -> Value:
    return Value(exp.Extract(this=exp.var("EPOCH"), expression=time.node))


def _failure(column: Column, wanted: str, text: Value) -> Value:
    """SQLite has no way to raise an error in a SELECT but a bad argument, which it quotes."""
    message = cast(f"Column {column.name!r} must hold plain {wanted}, not ", "TEXT")
    return call("JSON_EXTRACT", "{}", message.followed_by(text))


def _days(query: Query, given: Value, text: Value, column: Column) -> Value:
    """Days since 1970, rounded as they are in training."""
    if query.dialect == "sqlite":
        whole = call("STRFTIME", "%s", text if column.in_utc else call("SUBSTR", text, 1, 19))
        is_iso = call("SUBSTR", text, 5, 1).equals("-")  # A bare number would be a Julian day.
        whole = call("COALESCE", query.case([(is_iso, whole)]), _failure(column, "dates", text))
        rest = call("SUBSTR", text, 20)
        fraction = query.case([(".", cast(rest, "DOUBLE"))], 0.0, of=call("SUBSTR", rest, 1, 1))
        seconds = cast(whole, "DOUBLE") + fraction
    else:
        zoned, plain = (_epoch(cast(text, kind)) for kind in ("TIMESTAMPTZ", "TIMESTAMP"))
        is_zoned = _has_type(query, given, "TIMESTAMP WITH TIME ZONE")
        seconds = cast(query.case([(is_zoned, zoned)], plain), "DOUBLE")
    return call("ROUND", seconds * 1e6) / 86_400e6
