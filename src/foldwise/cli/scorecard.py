"""`foldwise scorecard`."""

import shutil
import sys
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.options import TESTING, flag
from foldwise.cli.problem import TrainingFlags, read_problem, trains
from foldwise.cli.reading import flag_group, reads_files
from foldwise.cli.terminal import as_flags, note, print_json, say, warn
from foldwise.report.folder import OUTPUTS

CARD = "The card"


@dataclass(frozen=True)
class CardFlags:
    """The flags for the card itself, named as in `foldwise.scorecard`."""

    bins: Annotated[int, flag(CARD, "N", "Most bins of a column, beside missing values.")] = 6
    base: Annotated[float, flag(CARD, "POINTS", "The points that mean --odds.")] = 600
    odds: Annotated[float, flag(CARD, "N", "To 1 against the positive class, at --base.")] = 50
    pdo: Annotated[float, flag(CARD, "POINTS", "The points that double the odds.")] = 20
    max_columns: Annotated[int | None, flag(CARD, "N", "Most columns on the card.")] = None
    wording: Annotated[
        Path | None, flag(CARD, "FILE", "On each line, a column and the reason to give for it.")
    ] = None


@reads_files
@flag_group("card", CardFlags)
@trains
def scorecard(
    data: options.Data,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the report, the model and the results.")
    ] = Path("run"),
    title: Annotated[str | None, Option(metavar="TEXT", help="The report's title.")] = None,
    against: Annotated[
        str, flag(TESTING, "A,B", "Methods whose best shows what the card gives up, or none.")
    ] = "logistic,boosting,blend",
    folds: Annotated[int | None, flag(TESTING, "K", "Outer folds.", default="5")] = None,
    by: options.By = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
    *,
    training: TrainingFlags,
    card: CardFlags,
    reading: Any,
) -> None:
    """Build a scorecard of whole points for two classes, with its development document."""
    for source, name in product(filter(None, (data, training.test)), OUTPUTS):
        options.refuse_overwriting(source, out / name)
    problem = read_problem(data, training, reading, by=by, folds=folds)

    from foldwise.api.scorecard import run_scorecard
    from foldwise.runtime.progress import Progress
    from foldwise.study.options import Options

    objective, test = training.objective(problem), training.own_test(data, problem, reading)
    if objective.is_metric_default and objective.measure.name == "accuracy":
        objective = replace(training, metric="roc_auc").objective(problem)  # A card is for ranking.
    methods = "baseline" if against.casefold() == "none" else against
    rivals = Options(methods=methods, folds=folds, seed=seed, n_jobs=jobs, title=title)
    study = run_scorecard(problem, objective, rivals, Progress(shown=True), out, test, **vars(card))
    if test and study._outcome.test:
        warn(study._outcome.test.findings[len(test.findings) :])
    if as_json:
        print_json(study.to_dict())
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        say(study._text(out, "", width, as_flags))
    note(f"Wrote {', '.join(str(out / name) for name in OUTPUTS)}.")
