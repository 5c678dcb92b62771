"""`scorecard`: a study of one model, which is a table of whole points."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from foldwise.api.job import Job
from foldwise.api.run_folder import run_and_write
from foldwise.api.study import Study
from foldwise.classifiers.scorecard.estimator import refuse_many_classes
from foldwise.evaluation.metrics.measures import measure_named
from foldwise.io.options import ReadOptions
from foldwise.io.sources import file_context, read_whole
from foldwise.runtime.messages import Message, Setting, listed
from foldwise.runtime.progress import Progress
from foldwise.study.methods import BASELINE, SCORECARD
from foldwise.study.methods.scorecard import LEARNER
from foldwise.study.results.outcome import Outcome
from foldwise.study.scorecard import Development


class ScorecardStudy(Study):
    """A `Study` whose model is a scorecard, and whose report is its development document."""

    def __init__(self, development: Development) -> None:
        super().__init__(development.outcome)
        self._development = development

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"scorecard": self._development.to_dict()}

    def _page(self) -> str:
        from foldwise.report.scorecard_page import render  # Matplotlib is slow to import.

        return render(self._development, self._diagnostics)

    def _drivers(self) -> str:
        return self._development.contents

    def _text(self, *arguments: Any) -> str:
        return "\n".join([super()._text(*arguments), "", *self._development.performance])


def scorecard(
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    bins: int = 6,
    base: float = 600,
    odds: float = 50,
    pdo: float = 20,
    max_columns: int | None = None,
    wording: Mapping[str, str] | str | os.PathLike[str] | None = None,
    against: Sequence[str] | str | None = "logistic,boosting,blend",
    test: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    monotone: Mapping[Any, int] | None = None,
    by: Any = None,
    folds: Any = None,
    gap: Any = None,
    costs: Any = None,
    threshold: float | None = None,
    capacity: float | str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    use: Collection[str] = (),
    n_jobs: int | None = None,
    random_state: int | None = 0,
    scheduler: Any = None,
    title: str | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Study:
    """Build a points scorecard for two classes, and test it on folds that each build their own.

    `study.model.scorecard()` is the card, `study.model.points(X)` each row's total, and
    `study.report(path)` the development document. Arguments not listed here are as for `compare`.

    Parameters
    ----------
    positive : label, optional
        The event, such as a default. More points make it less likely.
    bins : int, default=6
        Most bins of a column, from 2 to 20, beside that for missing values.
    base, odds, pdo : float, default=600, 50, 20
        `base` points mean `odds` to 1 against the event, and `pdo` more points double those odds.
    max_columns : int, optional
        Most columns on the card.
    wording : dict or path, optional
        The reason to give for points lost on each column, or a file with a column's name and its
        reason on each line. The model keeps it.
    against : list of str or None
        The methods whose best shows what the card gives up. "blend" alone is all of `compare`'s.

    Notes
    -----
    A bin holds at least 5% of the rows, and five rows. Weights of evidence only rise or only fall
    with a number, unless one turn is plainly better; under `monotone` they never turn. Levels of
    under 0.5% of the rows stay together. Texts are left out.

    Codes stand outside the order, except under `monotone`: up to three negative whole numbers
    among values that are not negative, or a common top value such as 999. One with under 5% of the
    rows shares the line for missing values, as does an unseen level. That line is neutral if
    training had none, and joins the largest if it had under five.
    """
    asked = locals() | {"methods": against or BASELINE, "max_columns": None}
    card = {"bins": bins, "base": base, "odds": odds, "pdo": pdo, "max_columns": max_columns}
    return run_scorecard(Job.of(asked, None), Progress(progress), out, **card, wording=wording)


def run_scorecard(
    job: Job, progress: Progress, out: str | os.PathLike[str] | None, **card: Any
) -> Study:
    """`card` has the estimator's parameters. It is set against the job's methods."""
    objective, classes = job.objective, job.objective.classes
    refuse_many_classes(classes)
    LEARNER.estimator._with(card)._check_parameters()
    card["positive"] = classes.tolist()[objective.decision.positive]
    card["wording"] = _wording(card["wording"], job.problem.table.schema.names)
    is_by_default = objective.is_metric_default and not objective.tunes_decision
    if is_by_default and objective.decision.costs is None:  # A card is for ranking.
        area = measure_named("roc_auc", classes, positive=card["positive"])
        objective = replace(objective, measure=area, is_metric_default=False)
    options = replace(job.options, methods=BASELINE)
    options.learners[SCORECARD] = replace(LEARNER, fixed=card)

    def make_study(outcome: Outcome) -> Study:
        return ScorecardStudy(Development.of(outcome, job.options, progress))

    job_of_card = replace(job, objective=objective, options=options)
    return run_and_write(job_of_card, progress, out, make_study)


def _wording(given: Any, names: Sequence[str]) -> dict[str, str] | None:
    """A lender's list may have a header, and columns that this table lacks."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        frame = read_whole(given, file_context(given, ReadOptions(header=False))).frame
        given = {row[0]: row[1] for row in frame.rows() if len(row) == 2}
    known = {name.strip().casefold(): name for name in names}
    pairs = ((str(name).strip().casefold(), text) for name, text in dict(given).items() if text)
    if wording := {known[name]: str(text).strip() for name, text in pairs if name in known}:
        return wording
    remedy = f"Give two fields on each line: one of {listed(names)}, and the reason for it."
    raise ValueError(Message(Setting("wording"), f" has no reason for any column. {remedy}"))
