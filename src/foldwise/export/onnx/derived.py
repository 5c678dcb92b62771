"""Derived columns as ONNX operators. Words have none: ONNX cannot normalise or split a text."""

import numpy as np
from onnx import TensorProto

from foldwise.data.table import Schema
from foldwise.export.onnx.columns import Columns
from foldwise.export.onnx.graph import ML, Graph, Value
from foldwise.features.arithmetic import Arithmetic
from foldwise.features.categories import LevelStatistics
from foldwise.features.dates import FARTHEST_DAY, SECONDS_A_DAY, CalendarParts, date_part
from foldwise.features.transformer import Transformer
from foldwise.runtime.messages import Message, Setting, listed

_CALENDAR_CYCLE = 146_097  # The days in 400 years, after which dates and weekdays repeat.


def refuse_texts(schema: Schema) -> None:
    if names := [column.name for column in schema.columns if column.is_text]:
        raise ValueError(
            Message(
                f"The model reads the words or options in column {listed(names)}, which ONNX has "
                "no operators for. Fit it again without them: leave the column out with ",
                Setting("drop", column=names[0]),
                ", or read it as categories with ",
                Setting("text", (False,), names[0]),
                ".",
            )
        )


def derived_inputs(transformer: Transformer, graph: Graph) -> list[Value]:
    """An (n, 1) value for each output column: doubles, or strings for a category."""
    columns = Columns(graph, transformer.schema)
    inputs = [columns.given(at) for at in transformer.kept]
    for step in transformer.steps:
        match step:
            case Arithmetic():
                inputs += _arithmetic(step, columns)
            case CalendarParts():
                inputs += _calendar_parts(step, columns)
            case LevelStatistics():
                inputs += _level_statistics(step, columns)
    return inputs


def _arithmetic(step: Arithmetic, columns: Columns) -> list[Value]:
    inputs = []
    for left, right, is_ratio in zip(step.left, step.right, step.is_ratio, strict=True):
        result = columns.given(left).apply("Div" if is_ratio else "Sub", columns.given(right))
        inputs.append(columns.graph.where(result.apply("IsInf"), np.nan, result))
    return inputs


def _calendar_parts(step: CalendarParts, columns: Columns) -> list[Value]:
    graph, days, inputs = columns.graph, columns.given(step.column), []
    is_known = days.apply("Abs") < FARTHEST_DAY
    moments = (graph.where(is_known, days, 0.0) * float(SECONDS_A_DAY)).apply("Round")
    whole = (moments / float(SECONDS_A_DAY)).apply("Floor")
    hours = (moments - whole * float(SECONDS_A_DAY)) / 3600.0
    in_cycle = whole.apply("Cast", to=TensorProto.INT64).apply("Mod", _CALENDAR_CYCLE)
    for part, column in zip(step.parts, step.columns(columns.schema), strict=True):
        value = hours
        if part not in ("time of day", "hour"):
            by_day = date_part(np.arange(float(_CALENDAR_CYCLE)), part).astype(np.uint8)
            value = graph.constant(by_day).take(in_cycle, axis=0).as_double()
        value = graph.where(is_known, value, float(len(column.levels)) if column.levels else np.nan)
        if column.levels:
            levels = graph.constant(np.array([*column.levels, ""], dtype=object))
            value = levels.take(value.apply("Cast", to=TensorProto.INT64), axis=0)
        inputs.append(value)
    return inputs


def _level_statistics(step: LevelStatistics, columns: Columns) -> list[Value]:
    graph, counts = columns.graph, columns.schema.level_counts[list(step.source)]
    keys, found = step.keys, columns.codes(step.source[0])
    if len(step.source) == 2:  # Here a missing value has a code too, so the digits have one more.
        keys = keys + keys // max(counts[1], 1)
        found = found * int(counts[1] + 1) + columns.codes(step.source[1])
    places = found.apply(
        "LabelEncoder",
        domain=ML,
        keys_int64s=[*keys.tolist(), -1],
        values_int64s=range(len(keys) + 1),
        default_int64=len(keys),
    )
    return [graph.constant(np.append(each, 0.0)).take(places, axis=0) for each in step.statistics.T]
