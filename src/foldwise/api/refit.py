"""`refit`: a study's winner on new rows, with no search."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
from sklearn.metrics import get_scorer_names

from foldwise.api.saved_study import load_study
from foldwise.api.study import Study
from foldwise.data.labels import matching_codes
from foldwise.data.pairing import index_mismatches
from foldwise.data.row_numbers import RowNumbers
from foldwise.evaluation.metrics.scorers import ScorerMeasure
from foldwise.evaluation.resampling.inputs import indexable_rows
from foldwise.features.arithmetic import Arithmetic
from foldwise.features.categories import LevelStatistics
from foldwise.features.recipe import FeatureRecipe
from foldwise.io.options import ReadOptions
from foldwise.model.model import Model
from foldwise.model.predictor import Member, Predictor
from foldwise.report.saved_outcome import SavedOutcome
from foldwise.runtime.messages import (
    DataWarning,
    Finding,
    Message,
    Setting,
    listed,
    suggestion,
    warn,
)
from foldwise.runtime.progress import Progress
from foldwise.study.contradictions import refuse_contradictions
from foldwise.study.methods import SCORECARD, scorecard
from foldwise.study.methods.custom import Method, custom_learner
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.planning.derived import with_text_and_dates
from foldwise.study.planning.grid import Grid
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import DataSpec, Problem, Source, build_problem, is_count
from foldwise.study.results.results_file import INFINITY, refit_terms
from foldwise.study.single import fit_members
from foldwise.validation.criteria import Criteria
from foldwise.validation.own_test import stand_in
from foldwise.validation.sources import whole_file


def refit(
    study: Study | str | os.PathLike[str],
    X: Any,
    y: Any,
    method: str | None = None,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    folds: Any = None,
    gap: Any = None,
    n_jobs: int | None = None,
) -> Model:
    """Train a study's winner, or another method of its ranking, on new rows, with no search.

    The model has the study's columns, kinds of derived column, settings, blend weights, seed and
    rule. Its calibration, sets and promise are measured afresh by cross-validation, and so is a
    threshold that the study tuned. It learns from these rows alone, and from any new categories
    and classes in them.

    Parameters
    ----------
    study : Study or path
        From `compare` or `load_study`, or its folder. Only the first can refit a guest, or promise
        a scorer's value.
    X, y
        Rows with the model's columns, which are read as for `predict`, and their labels. With a
        file's path, `y` and the next four name its columns.
    method : str, optional
        A name from the ranking. "knn", "svm" and "kernel-perceptron" hold training rows.
    groups, time, sample_weight, folds : optional
        As for `compare`. Each that the study had is needed again, unless it was a file's column
        that `X` has too.
    gap : optional
        By default, the study's.
    n_jobs : int, optional
    """
    job = Refit(study if isinstance(study, Study) else load_study(study), method)
    given = {"groups": groups, "time": time, "sample_weight": sample_weight, "folds": folds}
    if isinstance(X, str | os.PathLike):
        problem, objective = job.read(X, ReadOptions(), y, given, gap)
    else:
        if nw.dependencies.is_into_dataframe(X):
            frame = nw.from_native(X, eager_only=True)
            for role, name in job.roles.items():
                if given[role] is None and name in frame.columns:
                    given[role] = frame[name].to_native()
        noticed = [*index_mismatches(X, y=y, **given)]
        table = job.reader.rows(X, noticed)
        problem, objective = job.posed(table, y, given, gap, Source(findings=noticed), X)
    for finding in problem.findings:
        warnings.warn(finding.message, DataWarning, stacklevel=2)
    count = folds if is_count(folds) else None
    return Model(job.fitted(problem, objective, count, n_jobs, Progress(shown=False)))


class Refit:
    """What a study settled for one of its methods.

    reader : the model by which new rows are typed.
    roles : as a `Problem`'s.
    """

    def __init__(self, study: Study, method: str | None) -> None:
        outcome, self._results = study._outcome, study.to_dict()
        self._old = self.reader = outcome.predictor
        measure, promise = outcome.objective.measure, self._old.origin.promise
        self._metric: Any = promise.names[0] if promise else measure.name
        if isinstance(outcome, SavedOutcome):
            if self._results["metric"] in get_scorer_names():
                self._metric = self._results["metric"]
            terms = self._results.get("refit") or _earlier_terms(self._results, self._old)
            self._learners = {
                each.method: custom_learner(Method(each.estimator), each.method, True)
                for each in self._old.members
            } | {**LEARNERS, SCORECARD: scorecard.LEARNER}
        else:
            terms, self._learners = refit_terms(outcome), dict(outcome.options.learners)
            self._metric = measure.scorer if isinstance(measure, ScorerMeasure) else measure.name
            method = method or study.winner
        if method is not None and method not in terms["methods"]:
            hint = suggestion(method, terms["methods"])
            raise ValueError(f"The ranking has no method {method!r}. {hint}")
        self._members = terms["model_file"] if method is None else terms["methods"][method]
        if method is None and not (stored := self._results.get("model_file", {})).get(
            "is_winner", True
        ):
            lost = f"A folder cannot hold the winner, {study.winner}, which is not all Foldwise's"
            warn(f"{lost}, so this refits {stored['name']}, as in its model.fw.", stacklevel=3)
        self._rule, names = terms["rule"], {each["name"] for each in self._members}
        if absent := sorted(names - self._learners.keys()):
            raise ValueError(
                f"A folder cannot hold your own {listed(absent)}. Refit the study that compare "
                "returned, or choose another method."
            )
        self._has_guests = any(self._learners[name].is_guest for name in names)
        if self._has_guests:
            self.reader = stand_in(outcome.problem)
        protocol = self._results["protocol"]
        had = {"groups": protocol.get("grouped"), "time": protocol.get("timed")}
        had["sample_weight"] = promise and promise.was_weighted
        self.roles = protocol.get("roles", dict.fromkeys(filter(had.get, had)))

    def read(
        self,
        path: Any,
        options: ReadOptions,
        target: str | None,
        named: Mapping[str, Any],
        gap: Any,
    ) -> tuple[Problem, Objective]:
        """As `posed`, from a file. `named` has the columns whose roles are not the study's."""
        given = {**self.roles, **{role: each for role, each in named.items() if each is not None}}
        roles = {role: name for role, name in given.items() if isinstance(name, str)}
        batch, beside, context = whole_file(self.reader, path, options, target, roles)
        assert batch.labels is not None
        numbers = RowNumbers.of(batch.lines.to_numpy(), context.unit)
        source = Source(context.name, batch.labels.name, None, context.findings, None, numbers)
        return self.posed(batch.table, batch.labels.to_numpy(), given | beside, gap, source)

    def posed(
        self, table: Any, y: Any, given: Mapping[str, Any], gap: Any, source: Source, X: Any = None
    ) -> tuple[Problem, Objective]:
        """`table` is from `reader`, and `given` has the values of each role. A scorer reads `X`."""
        for role in (role for role in self.roles if given.get(role) is None):
            setting = Setting("fold_column" if role == "folds" and source.name else role)
            raise ValueError(Message("The study had ", setting, ", so give it for these rows too."))
        origin, columns = self._old.origin, table.schema.columns
        spec = DataSpec(
            **given,
            gap=self._results["protocol"].get("gap") if gap is None else gap,
            use=table.schema.names,
            text={each.name: each.is_text for each in columns},
            monotone={
                name: sign
                for name, sign in self._results.get("monotone", {}).items()
                if name in table.schema.names
            },
            order=origin.order and list(origin.order),
            like=origin,
            source=replace(source, target=source.target or origin.target, reading=origin.reading),
        )
        refuse_contradictions(vars(spec))
        problem = build_problem(table, y, spec, self._has_guests)
        lost = self._old.classes[matching_codes(self._old.classes, problem.labels.classes) < 0]
        if len(lost):
            message = f"No row is of {listed(lost)}, so the new model will never answer that."
            finding = Finding("lost_class", None, message)
            problem = replace(problem, findings=(*problem.findings, finding))
        known = Criteria.of(self._old).options
        rule = {name: known[name] for name in ("positive", "costs", "class_weights")} | self._rule
        rows = indexable_rows(X) if callable(self._metric) and X is not None else None
        objective = Objective.of(problem, self._metric, X=rows, **rule)
        is_guessed = self._old.decision.is_positive_guessed
        decision = replace(objective.decision, is_positive_guessed=is_guessed)
        return problem, replace(objective, decision=decision)

    def fitted(
        self,
        problem: Problem,
        objective: Objective,
        folds: int | None,
        n_jobs: int | None,
        progress: Progress,
    ) -> Predictor:
        seed, keep_rows = self._results["seed"], self._results.get("keep_rows", False)
        options = Options(folds=folds, seed=seed, n_jobs=n_jobs, keep_rows=keep_rows)
        members = {self._grid(each, Shape.of(problem)): each["weight"] for each in self._members}
        new = fit_members(problem, objective, members, options, progress, problem.labels.weights)
        earlier, promise = self._old.origin.promise, new.origin.promise
        if promise and earlier and earlier.is_usable is False:  # Only a study can lift that.
            promise = replace(promise, is_usable=False, advice=earlier.advice)
        return replace(new, origin=replace(new.origin, promise=promise))

    def _grid(self, member: Mapping[str, Any], shape: Shape) -> Grid:
        learner = with_text_and_dates(self._learners[member["name"]], shape)
        recipe = learner.recipe
        if member.get("recipe"):
            recipe = (recipe or FeatureRecipe())._replace(**member["recipe"])
        setting = {
            name: math.inf if isinstance(value, str) and value == INFINITY else value
            for name, value in member["params"].items()
            if name != "monotonic_cst" or not self._results.get("monotone")  # It is restated.
        }
        learner = replace(learner, fixed={}, recipe=recipe)
        return Grid(learner, [setting], most_final_rows=member.get("most_rows"))


def _earlier_terms(results: Mapping[str, Any], model: Predictor) -> dict[str, Any]:
    """`refit_terms` for results that lack them. Only the model shows its derived columns."""

    def members(row: Mapping[str, Any]) -> list[dict[str, Any]]:
        return list(row["params"].get("members", [{**row, "weight": 1.0}]))

    methods = {row["name"]: members(row) for row in results["methods"]}
    listed_members = (
        members(results["model_file"]) if "model_file" in results else methods[results["winner"]]
    )
    pairs = zip(listed_members, sorted(model.members, key=lambda each: -each.weight), strict=True)
    delivered = [{**each, "recipe": _recipe_of(member)} for each, member in pairs]
    if results.get("model_file", {}).get("is_winner", True):
        methods[results["winner"]] = delivered
    rule = {"threshold": model.decision.threshold}
    return {"rule": rule, "model_file": delivered, "methods": methods}


def _recipe_of(member: Member) -> dict[str, Any] | None:
    if (made := member.transformer) is None:
        return None
    statistics = any(isinstance(step, LevelStatistics) for step in made.steps)
    is_screened = not statistics and len(made.kept) < (~made.schema.is_text).sum()
    return {
        "sparse": made.terms is not None,
        "statistics": statistics,
        "ratios": any(isinstance(step, Arithmetic) and step.is_ratio.any() for step in made.steps),
        "screened": len(made.kept) if is_screened else None,
    }
