"""Two columns as a plane: the rows as dots, and a grid on which to ask a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import MaxNLocator

from foldwise.data.labels import Labels, as_labels
from foldwise.data.table import Column, Schema, Table
from foldwise.explanation.wording import cell_words, one_line
from foldwise.report.pictures import style
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import counted, suggestion
from foldwise.schema.frames import as_table
from foldwise.schema.notation import is_plain

MOST_DOTS = 400
_MOST_LEVELS = 10
_MOST_SPREAD_COUNTS = 20
_MOST_KEYED_CLASSES = 6
_ROWS_TO_TRIM = 500
_FEWEST_SUMMARISED_ROWS = 10
_FARTHEST = 1e150


@dataclass(frozen=True, eq=False)
class Side:
    """One column along an axis. Its commonest `levels`, if any, stand at 0, 1, 2 and so on.

    If `is_spread`, rows are scattered around their level or whole number.
    """

    column: Column
    cells: Floats
    levels: Ints
    limits: tuple[float, float]
    is_spread: bool = False

    @classmethod
    def of(cls, column: Column, cells: Floats, spreads_counts: bool = False) -> "Side":
        known = cells[~np.isnan(cells)]
        if not len(known):
            raise ValueError(f"Column {column.name!r} is empty in these rows. Choose another.")
        if column.kind == "categorical":
            counts = np.bincount(known.astype(np.int64))
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            levels = np.sort(commonest[counts[commonest] > 0])
            return cls(column, cells, levels, (-0.5, len(levels) - 0.5), is_spread=True)
        low, *bulk, high = np.quantile(known.clip(-_FARTHEST, _FARTHEST), [0, 0.01, 0.99, 1])
        if len(known) > _ROWS_TO_TRIM and high - low > 2 * np.ptp(bulk) > 0:
            low, high = bulk  # Or a few outliers would squash the rest.
        no_levels = np.empty(0, np.int64)
        if spreads_counts and high - low <= _MOST_SPREAD_COUNTS and not (known % 1).any():
            return cls(column, cells, no_levels, (low - 0.5, high + 0.5), is_spread=True)
        margin = 0.07 * (high - low) or max(0.5, 0.01 * abs(high))
        return cls(column, cells, no_levels, (low - margin, high + margin))

    def steps(self, count: int) -> tuple[Floats, Floats]:
        """Places along the axis, and the cell that each stands for."""
        if not len(self.levels):
            places = np.linspace(*self.limits, count)
            return places, places
        edges = np.arange(len(self.levels))[:, None] + [-0.499, 0.499]
        return edges.ravel(), self.levels.repeat(2).astype(np.float64)

    def places(self, random: np.random.Generator) -> Floats:
        """Where each row stands: NaN if nowhere."""
        places = self.cells
        if len(self.levels):
            is_shown = np.isin(places, self.levels)
            places = np.where(is_shown, np.searchsorted(self.levels, places), np.nan)
        return places + random.uniform(-0.36, 0.36, len(places)) if self.is_spread else places

    def mark(self, axis: Axis) -> None:
        if len(self.levels):
            names = [self.column.levels[level] for level in self.levels]
            if isinstance(axis, XAxis):  # Long names share the width, a few letters to each.
                names = [one_line(name, max(4, 46 // len(names))) for name in names]
            style.name_ticks(axis, range(len(names)), names)
        elif self.column.kind == "date":
            days = np.linspace(*self.limits, 7)[1::2].round()
            style.name_ticks(axis, days, [cell_words(self.column, day) for day in days])
        elif self.is_spread:
            axis.set_major_locator(MaxNLocator(5, integer=True))
        elif not is_plain(self.column):
            ticks = np.asarray(MaxNLocator(4).tick_values(*self.limits))
            ticks = ticks[(ticks >= self.limits[0]) & (ticks <= self.limits[1])]
            style.name_ticks(axis, ticks, [cell_words(self.column, tick) for tick in ticks])


@dataclass(frozen=True, eq=False)
class Plane:
    """A slice through `table` along two `columns`, with the others at their typical values."""

    table: Table
    labels: Labels
    columns: tuple[int, int]
    spreads_counts: bool = False

    @classmethod
    def of_two_numbers(cls, X: Any, y: Any, like: Schema | None = None) -> "Plane":
        table = as_table(X, like)
        if len(table.schema) != 2 or table.schema.categorical.any() or table.has_missing:
            raise ValueError(
                f"This picture needs two numeric columns with no gaps, and there are "
                f"{counted(len(table.schema), 'column')}, {table.schema.categorical.sum()} of them "
                "categorical. Choose two such columns, and fit on those."
            )
        return cls(table, as_labels(y, len(table)), (0, 1))

    @cached_property
    def sides(self) -> list[Side]:
        columns, cells = self.table.schema.columns, self.table.values
        return [Side.of(columns[i], cells[:, i], self.spreads_counts) for i in self.columns]

    @cached_property
    def points(self) -> Floats:
        random = np.random.default_rng(0)
        return np.column_stack([side.places(random) for side in self.sides])

    def grid(self, count: int) -> tuple[Floats, Floats, Table]:
        """Places along both axes, and a row for each pair of them, with x changing fastest."""
        (xs, across), (ys, up) = (side.steps(count) for side in self.sides)
        cells = np.tile(self._typical_row, (len(xs) * len(ys), 1))
        cells[:, self.columns] = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
        return xs, ys, Table(self.table.schema, cells)

    def frame(self, ax: Axes | None, title: str = "") -> Axes:
        ax = style.canvas(ax, (4.8, 3.8))
        across, up = self.sides
        across.mark(ax.xaxis)
        up.mark(ax.yaxis)
        ax.set(xlim=across.limits, ylim=up.limits)
        return style.label(ax, across.column.name, up.column.name, title)

    def draw_rows(self, ax: Axes, areas: Floats | None = None, *, key: bool = True) -> None:
        """A dot for each row, or for a sample of them unless they have their own `areas`."""
        shown = np.arange(len(self.table))
        if areas is None:
            shown = np.random.default_rng(0).permutation(shown)[:MOST_DOTS]
            areas = np.full(len(self.table), 24.0 if len(shown) <= 200 else 14.0)
        entries = []
        for code in np.unique(self.labels.codes[shown]):
            rows = shown[self.labels.codes[shown] == code]
            look: dict[str, Any] = {"color": style.colour(code), "marker": style.marker(code)}
            x, y = self.points[rows].T
            ax.scatter(x, y, areas[rows], ec="white", lw=0.4, zorder=3, **look)
            entries.append((style.swatch(**look), one_line(self.labels.classes[code], 20)))
        if key and len(entries) <= _MOST_KEYED_CLASSES:
            style.legend(ax, entries)

    def draw_classes(self, ax: Axes) -> None:
        """A cross at each class's quartiles, where it has too many rows for one to be told."""
        entries = []
        for code in np.unique(self.labels.codes):
            look: dict[str, Any] = {"color": style.colour(code), "marker": style.marker(code)}
            entries.append((style.swatch(**look), one_line(self.labels.classes[code], 20)))
            points = self.points[(self.labels.codes == code) & ~np.isnan(self.points).any(axis=1)]
            if len(points) >= _FEWEST_SUMMARISED_ROWS:
                low, middle, high = np.quantile(points, [0.25, 0.5, 0.75], axis=0)
                across, up = np.array([middle - low, high - middle]).T[..., None]
                ax.errorbar(middle[0], middle[1], up, across, ms=8, mec="white", zorder=3, **look)
        if len(entries) <= _MOST_KEYED_CLASSES:
            style.legend(ax, entries)

    def shade(self, ax: Axes, xs: Floats, ys: Floats, scores: Floats, classes: np.ndarray) -> None:
        """Tint the region in which each of `classes` has the top score."""
        code_of = {name: code for code, name in enumerate(self.labels.classes.tolist())}
        winners = scores.argmax(axis=1)
        for winner in np.unique(winners):
            lead = scores[:, winner] - np.delete(scores, winner, axis=1).max(axis=1)
            # A tie belongs to the first class, so it must not be left on the fence.
            lead = np.where(winners == winner, np.maximum(lead, 1e-9), np.minimum(lead, -1e-9))
            lead = lead.clip(-1e9, 1e9).reshape(len(ys), len(xs))
            name = classes.tolist()[winner]
            tint = style.colour(code_of[name]) if name in code_of else style.MUTED
            ax.contourf(xs, ys, lead, [0, 2e9], colors=[tint], alpha=0.17, zorder=0)
            if len(classes) > _MOST_KEYED_CLASSES:
                # So many classes share tints, which a white border keeps apart.
                ax.contour(xs, ys, lead, [0], colors="white", linewidths=1.6, zorder=1)
                _name_region(ax, xs, ys, lead > 0, name)

    @cached_property
    def _typical_row(self) -> Floats:
        """Each number's median and each category's commonest level."""
        row = np.full(len(self.table.schema), np.nan)
        for position, cells in enumerate(self.table.values.T):
            known = np.sort(cells[~np.isnan(cells)])
            if len(known) and self.table.schema.categorical[position]:
                row[position] = np.bincount(known.astype(np.int64)).argmax()
            elif len(known):
                row[position] = known[len(known) // 2]
        return row


def column_position(column: str | int, schema: Schema) -> int:
    if not isinstance(column, str):
        rules.whole(0, len(schema) - 1).check("A column's position", column)
        return int(column)
    if column not in schema.names:
        raise ValueError(f"The model has no column {column!r}. {suggestion(column, schema.names)}")
    return schema.names.index(column)


def column_pair(columns: Sequence[str | int], schema: Schema) -> tuple[int, int]:
    found = [] if isinstance(columns, str) else [column_position(c, schema) for c in columns]
    if len(set(found)) != 2 or len(found) != 2:
        raise ValueError(f"A plane has two different columns, not {columns!r}. Name two.")
    return found[0], found[1]


def _name_region(ax: Axes, xs: Floats, ys: Floats, inside: np.ndarray, name: object) -> None:
    """Write a name at the point of a region that is nearest its centre, unless it is a sliver."""
    if inside.mean() < 0.01:
        return
    cells = np.argwhere(inside)
    nearest = np.square(cells - cells.mean(axis=0)).sum(axis=1)
    row, column = cells[nearest <= nearest.min() + 1e-9].T
    backing = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": "none", "alpha": 0.85}
    text = one_line(name, 20)
    style.write(ax, xs[column].mean(), ys[row].mean(), text, bbox=backing, zorder=4)
