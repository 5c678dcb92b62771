"""A model's columns, as a form or a schema describes them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from foldwise.data.table import Column
from foldwise.explanation.wording import cell_words
from foldwise.model.predictor import Predictor
from foldwise.schema.notation import is_plain


@dataclass(frozen=True)
class Input:
    """One value that a row gives, with a `typical` one and the `span` of training, if known.

    A "notation" is a number or a date that is written in the user's own way, such as 17:33.
    """

    name: str
    kind: Literal["number", "date", "datetime", "notation", "category", "text"]
    levels: tuple[str, ...] = ()
    typical: float | str | None = None
    span: str = ""


def inputs_of(predictor: Predictor) -> list[Input]:
    return list(_inputs(predictor))


def _inputs(predictor: Predictor) -> Iterator[Input]:
    summary = predictor.origin.summary
    quantiles = summary.quantiles if summary else None
    for at, column in enumerate(predictor.schema.columns):
        values = np.empty(0) if quantiles is None else quantiles[:, at]
        values = values[~np.isnan(values)]
        if column.is_text:
            yield Input(column.name, "text")
        elif column.kind == "categorical":
            commonest = np.bincount(values.astype(np.int64), minlength=1).argmax()
            level = column.levels[commonest] if column.levels else None
            yield Input(column.name, "category", column.levels, level)
        else:
            ends = [] if summary is None else [summary.low[at], summary.high[at]]
            span = " to ".join(cell_words(column, end) for end in ends if not math.isnan(end))
            yield _measure(column, values[len(values) // 2] if len(values) else None, span)


def _measure(column: Column, median: float | None, span: str) -> Input:
    if median is not None and column.kind == "date" and not column.has_time_of_day:
        median //= 1
    if not is_plain(column):
        written = None if median is None else cell_words(column, median)
        return Input(column.name, "notation", typical=written, span=span)
    if column.kind == "numeric":
        typical = None if median is None else float(cell_words(Column(column.name), median))
        return Input(column.name, "number", typical=typical, span=span)
    day = None if median is None else cell_words(Column(column.name, "date"), median // 1)
    if column.has_time_of_day:
        return Input(column.name, "datetime", typical=day and f"{day}T12:00:00", span=span)
    return Input(column.name, "date", typical=day, span=span)
