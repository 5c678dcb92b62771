"""A plain verdict on a fit: underfitting, overfitting or neither, and what to do about it.

Errors are distances from a perfect score, and are judged as shares of the baseline's error, so that
the same rules serve any measure and any balance of classes.
"""

from dataclasses import dataclass
from typing import Any, Literal

from foldwise.evaluation.display import Tabular
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.measure_kinds import Measure

Verdict = Literal["underfitting", "overfitting", "neither"]

_WIDE_GAP = 0.15
_CLEAR_GAIN = 0.05
_POOR_FIT = 1 / 3
_STILL_RISING = 0.02

_REMEDIES: dict[Verdict, str] = {
    "underfitting": (
        "Use a more flexible model (deeper trees, fewer neighbours, a larger C, a kernel or "
        "boosting), or add columns that say more about the label."
    ),
    "overfitting": (
        "Try a more constrained model (shallower trees, more neighbours, a smaller C or gamma), or "
        "drop columns that are noise. Keep the change only if the held-out figure improves: "
        "forests and nearest neighbours fit their training rows by design."
    ),
    "neither": "Making the model more or less flexible is unlikely to gain much.",
}


@dataclass(frozen=True, repr=False)
class Diagnosis(Tabular):
    """A rule of thumb's reading of a learning curve. It prints as one paragraph.

    Attributes
    ----------
    verdict : {"underfitting", "overfitting", "neither"}
    evidence : str
        The figures behind the verdict.
    remedy : str
    more_rows_help : bool
        Whether the held-out measure is still improving with the rows, or has a gap to close.

    Notes
    -----
    An error is the distance from a perfect score, as a share of the baseline's error. It is
    overfitting if held-out error exceeds training error by over 15%, and by more than its interval
    allows. Otherwise it is underfitting if the flexible reference model has over 5% less held-out
    error, beyond the interval, and less than the training error; with no reference, if training
    error is over a third, which noise can also cause. More rows help if it beats the baseline, and
    either overfits, or has a gap and gained over 2% from the last doubling of rows.
    """

    verdict: Verdict
    evidence: str
    remedy: str
    more_rows_help: bool

    def __repr__(self) -> str:
        name = "Neither underfitting nor overfitting" if self.verdict == "neither" else self.verdict
        rows = "would probably help" if self.more_rows_help else "would probably not help much"
        return f"{name.capitalize()}. {self.evidence} {self.remedy} More rows {rows}."

    def _caption(self) -> str:
        return "Diagnosis"

    def _columns(self) -> dict[str, Any]:
        return {name: [value] for name, value in vars(self).items()}

    def _notes(self) -> list[str]:
        return [repr(self)]


def diagnosed(
    measure: Measure,
    perfect: float,
    train: float,
    test: Estimate,
    with_half: float,
    baseline: float,
    flexible: float | None,
) -> Diagnosis:
    """`with_half` is the held-out value from about half the rows; `flexible` is another model's."""

    def error(value: float) -> float:
        return abs(perfect - value)

    # The baseline can be perfect or undefined, as for recall or precision of one class.
    scale = max(error(baseline) if error(baseline) > 0 else 0.5, 1e-12)
    unseen = error(test.value)
    best_case = min(unseen, error(test.low), error(test.high))  # Its ends may be NaN.
    gap = (unseen - error(train)) / scale
    evidence = (
        f"{measure.title[0].upper()}{measure.title[1:]} is {train:.3f} on the training rows and "
        f"{test.value:.3f} on unseen ones"
    )
    evidence += f", against {baseline:.3f} for the baseline." if baseline == baseline else "."
    verdict: Verdict = "neither"
    if gap > _WIDE_GAP and error(train) < best_case:
        verdict = "overfitting"
    elif flexible is None or flexible != flexible:
        if error(train) > _POOR_FIT * scale:
            verdict = "underfitting"
            evidence += " Labels that the columns cannot explain would look the same."
    elif error(flexible) < min(error(train), unseen - _CLEAR_GAIN * scale, best_case):
        verdict = "underfitting"
        evidence += f" A more flexible model reaches {flexible:.3f} on the unseen rows."
    elif error(train) > _POOR_FIT * scale:
        evidence += (
            f" A flexible model does not clearly beat that, at {flexible:.3f}, so what is left "
            "looks like noise, or needs other columns."
        )
    rise = (error(with_half) - unseen) / scale
    has_learnt = unseen < scale
    helps = has_learnt and (verdict == "overfitting" or min(rise, gap) > _STILL_RISING)
    return Diagnosis(verdict, evidence, _REMEDIES[verdict], bool(helps))
