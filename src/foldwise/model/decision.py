"""From probabilities to an answer."""

from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from foldwise.evaluation.metrics.costs import cost_matrix
from foldwise.evaluation.metrics.predictions import positive_code
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Message, Setting, listed
from foldwise.runtime.stored import require, stored


@stored("Decision")
class Decision:
    """The most probable class, unless a rule is set.

    With a `threshold`: the `positive` class where its probability reaches it, and otherwise the
    most probable of the rest. Else with `costs[true, predicted]`: the least expected cost.
    Ties go to the first class.

    is_positive_guessed : whether a study took another positive class than the last, unasked.
    constraint, level : what the threshold was set to meet, such as a "capacity" of 0.02.
    reached, flagged : what can then be promised of a minimum, and the share of rows to be flagged.
    """

    positive: int
    threshold: float | None = None
    costs: Floats | None = None
    is_positive_guessed: bool = False
    constraint: Literal["capacity", "min_precision", "min_recall"] | None = None
    level: float = 0.0
    reached: float = 0.0
    flagged: float = 0.0

    @classmethod
    def of(
        cls, classes: np.ndarray, positive: Any = None, threshold: Any = None, costs: Any = None
    ) -> "Decision":
        """Check a rule as a user gives it."""
        (rules.NONE | rules.number(0, 1, "[]")).check("threshold", threshold)
        if threshold is not None and len(classes) > 2 and positive is None:
            raise ValueError(
                f"A threshold is for one class, and there are {len(classes)}. "
                "Name the positive one."
            )
        return cls(
            positive_code(classes, positive),
            None if threshold is None else float(threshold),
            None if costs is None else cost_matrix(costs, classes),
        )

    @property
    def is_plain(self) -> bool:
        return self.threshold is None and self.costs is None

    @property
    def minimum_of(self) -> str | None:
        """The measure that must reach `level`, if any."""
        return {"min_precision": "precision", "min_recall": "recall"}.get(self.constraint or "")

    @property
    def share(self) -> float:
        """The share of rows that a constraint asks any model to flag."""
        return self.flagged if self.minimum_of else self.level

    @property
    def shortfall(self) -> float:
        """How far what can be promised is below the minimum."""
        return max(self.level - self.reached, 0.0) if self.minimum_of else 0.0

    def require_known_positive(self, classes: np.ndarray, setting: str | Setting) -> None:
        """Refuse a setting that is about the positive class, if the user may mean the other."""
        if self.is_positive_guessed:
            guess, last = (listed([classes[code]]) for code in (self.positive, 1 - self.positive))
            raise ValueError(
                Message(
                    setting,
                    f" is about the positive class, which could be {guess}, the class of "
                    f"interest by the labels, or {last}, the last in sorted order. Name it with ",
                    Setting("positive"),
                    ".",
                )
            )

    def codes(self, probabilities: Floats) -> Ints:
        if self.threshold is not None:
            forced = probabilities.copy()
            forced[:, self.positive] = np.where(forced[:, self.positive] >= self.threshold, 2, -1)
            return forced.argmax(axis=1)
        if self.costs is not None:
            return np.einsum("rt,tp->rp", probabilities, self.costs).argmin(axis=1)
        return probabilities.argmax(axis=1)

    def check(self, n_classes: int) -> None:
        require(
            0 <= self.positive < n_classes
            and (self.threshold is None or 0 <= self.threshold <= 1)
            and all(0 <= share <= 1 for share in (self.level, self.reached, self.flagged))
            and (self.costs is None or self.costs.shape == (n_classes, n_classes))
            and (self.costs is None or np.isfinite(self.costs).all()),
            "the decision rule is out of range",
        )


def likeliest_codes(probabilities: Floats, n: int) -> Ints:
    """Each row's `n` likeliest classes, from the likeliest. Ties go to the first class."""
    return np.argsort(-probabilities, axis=1, kind="stable")[:, :n]


def share_of(name: str, given: Any, wanted: str, ends: str = "()") -> float:
    """Read the setting `name`, a share that is given as 0.02, or typed as that or as "2%"."""
    share = given
    if isinstance(given, str):
        with suppress(ArithmeticError):
            number = Decimal(given.strip().removesuffix("%"))
            share = float(number / 100 if "%" in given else number)
    if not rules.number(0, 1, ends).allows(share):
        raise ValueError(Message("Give ", Setting(name), f" {wanted}, not {given!r}."))
    return float(share)
