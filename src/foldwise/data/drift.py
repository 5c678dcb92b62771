"""How new rows differ from those that a model was trained on."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from foldwise.data.distribution import ROUNDING, Distribution
from foldwise.data.findings import capped
from foldwise.data.shift import span_text
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, counted, listed
from foldwise.runtime.stored import require, stored

_FAR = 0.5  # In widths of the training range, beyond either of its ends.
_NARROW = 0.1  # As a share of the training values' spread.
_FEWEST_TO_JUDGE = 50
_SPREAD_ROWS = 2_000
_VALUES_SHOWN = 5


@stored("Profile")
class Profile:
    """Each training column's range, the width of its middle 80%, and its share of gaps.

    Models of the first release have no `distribution`.
    """

    low: Floats
    high: Floats
    spread: Floats
    missing: Floats
    distribution: Distribution | None = None

    @classmethod
    def of(cls, table: Table, groups: Ints | None = None) -> "Profile":
        values = table.values
        sample = np.sort(values[:: len(values) // _SPREAD_ROWS + 1], axis=0)  # Gaps sort last.
        tenths = np.outer([0.1, 0.9], (~np.isnan(sample)).sum(axis=0)).astype(np.int64)
        lower, upper = np.take_along_axis(sample, tenths, axis=0)
        with np.errstate(over="ignore"):
            spread = upper - lower
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        counts = Distribution.of(table, groups)
        return cls(low, high, spread, counts.n_missing / len(table), counts)

    def findings(self, table: Table, schema: Schema) -> list[Finding]:
        """Compare `table`, which has its own levels, with the training rows and their `schema`."""
        drift = Drift(schema, self)
        drift.add(table)
        return drift.findings

    def check(self, schema: Schema) -> None:
        arrays = (self.low, self.high, self.spread, self.missing)
        require(
            all(array.shape == (len(schema),) for array in arrays),
            "its training ranges do not match its columns",
        )
        if self.distribution is not None:
            self.distribution.check(schema)


class Drift:
    """Gathers differences over any number of batches, in constant memory."""

    def __init__(self, schema: Schema, profile: Profile | None) -> None:
        self._schema, self._profile = schema, profile
        self._n_rows = 0
        self._low, self._high = np.full((2, len(schema)), np.nan)
        self._n_far, self._n_missing = np.zeros((2, len(schema)), dtype=np.int64)
        self._new_levels: dict[int, dict[str, None]] = defaultdict(dict)  # By column.
        self._n_new: Counter[int] = Counter()

    def add(self, table: Table) -> None:
        self._n_rows += len(table)
        for position in np.flatnonzero(self._schema.categorical & ~self._schema.is_text):
            self._add_levels(table, int(position))
        if self._profile is not None and len(table):
            values, low, high = table.values, self._profile.low, self._profile.high
            self._low = np.fmin(self._low, np.fmin.reduce(values))
            self._high = np.fmax(self._high, np.fmax.reduce(values))
            self._n_missing += np.isnan(values).sum(axis=0)
            with np.errstate(over="ignore", invalid="ignore"):
                margin = np.where(high > low, _FAR * (high - low), ROUNDING * np.abs(high))
                self._n_far += ((values < low - margin) | (values > high + margin)).sum(axis=0)

    @property
    def findings(self) -> list[Finding]:
        of_numbers = () if self._profile is None else self._of_numbers(self._profile)
        return capped([*map(self._of_levels, self._new_levels), *of_numbers])

    def _add_levels(self, table: Table, position: int) -> None:
        column, trained = table.schema.columns[position], self._schema.columns[position]
        if column.levels == trained.levels:
            return
        codes = table.values[:, position]
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=len(column.levels))
        for level, count in zip(column.levels, counts.tolist(), strict=True):
            if count and level not in trained.level_codes:
                self._n_new[position] += count
                if len(self._new_levels[position]) <= _VALUES_SHOWN:
                    self._new_levels[position][level] = None

    def _of_levels(self, position: int) -> Finding:
        name, levels = self._schema.names[position], list(self._new_levels[position])
        more = " and others" * (len(levels) > _VALUES_SHOWN)
        message = (
            f"Column {name!r} holds {listed(levels[:_VALUES_SHOWN])}{more} in "
            f"{self._rows(self._n_new[position])}. Values unseen in training count as missing."
        )
        return Finding("unseen_category", name, message)

    def _of_numbers(self, profile: Profile) -> Iterator[Finding]:
        far = (self._n_far > 0) & ~self._schema.categorical
        narrow = emptied = np.zeros_like(far)
        if self._n_rows >= _FEWEST_TO_JUDGE:
            with np.errstate(over="ignore"):
                width = self._high - self._low
            narrow = (width > 0) & (width < _NARROW * profile.spread)
            narrow &= [column.kind == "numeric" for column in self._schema.columns]
            emptied = self._n_missing / self._n_rows > profile.missing + 0.5
        for at in np.flatnonzero(emptied):
            name = self._schema.names[at]
            message = (
                f"Column {name!r} is missing in {self._rows(self._n_missing[at])}, against "
                f"{profile.missing[at]:.0%} in training. Check the step that filled it."
            )
            yield Finding("more_missing", name, message)
        for at in sorted(np.flatnonzero(far | narrow), key=lambda at: -self._n_far[at]):
            column = self._schema.columns[at]
            now = span_text(column, self._low[at], self._high[at])
            trained = span_text(column, profile.low[at], profile.high[at])
            outside = f", and is far outside that in {self._rows(self._n_far[at])}"
            message = (
                f"Column {column.name!r} runs from {now}, against {trained} in training"
                f"{outside if far[at] else ''}. "
                + ("Check its units." if column.kind == "numeric" else "Consider refitting.")
            )
            yield Finding("out_of_range" if far[at] else "narrow_range", column.name, message)

    def _rows(self, count: int) -> str:
        return f"{count:,} of {counted(self._n_rows, 'row')}"
