"""The main job: `compare` methods on a table, or `fit` one of them."""

import json
import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np

from foldwise.data.pairing import warn_of_index_mismatch
from foldwise.data.screening import TextChoice
from foldwise.evaluation.display import Tabular
from foldwise.evaluation.inference.intervals import Estimate
from foldwise.evaluation.metrics.measures import needs_order
from foldwise.evaluation.metrics.predictions import Predictions, row_positions
from foldwise.evaluation.resampling.inputs import indexable_rows
from foldwise.export.model_file import save
from foldwise.model.model import Model
from foldwise.report import folder
from foldwise.report.diagnostics import Diagnostics
from foldwise.runtime.atomic import replacing
from foldwise.runtime.messages import DataWarning, Finding, suggestion
from foldwise.runtime.outputs import REPORT, require_output, writing
from foldwise.runtime.progress import Progress
from foldwise.runtime.terminal_text import printable
from foldwise.study.methods.custom import Method
from foldwise.study.objective import Objective
from foldwise.study.options import Options
from foldwise.study.problem import Problem, build_problem
from foldwise.study.results import results_file, summary, verdict
from foldwise.study.results.advice import Advice
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.ranking import MethodResult
from foldwise.study.review import reviewed
from foldwise.study.run import run_study, working
from foldwise.study.single import fit_one
from foldwise.study.tuning.journal import discard_if_large
from foldwise.validation.groups import Breakdown, breakdowns_as_dict, held_out_breakdowns
from foldwise.validation.summary import of_breakdown

_UNFINISHED = "<p>This report is still being written, or was stopped. The model is saved.</p>\n"


class Study(Tabular):
    """What `compare` found. Print it for the ranking and the verdict.

    Attributes
    ----------
    model : Model
        The winner, refitted and calibrated. It takes raw rows.
    storable_model : Model
        What `model.fw` holds. It is `model`, unless that holds another library's estimator.
    winner : str
    estimate : Estimate
        The metric to expect on new rows. It judges the whole procedure, the choice of method
        included, since the best row of a ranking flatters itself.
    methods : list of MethodResult
        The ranking, best first.
    warnings : list of Finding
        What in the data may mislead, each with `kind`, `column` and `message`.
    """

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self.model = Model(outcome.predictor)
        self.storable_model = Model(outcome.storable.predictor) if outcome.storable else self.model
        self.winner: str = outcome.winner.name
        self.estimate: Estimate = outcome.estimate
        self.methods: list[MethodResult] = list(outcome.ranking)
        self.warnings: list[Finding] = list(outcome.findings)

    def predictions(self, method: str | None = None) -> Predictions:
        """Return each row's prediction by a model that was fitted and tuned without it.

        They are those of one `method` of the ranking or, by default, those behind `estimate`.
        They are in the order of the rows, from the first repeat of the folds. `rows` has their
        positions: forward in time, or with a single split, some rows are never tested.
        """
        found = self._outcome.held_out_by_method
        if method is not None and method not in found:
            raise ValueError(f"The ranking has no method {method!r}. {suggestion(method, found)}")
        held_out = self._outcome.held_out[0] if method is None else found[method]
        return held_out.take(np.argsort(row_positions(held_out)))

    def to_dict(self) -> dict[str, Any]:
        """Return the content of results.json."""
        return results_file.as_dict(self._outcome) | breakdowns_as_dict(self._breakdowns)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the report, one self-contained HTML file, and return its path.

        Its held-out predictions are those of the whole procedure, from the first repeat of the
        folds. Importances, directions and the learning curve come from refits of the winning
        method, tuned without the rows that test it. Their work is capped by the table's shape, so a
        large table gets a sample of one fold, and only the 100 columns that differ most between
        classes are shuffled. Captions give the counts, and a part that cannot be drawn is replaced
        by the reason.

        It details the 26 classes with most mistakes, and draws decision regions for up to 200
        columns and 26 classes. It lists a winning "additive" model's scorecard, or past two classes
        or 1,000 lines its two leading shapes. It gives odds ratios where "logistic" wins on two
        classes, with at most 80 terms and 500,000 rows times terms, and no text, groups or weights.
        """
        require_output(path, REPORT)
        from foldwise.report.page import render  # Matplotlib is slow to import.

        with working(self._diagnostics.progress):
            page = render(self._diagnostics) + folder.REPORT_SIGNATURE
        with writing(path, REPORT) as draft:
            draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
        return Path(path)

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        """The report's refits, which the command's summary also quotes."""
        return Diagnostics(self._outcome)

    def __repr__(self) -> str:
        shown = Advice(self._outcome).warnings
        warned = [printable(f"\nWarning: {e.message}") for e in self.warnings if e not in shown]
        return self._text() + "".join(warned)

    @cached_property
    def _breakdowns(self) -> list[Breakdown]:
        return held_out_breakdowns(self._outcome)

    def _text(self, out: Path | None = None, drivers: str = "", width: int | None = None) -> str:
        by_group = [printable(of_breakdown(each)) for each in self._breakdowns]
        return "\n".join([summary.as_text(self._outcome, out, drivers, width), *by_group])

    def _caption(self) -> str:
        return " ".join([verdict.verdict(self._outcome), *verdict.qualifications(self._outcome)])

    def _columns(self) -> dict[str, Any]:
        rows = self.methods
        return {
            "method": [row.name for row in rows],
            **{
                end: [getattr(row.estimate, end) for row in rows]
                for end in ("value", "low", "high")
            },
            "p_value": [row.p_value for row in rows],
            "settings": [summary.settings_text(row) for row in rows],
        }

    def _notes(self) -> list[str]:
        return [*verdict.caveats(self._outcome), *(finding.message for finding in self.warnings)]


def compare(
    X: Any,
    y: Any,
    methods: Sequence[str | Method | Any] | None = None,
    metric: str | Callable[..., float] | None = None,
    groups: Any = None,
    costs: Any = None,
    budget: float | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    *,
    time: Any = None,
    sample_weight: Any = None,
    monotone: Mapping[Any, int] | None = None,
    prefer: Literal["best", "simple"] = "best",
    order: Sequence[Any] | None = None,
    by: Any = None,
    folds: int | None = None,
    positive: Any = None,
    threshold: float | str | None = None,
    class_weights: Mapping[Any, float] | None = None,
    use: Collection[str] = (),
    text: TextChoice = None,
    scheduler: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Study:
    """Tune every method on the same folds, rank them honestly, and refit the winner.

    Parameters
    ----------
    X : array or dataframe
        Numbers, categories, dates, texts and missing values, as they are.
    y : array or series
        A label of any type for each row.
    methods : list, optional
        Names such as "logistic", "forest", "boosting" and "blend" (by default, all of ours),
        scikit-learn classifiers or pipelines, and `Method`s. The baseline always takes part.
    metric : str or scorer, optional
        What to rank by: a name as in scikit-learn, or a scorer from `make_scorer`. By default
        "accuracy"; but "cost" with `costs`, and where a class is rare "roc_auc", or "log_loss"
        for more than two classes.
    groups : array, optional
        Rows that share a value stay in one fold, at every level.
    costs : dict or matrix, optional
        `{class: cost of missing it}`, `{(true, predicted): cost}`, or a matrix with true classes
        as rows. The model then predicts the cheapest decision.
    budget : float, optional
        Seconds for the whole study, first compiling aside. Results then depend on the clock.
    n_jobs : int, optional
        Threads; every usable core by default. Results do not depend on it.
    random_state : int, default=0
    time : array, optional
        Numbers or dates. Every fit then trains on earlier rows than it is tested on.
    sample_weight : array, optional
        How much each row counts, in every fit and every measure. Only the proportions matter.
    monotone : dict, optional
        1 or -1 for each column with which the probability of `positive` may only rise or fall.
        Methods that cannot promise that are left out.
    prefer : {"best", "simple"}, default="best"
        "simple" delivers the simplest method that the inner folds cannot tell from the best.
    order : list, optional
        The classes from lowest to highest; by default, an ordered categorical's. It is the model's
        `order_`, and that of a matrix of `costs`, of the report and of files, and of the metrics
        "quadratic_weighted_kappa" and "mean_class_distance". `classes_` stays sorted.
    by : str, list of str or array, optional
        Also measure the held-out predictions for each group of these columns, as `validate` does.
        Numbers and dates of over 20 values go in five bands; "Age:25,60" gives the edges, and
        "Store:each" keeps every value apart.
    folds : int, optional
        Outer folds. By default 5, or a single split for a very large table.
    positive : label, optional
        The class that precision, recall and `threshold` refer to. Of two, it is by default the
        one whose label is 1, true or yes, the last of an `order`, or else the rarer. Where that
        is not the last in sorted order, a `threshold` or `monotone` needs it named.
    threshold : float or "auto", optional
        Predict `positive` from this probability up. "auto" tunes it for `metric`.
    class_weights : dict, optional
        Rank by accuracy in which each class counts this much.
    use : list of str
        Columns to use even if they look like identifiers.
    text : list of str, dict or False, optional
        Overrules the guess of which columns to read as words: a list of columns that are text,
        a dict such as `{"title": True, "code": False}`, or False for none at all.
    scheduler : str or distributed.Client, optional
        Run the tasks on this Dask cluster.
    out : path, optional
        Write report.html, model.fw and results.json here. Finished tasks are recorded there too,
        so that the same call resumes a study that was cut short. Files of those names that
        Foldwise did not write are never replaced: the study is refused.
    progress : bool, default=True
        Show progress on standard error.

    Notes
    -----
    The baseline gives the one best answer for accuracy and cost; always the class, for its F1,
    precision or recall (so recall alone can show no skill); random guesses in the best proportions,
    for averaged F1 and MCC; one score for every row, for ROC AUC and average precision; the
    classes' shares, for log loss and the Brier score; and the best of these, for a scorer. It can
    win only where the decision rule would give its answer, and is otherwise listed last.

    The estimator that a scorer is given replays calibrated held-out predictions for exactly the
    rows in its `X`, and has no other use.

    With no `order`, an ordered pandas categorical of three or more classes gives its own; a matrix
    of `costs` is then still read in sorted order.
    Numbers, even as text, and a Polars Enum give theirs when the metric needs one. A step that no
    row has still counts in distances, if the order names it.
    """
    warn_of_index_mismatch(X, y=y, groups=groups, time=time, sample_weight=sample_weight)
    options = Options(methods, folds, budget, random_state, n_jobs, scheduler, prefer)
    problem = build_problem(
        X,
        y,
        groups=groups,
        time=time,
        use=use,
        text=text,
        sample_weight=sample_weight,
        monotone=monotone,
        has_guests=options.has_guests,
        order=order,
        needs_order=needs_order(metric),
        by=by,
    )
    objective = Objective.of(
        problem,
        metric,
        X=indexable_rows(X) if callable(metric) else None,
        costs=costs,
        class_weights=class_weights,
        positive=positive,
        threshold=threshold,
    )
    return run_and_write(
        problem, objective, options, Progress(progress), None if out is None else Path(out)
    )


def fit(
    X: Any,
    y: Any,
    method: str,
    settings: Mapping[str, Any] | None = None,
    *,
    metric: str | Callable[..., float] | None = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    monotone: Mapping[Any, int] | None = None,
    order: Sequence[Any] | None = None,
    costs: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    use: Collection[str] = (),
    text: TextChoice = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Model:
    """Fit one method without tuning, and calibrate it on cross-validated scores.

    `settings` are parameters of the method's estimator, such as `{"C": 10}`. `metric` is the
    measure that the model promises, and that `validate` goes by. The other arguments are those of
    `compare`.
    """
    options = Options(seed=random_state, n_jobs=n_jobs)
    problem = build_problem(
        X,
        y,
        groups=groups,
        time=time,
        use=use,
        text=text,
        sample_weight=sample_weight,
        monotone=monotone,
        order=order,
        needs_order=needs_order(metric),
    )
    objective = Objective.of(
        problem,
        metric,
        X=indexable_rows(X) if callable(metric) else None,
        costs=costs,
        positive=positive,
        threshold=threshold,
    )
    for finding in problem.findings:
        warnings.warn(finding.message, DataWarning, stacklevel=2)
    return Model(
        fit_one(problem, objective, method, settings or {}, options, Progress(shown=False))
    )


def run_and_write(
    problem: Problem, objective: Objective, options: Options, progress: Progress, out: Path | None
) -> Study:
    """Run a study, and write its outputs if it has a folder."""

    @cache
    def prepare_report() -> None:
        """Import Matplotlib and compile the templates, which is slow, while other workers tune."""
        if out is not None:
            import_module("foldwise.report.page")
            import_module("foldwise.report.templating").compile_templates()

    with nullcontext() if out is None else folder.claimed(out):
        journal = out and out / folder.JOURNAL
        outcome = run_study(problem, objective, options, progress, journal, prepare_report)
        study = Study(reviewed(outcome, progress))
        if out is not None:
            _write_outputs(study, out, progress)
    return study


def _write_outputs(study: Study, out: Path, progress: Progress) -> None:
    """The model and its results come first, so that a slow or failed report cannot cost them."""
    page, model, results = (out / name for name in folder.OUTPUTS)
    with ExitStack() as stack:  # No earlier output is replaced until all are whole.
        save(study.storable_model, stack.enter_context(replacing(model)))
        text = json.dumps(study.to_dict(), indent=2) + "\n"
        stack.enter_context(replacing(results)).write_text(text)
        if page.is_file():  # It describes another model.
            stack.enter_context(replacing(page)).write_text(_UNFINISHED + folder.REPORT_SIGNATURE)
        folder.refuse_foreign_outputs(out)  # One may have appeared during the study.
    progress.say("Writing the report.")
    study._diagnostics.progress = progress
    study.report(page)
    discard_if_large(out / folder.JOURNAL)
