"""From a candidate to a fitted predictor."""

import numpy as np
from sklearn import config_context, get_config

from foldwise.data.splits import stratified_sample
from foldwise.data.user_rows import take_rows
from foldwise.evaluation.metrics.responses import raw_scores
from foldwise.evaluation.resampling.design import ResamplingDesign
from foldwise.evaluation.resampling.engine import configured, fit_on
from foldwise.model.conformal import SetCutoffs
from foldwise.model.guests import Guest, GuestPredictor, without_rows
from foldwise.model.kept_rows import rows_to_learn
from foldwise.model.predictor import Member, Predictor
from foldwise.monitoring.summary import N_QUANTILES
from foldwise.runtime.arrays import Ints
from foldwise.runtime.threads import thread_map
from foldwise.schema.guest_rows import missing_markers
from foldwise.study.methods import BASELINE
from foldwise.study.options import Options
from foldwise.study.problem import Problem
from foldwise.study.tuning.deriving import DerivedSplits, fit_member
from foldwise.study.tuning.every_row import fit_on_every_row, takes_every_row
from foldwise.study.tuning.selection import Candidate, CandidateMember


class RefitError(ValueError):
    """The failure of a method in its final fit."""

    def __init__(self, method: str, cause: Exception) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.method = method


def baseline_cutoffs(problem: Problem) -> SetCutoffs:
    """The baseline gives every row the classes' shares, so it needs no rows held out."""
    labels = problem.labels
    shares = np.broadcast_to(
        labels.class_totals / labels.weights.sum(), (len(labels), labels.n_classes)
    )
    return SetCutoffs.learn(problem.predictions(np.arange(len(labels)), labels.codes, shares))


def fold_panels(
    problem: Problem, design: ResamplingDesign, seed: int, n_threads: int
) -> list[list[str]]:
    """The names of the columns that each outer fold's model took, if it had to choose."""
    trains = [design.fits[outer.test.fit].split.train for outer in design.outer_folds if outer.test]
    panels = thread_map(DerivedSplits(problem, seed).panel, trains, n_threads)
    return [[problem.table.schema.names[at] for at in panel] for panel in panels if panel]


def refitted(
    problem: Problem,
    candidate: Candidate,
    options: Options,
    n_threads: int,
    rows: Ints | None = None,
) -> Predictor:
    """Fit each member on `rows`, or on all rows."""
    table, labels, seed, configuration = problem.table, problem.labels, options.seed, get_config()
    is_past_memory = rows is None and problem.sample is not None
    rows, splits = np.arange(len(table)) if rows is None else rows, DerivedSplits(problem, seed)
    background = None
    if candidate.has_guests:
        some = np.random.default_rng(seed).permutation(rows)[:N_QUANTILES]
        background = take_rows(problem.X, some)

    def member(part: CandidateMember) -> Member:
        grid, setting = splits.on_panel(part.best_setting.grid, rows), part.best_setting.setting
        estimator, transformer, used = grid.estimator(seed, n_threads), None, rows
        if not (options.keep_rows or grid.learner.is_guest or grid.method == BASELINE):
            used = rows[np.isin(rows, rows_to_learn(estimator, labels))]
        used = stratified_sample(used, labels.codes, grid.most_final_rows, seed)
        try:
            if grid.learner.is_guest:
                with config_context(**configuration):
                    own = fit_on(configured(estimator, setting), problem.input_for(estimator), used)
                output = raw_scores(own, background, labels.classes)[1]
                estimator = Guest(own, labels.classes, output)
            else:
                estimator = estimator._with(setting)
                transformer = fit_member(estimator, grid.learner.recipe, splits, used)
        except Exception as error:
            raise RefitError(grid.method, error) from error
        if is_past_memory and takes_every_row(estimator):
            fit_on_every_row(estimator, grid, setting, splits, used)
        if hasattr(estimator, "n_jobs"):
            estimator.n_jobs = setting.get("n_jobs")  # The model should not remember this machine.
        return Member(grid.method, estimator, part.calibration, part.weight, transformer)

    # Members overlap, since few methods keep every core busy alone. Guests may not be able to.
    at_once = 1 if candidate.has_guests or is_past_memory else min(n_threads, 2)
    members = thread_map(member, candidate.parts, at_once)
    schema, origin = problem.inputs(splits.panel(rows))
    fields = schema, tuple(members), candidate.decision, origin
    if not candidate.has_guests:
        return Predictor(*fields)
    is_text = table.schema.is_text | (problem.origin.width == 1)  # A lone cell is a whole row.
    background = without_rows(background, problem.origin.positions[is_text])
    return GuestPredictor(*fields, background=background, markers=missing_markers(problem.X))
