"""`foldwise compare`, and the flags of any study."""

import shutil
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.options import SEARCHING, TESTING, flag
from foldwise.cli.problem import TrainingFlags, trains
from foldwise.cli.reading import flag_group, reads_files
from foldwise.cli.terminal import as_flags, note, print_json, say, warn
from foldwise.report.folder import OUTPUTS
from foldwise.runtime.progress import Progress
from foldwise.study.methods import BLEND, NAMES

if TYPE_CHECKING:
    from foldwise.api.job import Job
    from foldwise.api.study import Study


@dataclass(frozen=True)
class SearchFlags:
    """The flags for what a study tries and delivers, named as in `Options`."""

    methods: Annotated[
        str | None,
        flag(SEARCHING, "A,B", f"Any of {', '.join([*NAMES[1:], BLEND])}.", default="all"),
    ] = None
    settings: Annotated[
        list[str] | None,
        flag(SEARCHING, "METHOD.NAME=V", "Fix a parameter, as in svm.C=10. Repeatable.", "--set"),
    ] = None
    prefer: Annotated[
        str, flag(SEARCHING, "best|simple", "simple: the simplest method that is not shown worse.")
    ] = "best"
    keep_rows: Annotated[
        bool,
        flag(SEARCHING, None, "Let the model and the report hold training rows.", "--keep-rows"),
    ] = False
    max_columns: Annotated[
        int | None, flag(SEARCHING, "N", "Deliver a model that needs only this many columns.")
    ] = None
    budget: Annotated[
        float | None, flag(SEARCHING, "SECONDS", "Find the best model in about this time.")
    ] = None


@dataclass(frozen=True)
class StudyFlags:
    """The flags for a study's folds, workers and outputs, which `scorecard` has too."""

    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the report, the model and the results.")
    ] = Path("run")
    title: Annotated[str | None, Option(metavar="TEXT", help="The report's title.")] = None
    folds: Annotated[int | None, flag(TESTING, "K", "Outer folds.", default="5")] = None
    by: options.By = None
    as_json: options.AsJson = False
    scheduler: Annotated[
        str | None, flag(SEARCHING, "ADDRESS", "Run the tasks on this Dask cluster.")
    ] = None

    def job(
        self, data: str, training: TrainingFlags, reading: Any, sampling: Any, **others: Any
    ) -> "Job":
        """As `TrainingFlags.job`, once no output is found to be an input."""
        for source, name in product(filter(None, (data, training.test)), OUTPUTS):
            options.refuse_overwriting(source, self.out / name)
        return training.job(data, reading, sampling, **vars(self), **others)

    def show(self, study: "Study") -> None:
        if test := study._outcome.test:
            warn(test.late_findings)
        if self.as_json:
            print_json(study.to_dict())
        else:
            width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
            say(study._text(self.out, width, as_flags))
        note(f"Wrote {', '.join(str(self.out / name) for name in OUTPUTS)}.")


@reads_files
@flag_group("search", SearchFlags)
@flag_group("study", StudyFlags)
@trains
def compare(
    data: options.Data,
    class_weight: options.ClassWeight = None,
    *,
    training: TrainingFlags,
    study: StudyFlags,
    search: SearchFlags,
    reading: Any,
) -> None:
    """Tune every method, rank them honestly, and save the winner with a report."""
    from foldwise.schema.sampling import Sampling

    asked = vars(search) | {"settings": options.parse_settings(search.settings)}
    sampling = Sampling(training.seed, is_for_study=True, shows_progress=True)
    job = study.job(data, training, reading, sampling, class_weights=class_weight, **asked)

    from foldwise.api.run_folder import run_and_write

    try:
        study.show(run_and_write(job, Progress(shown=True), study.out))
    except KeyboardInterrupt:
        note("Stopped. Run the same command again to resume.")
        raise
