"""Everything that a finished study knows. The summary and the report are made from this."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from foldwise.classifiers.base import Setting
from foldwise.data.table import Table
from foldwise.evaluation.inference.forecast import Forecast
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.no_skill import NoSkill
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling.design import ResamplingDesign
from foldwise.model.constraint import ConstraintCheck
from foldwise.model.predictor import Predictor
from foldwise.runtime.messages import Finding, counted
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.problem import Problem
from foldwise.study.results.footprint import Footprint
from foldwise.study.results.ranking import MethodResult
from foldwise.study.tuning.selection import Candidate


class Costs(NamedTuple):
    """The cost per row of the model's decisions, and of always giving each class."""

    model: Estimate
    most_probable: float
    always: dict[str, float]


@dataclass(frozen=True, eq=False)
class StorableModel:
    """The best model without guests. Its row's estimate pays for the choice among our methods."""

    row: MethodResult
    predictor: Predictor
    candidate: Candidate


@dataclass(frozen=True, eq=False)
class OwnTestScore:
    """A delivered model on the user's own test rows, with `validate`'s verdict and measures.

    `predictions` are of the rows of `table` whose label is one of the model's classes.
    `findings` were known before the study, and `late_findings` only with its model.
    """

    n_rows: int
    estimate: Estimate
    verdict: str | None
    measures: dict[str, Any]
    constraint: ConstraintCheck | None
    in_training: list[int]
    findings: list[Finding]
    late_findings: list[Finding]
    table: Table
    predictions: Predictions

    def sentence(self, expected: Estimate | None) -> str:
        rows = f"On your {counted(self.n_rows, 'test row')}, which took part in nothing else"
        beside = f", against an estimate of {expected.value:.3f}" if expected else ""
        doubt = " That is worse than luck can explain." if self.verdict == "worse" else ""
        found, check = f"{rows}, it has {self.estimate}{beside}.{doubt}", self.constraint
        if check is None or (
            not check.rule.minimum_of and check.recall.title == self.estimate.title
        ):
            return found  # A capacity's check would only say that again.
        return f"{found} {check}"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished study: its input, its ranking and its model."""

    problem: Problem
    objective: Objective
    options: Options
    design: ResamplingDesign
    n_threads: int

    ranking: list[MethodResult]
    """Best first."""
    winner: MethodResult
    """The method or blend that is delivered. It need not be the first of `ranking`."""
    reference: MethodResult
    """What the others are tested against: the winner, had a simple method not been preferred."""
    estimate: Estimate
    """Of the whole procedure, in which each outer fold chooses its own method."""
    estimate_of_best: Estimate | None
    """What `estimate` would be, had a simple method not been preferred."""
    estimate_with_rows: Estimate | None
    """What `estimate` would be with `keep_rows`, where that is measurably better."""
    forecast: Forecast
    """The predictions behind `estimate`, from which any other measure's can be had."""
    held_out_by_method: dict[str, Predictions]
    """Each method's own, in the first repeat."""
    withheld: set[str]
    """The methods that were ranked, but would have kept training rows unasked."""
    footprints: dict[str, Footprint]
    no_skill: NoSkill
    costs: Costs | None
    ordinal: dict[str, Estimate]
    """The procedure's measures for ordered classes, if they have an order."""
    tuning: dict[str, list[tuple[Setting, float]]]
    """Each method's settings with their plain cross-validated metric, which flatters the best.

    All are moved by what calibration gains for the chosen one, to be on the ranking's scale.
    Where the threshold is tuned for two classes, this is ROC AUC.
    """

    storable: StorableModel | None
    """What the model file holds, where that cannot be `predictor`."""
    predictor: Predictor
    candidate: Candidate
    """What `predictor` was made from."""
    finals: dict[str, Candidate]
    """What each method of the ranking would be made from."""
    outer_candidates: list[Candidate]
    """The winning method as tuned for each of the outer folds, without its outer rows."""

    fold_panels: list[list[str]]
    """The columns that each outer fold chose, if `max_columns` made it choose."""

    findings: list[Finding]
    notes: list[str]
    """Where a method was tuned on a sample or left out."""
    failures: dict[str, str]
    n_tasks: int
    reused_tasks: int
    test: OwnTestScore | None = None

    @property
    def on_test(self) -> list[str]:
        """A sentence on the user's own test rows, if there are any, and on those in training."""
        if self.test is None:
            return []
        kinds = ("test_in_training", "test_groups_in_training")
        shared = [each.message for each in self.test.findings if each.kind in kinds]
        return [self.test.sentence(self.estimate), *shared]

    @property
    def held_out(self) -> list[Predictions]:
        """The procedure's predictions: calibrated, decided, and pooled for each repeat."""
        return self.forecast.tested.repeats

    @property
    def seed(self) -> int:
        return int(self.options.seed)

    @property
    def budget(self) -> float | None:
        return self.options.budget

    @property
    def best_method(self) -> MethodResult:
        """The first of `ranking` that is no blend."""
        return next(row for row in self.ranking if row.name != BLEND)

    @property
    def blend_gain(self) -> float | None:
        """How much better a delivered blend scored than `best_method`; negative if worse."""
        if self.winner.name != BLEND:
            return None
        difference = self.best_method.estimate.value - self.winner.estimate.value
        return self.objective.measure.sign * difference

    @property
    def times_chosen(self) -> dict[str, int]:
        """How many outer folds chose each column: the model's first, and then any others."""
        counts, panel = Counter(chain(*self.fold_panels)), self.predictor.schema.names
        names = sorted({*panel, *counts}, key=lambda n: (n not in panel, -counts[n], n))
        return {name: counts[name] for name in names}

    @property
    def baseline(self) -> MethodResult:
        return next(row for row in self.ranking if row.name == BASELINE)
