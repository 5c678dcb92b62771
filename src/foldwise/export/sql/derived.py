"""Derived columns in SQL."""

import math
import sys
from collections.abc import Iterator

import numpy as np

from foldwise.data.options import WRAPPING
from foldwise.export.sql.inputs import Input
from foldwise.export.sql.query import Query
from foldwise.export.sql.values import Value, call, cast
from foldwise.features.arithmetic import Arithmetic
from foldwise.features.categories import LevelStatistics
from foldwise.features.dates import SECONDS_A_DAY, CalendarParts
from foldwise.features.options import TickedOptions
from foldwise.features.transformer import Transformer

_LOG_LARGEST, _LOG_SMALLEST = math.log(sys.float_info.max) - 1e-9, math.log(sys.float_info.min)
_REPLACEMENTS_A_STEP = 10


def derived_inputs(query: Query, transformer: Transformer, given: list[Input]) -> list[Input]:
    schema = transformer.schema
    given = [each.coded_by(c.levels, query) for each, c in zip(given, schema.columns, strict=True)]
    inputs = [given[at] for at in transformer.kept]
    for step in transformer.steps:
        match step:
            case Arithmetic():
                values = _arithmetic(query, step, given)
            case CalendarParts():
                values = _calendar_parts(query, step, given[step.column].value)
            case LevelStatistics():
                values = _level_statistics(query, step, [given[at] for at in step.source])
            case TickedOptions():
                separator = str(schema.columns[step.column].separator)
                values = _ticked_options(query, step, given[step.column].value, separator)
        for value, column in zip(values, step.columns(schema), strict=True):
            if column.levels:
                value = call("COALESCE", cast(value, "INT"), len(column.levels))
            inputs.append(Input(query.named(value), column.levels))
    return inputs


def _arithmetic(query: Query, step: Arithmetic, given: list[Input]) -> Iterator[Value]:
    """PostgreSQL raises an error for a ratio that is too large or too small for a double."""
    for first, second, is_ratio in zip(step.left, step.right, step.is_ratio, strict=True):
        left, right = given[first].value, given[second].value
        top, bottom = (
            query.named(call("LN", call("NULLIF", call("ABS", x), 0))) for x in (left, right)
        )
        odd = [(right.equals(0), None), (top - bottom > _LOG_LARGEST, None)]
        ratio = query.case([*odd, (top - bottom < _LOG_SMALLEST, 0.0)], left / right)
        yield ratio if is_ratio else left - right


def _calendar_parts(query: Query, step: CalendarParts, days: Value) -> Iterator[Value]:
    """By arithmetic, which is the same in every engine. Years are counted from 1 March."""

    def whole(value: Value, unit: int) -> Value:
        return call("FLOOR", value / float(unit))

    def rest(value: Value, unit: int) -> Value:
        return query.named(value - whole(value, unit) * unit)

    seconds = query.named(call("ROUND", days * SECONDS_A_DAY))
    day = query.named(whole(seconds, SECONDS_A_DAY))
    in_cycle = rest(day + 719_468, 146_097)  # The calendar repeats every 400 years.
    leap_days = whole(in_cycle, 1460) - whole(in_cycle, 36_524) + whole(in_cycle, 146_096)
    year = query.named(whole(in_cycle - leap_days, 365))
    in_year = query.named(in_cycle - year * 365 - whole(year, 4) + whole(year, 100))
    month = whole(in_year * 5 + 2, 153)
    parts = {
        "time of day": rest(seconds, SECONDS_A_DAY) / 3600.0,
        "hour": whole(rest(seconds, SECONDS_A_DAY), 3600),
        "weekday": rest(day + 3, 7),
        "day of month": in_year - whole(month * 153 + 2, 5) + 1,
        "month": rest(month + 2, 12),
    }
    return (parts[part] for part in step.parts)


def _level_statistics(query: Query, step: LevelStatistics, read: list[Input]) -> Iterator[Value]:
    keys, code = step.keys, read[0].value
    if len(read) == 2:  # Here a missing value has a code too, so the digits have one more.
        n_levels = len(read[1].levels)
        keys = keys + keys // max(n_levels, 1)
        code = query.named(cast(code, "BIGINT") * (n_levels + 1) + read[1].value)
    for each in np.transpose(step.statistics):
        yield query.looked_up(code, zip(keys.tolist(), each, strict=True), 0.0)


def _ticked_options(query: Query, step: TickedOptions, text: Value, sign: str) -> Iterator[Value]:
    """Options are compared without any of the signs that may wrap them, and without case."""
    # LOWER may know only ASCII.
    letters = sorted({each for option in step.options for each in option if not each.isascii()})
    pairs = [*((each, "") for each in WRAPPING), ("ß", "ss"), ("ς", "\u03c3")]
    pairs += [(each.upper(), each) for each in letters if each.upper() != each]
    cell = call("LOWER", cast(sign, "TEXT").followed_by(text).followed_by(sign))
    for at, (old, new) in enumerate(pairs):
        cell = call("REPLACE", cell if at % _REPLACEMENTS_A_STEP else query.named(cell), old, new)
    cell, find = query.named(cell), "INSTR" if query.dialect == "sqlite" else "STRPOS"
    for option in step.options:
        bare = "".join(each for each in option if each not in WRAPPING)
        yield query.case(
            [(cell.is_null(), None), (call(find, cell, sign + bare + sign) > 0, 1.0)], 0.0
        )
