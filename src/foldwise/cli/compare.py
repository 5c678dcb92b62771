"""`foldwise compare`."""

import shutil
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.options import SEARCHING, TESTING, flag
from foldwise.cli.problem import TrainingFlags, read_problem, trains
from foldwise.cli.reading import flag_group, reads_files
from foldwise.cli.terminal import as_flags, note, print_json, say, warn
from foldwise.report.folder import OUTPUTS
from foldwise.study.methods import BLEND, NAMES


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
    scheduler: Annotated[
        str | None, flag(SEARCHING, "ADDRESS", "Run the tasks on this Dask cluster.")
    ] = None


@reads_files
@flag_group("search", SearchFlags)
@trains
def compare(
    data: options.Data,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the report, the model and the results.")
    ] = Path("run"),
    title: Annotated[str | None, Option(metavar="TEXT", help="The report's title.")] = None,
    folds: Annotated[int | None, flag(TESTING, "K", "Outer folds.", default="5")] = None,
    by: options.By = None,
    class_weight: options.ClassWeight = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
    *,
    training: TrainingFlags,
    search: SearchFlags,
    reading: Any,
) -> None:
    """Tune every method, rank them honestly, and save the winner with a report."""
    from foldwise.schema.sampling import Sampling

    for source, name in product(filter(None, (data, training.test)), OUTPUTS):
        options.refuse_overwriting(source, out / name)
    asked: Any = vars(search) | {
        "settings": options.parse_settings(search.settings),
        "folds": folds,
    }
    sampling = Sampling(seed, is_for_study=True, shows_progress=True)
    problem = read_problem(
        data, training, reading, sampling, by=by, class_weights=class_weight, **asked
    )

    from foldwise.api.run_folder import run_and_write
    from foldwise.runtime.progress import Progress
    from foldwise.study.options import Options

    objective, test = (
        training.objective(problem, class_weight),
        training.own_test(data, problem, reading),
    )
    chosen = Options(**asked, seed=seed, n_jobs=jobs, title=title)
    try:
        study = run_and_write(problem, objective, chosen, Progress(shown=True), out, test)
    except KeyboardInterrupt:
        note("Stopped. Run the same command again to resume.")
        raise
    if test and study._outcome.test:
        warn(study._outcome.test.findings[len(test.findings) :])
    if as_json:
        print_json(study.to_dict())
    else:
        from foldwise.report.questions.drivers import headline_if_known

        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        say(study._text(out, headline_if_known(study._diagnostics), width, as_flags))
    note(f"Wrote {', '.join(str(out / name) for name in OUTPUTS)}.")
