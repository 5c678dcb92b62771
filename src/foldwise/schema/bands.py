"""Cutting numbers or dates into a few bands, so that each group has enough rows to measure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from foldwise.data.spelling import matching
from foldwise.data.table import Column
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import listed
from foldwise.schema.notation import spell

_EACH = "each"
_MOST_CODES = 20
_N_BANDS = 5


def split_edges(wanted: str, names: Sequence[str]) -> tuple[str, str | None]:
    """The column and the edges in "Age:25,60". A column's own name may hold colons too."""
    colons = [at for at, character in enumerate(wanted) if character == ":"]
    if not colons or matching(wanted, names) is not None:
        return wanted, None
    at = next((at for at in colons[::-1] if matching(wanted[:at], names) is not None), colons[-1])
    return wanted[:at], wanted[at + 1 :].strip()


@dataclass(frozen=True, eq=False)
class Bands:
    """The bands between rising `edges`. A value on an edge is in the band above it."""

    edges: Floats
    column: Column

    @classmethod
    def of(cls, column: Column, values: Floats, edges: str | None) -> "Bands | None":
        """The user's `edges`, or else fifths of the rows. None leaves a group for each value."""
        if edges == _EACH:
            return None
        if edges is not None:
            return cls(_given_edges(column, edges), column)
        present = np.sort(values[np.isfinite(values)])
        if column.kind == "categorical" or len(np.unique(present)) <= _MOST_CODES:
            return None
        return cls(_even_edges(present), column)

    def names_of(self, values: Floats) -> pl.Series:
        """Each value's band, as an Enum in the bands' order, with null for a missing value."""
        edges = [spell(self.column, edge) for edge in self.edges.tolist()]
        if len(set(edges)) < len(edges):  # The edges are finer than the notation.
            edges = [spell(Column("", self.column.kind), edge, 17) for edge in self.edges.tolist()]
        below, above = (
            ("before", "or later") if self.column.kind == "date" else ("under", "and over")
        )
        between = (f"{low} to {below} {high}" for low, high in pairwise(edges))
        names = [f"{below} {edges[0]}", *between, f"{edges[-1]} {above}"]
        places = np.where(np.isnan(values), len(names), self.edges.searchsorted(values, "right"))
        return pl.Series([*names, None], dtype=pl.Enum(names)).gather(places)


def _even_edges(in_order: Floats) -> Floats:
    """Quantiles, rounded to a tenth or so of the narrowest band."""
    lowest = in_order[0]
    cuts = in_order[np.arange(1, _N_BANDS) * len(in_order) // _N_BANDS]
    # A common lowest value, such as 0, gets a band of its own.
    cuts = np.unique(np.maximum(cuts, in_order[in_order.searchsorted(lowest, "right")]))
    digits = math.ceil(-math.log10(np.diff([lowest, *cuts]).min() / 4))
    if not (cuts % 1).any():
        digits = min(digits, 0)
    return np.array([round(cut, digits) + 0.0 for cut in cuts.tolist()])


def _given_edges(column: Column, text: str) -> Floats:
    name, is_date = column.name, column.kind == "date"
    if column.kind == "categorical":
        raise ValueError(
            f"Column {name!r} does not hold numbers or dates, so it cannot be cut at "
            f"{listed([text])}. Name it alone, for a group of each value."
        )
    parts = [part.strip() for part in text.split(",")]
    try:
        if is_date:
            edges = (np.array(parts, "M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        else:
            edges = np.array(parts, dtype=np.float64)
    except ValueError:
        edges = np.array([np.nan])
    if not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        kind, example = ("dates", "2024-01-01,2024-07-01") if is_date else ("numbers", "25,60")
        raise ValueError(
            f"Column {name!r} cannot be cut at {listed([text])}. Give rising {kind} with commas "
            f"between them, as in '{name}:{example}', or '{name}:{_EACH}' for every value."
        )
    return edges
