"""An additive model as a table of points."""

from itertools import pairwise, product

import numpy as np
import polars as pl

from foldwise.classifiers.additive.shapes import Binning
from foldwise.classifiers.fitted import Fitted
from foldwise.classifiers.trees.form import Trees
from foldwise.classifiers.trees.outline import number_text
from foldwise.data.table import Column
from foldwise.schema.notation import is_plain

_MISSING = "(missing)"


def scorecard(fitted: Fitted[Trees]) -> pl.DataFrame:
    shapes, schema = fitted.record.shapes, fitted.schema
    n_outputs = shapes[0].scores.shape[-1]
    names, ranges = ["(base)"], ["every row"]
    for shape in shapes:
        sides = [range_names(each, schema.columns[each.column]) for each in shape.binnings]
        names += [shape.name(schema)] * shape.weights.size
        ranges += map(" & ".join, product(*sides))
    points = np.vstack(
        [fitted.form.base[-n_outputs:], *(shape.scores.reshape(-1, n_outputs) for shape in shapes)]
    )
    card = {"column": names * n_outputs, "range": ranges * n_outputs, "points": points.T.ravel()}
    if n_outputs > 1:
        card["class"] = [str(label) for label in fitted.classes[fitted.present] for _ in names]
    return pl.DataFrame(card)


def range_names(binning: Binning, column: Column) -> list[str]:
    """Each bin in words. Numbers are written in full, so that they decide as the model does."""
    if column.kind == "categorical":
        groups: list[list[str]] = [[] for _ in range(binning.size - 1)]
        for level, number in zip(column.levels, binning.level_bins, strict=True):
            groups[number].append(level)
        return [*(g[0] if len(g) == 1 else f"{{{', '.join(g)}}}" for g in groups), _MISSING]
    is_spelt = column.kind == "date" or not is_plain(column)
    edges = [
        number_text(column, edge) if is_spelt else repr(edge).removesuffix(".0")
        for edge in binning.edges.tolist()
    ]
    if not edges:
        return ["any value", _MISSING]
    between = (f"> {low} and <= {high}" for low, high in pairwise(edges))
    return [f"<= {edges[0]}", *between, f"> {edges[-1]}", _MISSING]
