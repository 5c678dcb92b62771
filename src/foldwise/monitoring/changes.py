"""Testing whether new rows are distributed as the training rows were.

Every test asks whether the share of rows with some trait has changed: a level, a missing value, a
value beyond a cut. It is a test of two samples, so a small training set is not taken for the truth.
Bonferroni's rule bounds the chance of any false alarm, and a change must also be large enough to
matter, which keeps a huge file quiet.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, xlogy

from foldwise.runtime.arrays import Floats

LEVEL = 0.05
_SMALL_EFFECT = 0.2  # Cohen's h. A normal column reaches it by moving a quarter of a deviation.
_SMALLEST_CHANGE = 0.03


@dataclass(frozen=True)
class Change:
    """How the share of rows with one trait has moved.

    kind : "values", "range", "gaps" (of missing values), "new_levels", "words", "new_words",
        "decisions" or "scores", as validation.json has it.
    trait : such as "above 40".
    p_value : adjusted for all that was tested of the same rows.
    """

    kind: str
    trait: str
    before: float
    now: float
    p_value: float

    @property
    def effect(self) -> float:
        return float(_effect(self.before, self.now))

    @property
    def is_alarm(self) -> bool:
        return bool(self.p_value < LEVEL and _matters(self.before, self.now))

    @property
    def upheaval(self) -> float:
        """The change in share, if it is no gradual shift but a break, such as in units; else 0."""
        size, least = abs(self.now - self.before), 0.9 if self.kind in ("values", "words") else 0.25
        return size if self.is_alarm and size >= least else 0.0

    def __str__(self) -> str:
        return f"{self.trait} went from {percent(self.before)} to {percent(self.now)}"


class Shares(NamedTuple):
    """The share of rows with each of some traits, before and now. `trait` words one of them."""

    kind: str
    trait: Callable[[int], str]
    before: Floats
    now: Floats
    p_values: Floats

    @classmethod
    def of(
        cls,
        kind: str,
        trait: Callable[[int], str],
        rows: tuple[ArrayLike, ArrayLike],
        totals: tuple[float, float],
        design_effect: float,
    ) -> "Shares":
        """`rows` have each trait and `totals` might have had it, before and now."""
        if not min(totals):
            return cls(kind, trait, *np.zeros((3, 0)))
        before, now = (
            np.clip(np.atleast_1d(count) / total, 0, 1)
            for count, total in zip(rows, totals, strict=True)
        )
        sizes = (total / design_effect for total in totals)
        return cls(kind, trait, before, now, two_share_p_values(before, now, *sizes))

    def rises(self) -> "Shares":
        """The same, where a fall is no sign of anything."""
        return self._replace(p_values=np.where(self.now > self.before, self.p_values, 1.0))


def two_share_p_values(before: Floats, now: Floats, n_before: float, n_now: float) -> Floats:
    """The likelihood-ratio test with Yates's correction, which stays near Fisher's in the tails."""
    pooled = (before * n_before + now * n_now) / (n_before + n_now)
    excess = (now - pooled) * n_now
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    deviance = np.zeros(len(pooled))
    for share, sign in ((pooled, 1), (1 - pooled, -1)):
        for size, side in ((n_now, 1), (n_before, -1)):
            expected = np.maximum(share * size, 1e-300)
            observed = np.maximum(expected + sign * side * excess, 0)
            deviance += 2 * xlogy(observed, observed / expected)
    return 2 * ndtr(-np.sqrt(np.maximum(deviance, 0)))


def clearest_changes(families: Sequence[Shares], n_subjects: int) -> list[Change]:
    """One change for each family, alarms and large ones first. They share one subject's level."""
    changes = []
    for kind, trait, before, now, p_values in families:
        if len(p_values):
            adjusted = np.minimum(p_values * len(p_values) * len(families) * n_subjects, 1)
            alarms = (adjusted < LEVEL) & _matters(before, now)
            at = int(np.argmax(alarms + np.abs(now - before)))
            numbers = (float(each[at]) for each in (before, now, adjusted))
            changes.append(Change(kind, trait(at), *numbers))
    return sorted(changes, key=lambda c: (not c.upheaval, not c.is_alarm, -abs(c.now - c.before)))


def _effect(before: Floats | float, now: Floats | float) -> Floats:
    return 2 * np.abs(np.arcsin(np.sqrt(np.minimum(now, 1))) - np.arcsin(np.sqrt(before)))


def _matters(before: Floats | float, now: Floats | float) -> np.ndarray:
    return (_effect(before, now) >= _SMALL_EFFECT) & (np.abs(now - before) >= _SMALLEST_CHANGE)


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.0995 else f"{share:.0%}"
