"""`foldwise scorecard`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from foldwise.cli import options
from foldwise.cli.compare import StudyFlags
from foldwise.cli.options import TESTING, flag
from foldwise.cli.problem import TrainingFlags, trains
from foldwise.cli.reading import flag_group, reads_files
from foldwise.runtime.progress import Progress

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
@flag_group("study", StudyFlags)
@trains
def scorecard(
    data: options.Data,
    against: Annotated[
        str, flag(TESTING, "A,B", "Methods whose best shows what the card gives up, or none.")
    ] = "logistic,boosting,blend",
    *,
    training: TrainingFlags,
    study: StudyFlags,
    card: CardFlags,
    reading: Any,
) -> None:
    """Build a scorecard of whole points for two classes, with its development document."""
    methods = "baseline" if against.casefold() == "none" else against
    job = study.job(data, training, reading, None, methods=methods)

    from foldwise.api.scorecard import run_scorecard

    study.show(run_scorecard(job, Progress(shown=True), study.out, **vars(card)))
