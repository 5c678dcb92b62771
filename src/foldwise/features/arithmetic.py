"""Differences and ratios of numeric columns, and durations between dates."""

import numpy as np

from foldwise.data.table import Column, Schema, Table
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.stored import all_within, require, stored


@stored("Arithmetic")
class Arithmetic:
    """Column `left[i]` less column `right[i]`, or over it where `is_ratio[i]`.

    A result that is not finite, as after a division by zero, is missing.
    """

    left: Ints
    right: Ints
    is_ratio: Bools

    @classmethod
    def among(cls, columns: Ints, *, ratios: bool) -> "Arithmetic":
        """The difference of every pair of `columns`, and with `ratios` its ratio too."""
        left, right = (columns[side] for side in np.triu_indices(len(columns), 1))
        is_ratio = np.arange((1 + ratios) * len(left)) >= len(left)
        return cls(np.tile(left, 1 + ratios), np.tile(right, 1 + ratios), is_ratio)

    def take(self, positions: Ints) -> "Arithmetic":
        return Arithmetic(self.left[positions], self.right[positions], self.is_ratio[positions])

    def values(self, table: Table) -> Floats:
        left, right = table.values.take(self.left, axis=1), table.values.take(self.right, axis=1)
        with np.errstate(all="ignore"):
            results = np.where(self.is_ratio, left / right, left - right)
        results[np.isinf(results)] = np.nan
        return results

    def columns(self, schema: Schema) -> list[Column]:
        return [
            Column(f"{schema.names[left]} {'/' if is_ratio else '-'} {schema.names[right]}")
            for left, right, is_ratio in zip(self.left, self.right, self.is_ratio, strict=True)
        ]

    def sources(self) -> list[tuple[int, ...]]:
        return list(zip(self.left.tolist(), self.right.tolist(), strict=True))

    def check(self, schema: Schema, n_classes: int) -> None:
        require(
            self.left.ndim == 1
            and self.left.shape == self.right.shape == self.is_ratio.shape
            and all(
                all_within(side, 0, len(schema)) and not schema.categorical[side].any()
                for side in (self.left, self.right)
            ),
            "a difference or ratio does not match the columns",
        )
