"""`foldwise compare`."""

import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.problem import TrainingFlags, read_problem, trains
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import as_flags, note, print_json, say
from foldwise.study.methods import BLEND, NAMES


@reads_files
@trains
def compare(
    data: options.Data,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for report.html, model.fw and results.json.")
    ] = Path("run"),
    methods: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help=f"Any of {', '.join([*NAMES[1:], BLEND])}.",
            show_default="all",
        ),
    ] = None,
    prefer: Annotated[
        str,
        Option(metavar="best|simple", help="simple: the simplest method that is not shown worse."),
    ] = "best",
    keep_rows: Annotated[
        bool, Option("--keep-rows", help="Let the model and the report hold training rows.")
    ] = False,
    max_columns: Annotated[
        int | None, Option(metavar="N", help="Deliver a model that needs only this many columns.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Outer folds.", show_default="5")] = None,
    by: options.By = None,
    class_weight: options.ClassWeight = None,
    budget: Annotated[
        float | None, Option(metavar="SECONDS", help="Find the best model in about this time.")
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the tasks on this Dask cluster.")
    ] = None,
    as_json: options.AsJson = False,
    *,
    training: TrainingFlags,
    reading: Any,
) -> None:
    """Tune every method, rank them honestly, and save the winner with a report."""
    problem = read_problem(data, training, reading, by=by)

    from foldwise.api.run_folder import run_and_write
    from foldwise.report.folder import OUTPUTS
    from foldwise.runtime.progress import Progress
    from foldwise.study.options import Options

    objective = training.objective(problem, class_weight)
    chosen = Options(methods, folds, budget, seed, jobs, scheduler, prefer, keep_rows, max_columns)
    try:
        study = run_and_write(problem, objective, chosen, Progress(shown=True), out)
    except KeyboardInterrupt:
        note("Stopped. Run the same command again to resume.")
        raise
    if as_json:
        print_json(study.to_dict())
    else:
        from foldwise.report.questions.drivers import headline_if_known

        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        say(study._text(out, headline_if_known(study._diagnostics), width, as_flags))
    note(f"Wrote {', '.join(str(out / name) for name in OUTPUTS)}.")
