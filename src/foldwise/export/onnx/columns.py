"""The graph's inputs, and their preparation into features."""

from typing import Any

import numpy as np

from foldwise.data.encoding import Encoding
from foldwise.data.fences import Fences
from foldwise.data.table import Schema, as_array
from foldwise.export.onnx.graph import ML, Graph, Value
from foldwise.runtime.arrays import Floats, Ints

_MOST_CONSTANT_CELLS = 2**28  # A file holds 2 GB.


def as_constant(kept_rows: Any) -> Floats:
    """A model's training rows, which the graph holds densely even if the model does not."""
    n_rows, n_columns = kept_rows.shape
    if n_rows * n_columns > _MOST_CONSTANT_CELLS:
        raise ValueError(
            f"ONNX would hold this model's {n_rows:,} rows of {n_columns:,} features densely, "
            "which is over its limit of 2 GB. Export a linear model, or use the model file."
        )
    return as_array(kept_rows)


class Columns:
    """The inputs as one estimator reads them: categories are coded by its own training levels.

    `inputs` are the graph's own, unless columns are derived from those.
    """

    def __init__(self, graph: Graph, schema: Schema, inputs: list[Value] | None = None) -> None:
        self.graph, self.schema = graph, schema
        self._inputs = inputs or [Value(graph, name) for name in schema.names]
        self._codes: dict[int, Value] = {}

    def given(self, column: int) -> Value:
        return self._inputs[column]

    def numbers(self, columns: Ints, fences: Fences | None = None) -> Value:
        numbers = self.graph.joined([self.given(column) for column in columns])
        if fences is None:
            return numbers
        capped = self.graph.where(numbers > fences.high[columns], fences.above[columns], numbers)
        return self.graph.where(numbers < fences.low[columns], fences.below[columns], capped)

    def codes(self, column: int) -> Value:
        """(n, 1) level codes, and one past the last for a missing or unseen value."""
        if column not in self._codes:
            levels = self.schema.columns[column].levels
            self._codes[column] = self.given(column).apply(
                "LabelEncoder",
                domain=ML,
                keys_strings=[*levels, ""],
                values_int64s=range(len(levels) + 1),
                default_int64=len(levels),
            )
        return self._codes[column]

    def looked_up(self, column: int, by_level: Floats, unknown: float = 0.0) -> Value:
        """Each row's line of the (levels, width) table `by_level`."""
        table = np.vstack([by_level, np.full((1, by_level.shape[1]), unknown)])
        return self.graph.constant(table).take(self.codes(column).apply("Squeeze", [1]), axis=0)

    def cells(self, columns: Ints) -> Value:
        """Numbers and level codes as doubles, with NaN for missing."""
        return self.graph.joined(
            [
                self.looked_up(c, np.arange(self.schema.level_counts[c])[:, None], np.nan)
                if self.schema.categorical[c]
                else self.given(c)
                for c in columns
            ]
        )

    def repeated(self, line: Floats) -> Value:
        """`line` once for each row."""
        return self.graph.constant(line[None, :]).apply("Expand", self.given(0).apply("Shape"))

    def dense_features(self, encoding: Encoding) -> Value | None:
        """As `Encoding.features` gives them; None if there are none."""
        parts = []
        if len(encoding.numeric):
            numbers = self.numbers(encoding.numeric, encoding.fences)
            filled = self.graph.where(numbers.apply("IsNaN"), encoding.fill, numbers)
            parts.append((filled - encoding.centre) / encoding.spread)
        if len(encoding.flagged):
            parts.append(self.numbers(encoding.flagged, encoding.fences).apply("IsNaN").as_double())
        for column in encoding.narrow:
            if encoding.level_counts[column]:
                levels = np.arange(encoding.level_counts[column])
                parts.append(self.codes(column).equals(levels).as_double())
        return self.graph.joined(parts) if parts else None
