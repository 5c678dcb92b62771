"""`foldwise refit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from foldwise.cli import options
from foldwise.cli.fit import deliver
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import warn
from foldwise.runtime.outputs import MODEL, require_output


@reads_files
def refit(
    run: Annotated[Path, Argument(metavar="RUN", help="The folder of a study.")],
    data: options.Data,
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="A method of its ranking.", show_default="the winner"),
    ] = None,
    out: options.ModelOut = Path("model.fw"),
    target: options.Target = None,
    group: options.Group = None,
    time: options.Time = None,
    gap: options.Gap = None,
    fold_column: options.FoldColumn = None,
    weight: options.Weight = None,
    jobs: options.Jobs = None,
    *,
    reading: Any,
) -> None:
    """Train a study's winner on new rows, with its columns, settings and rule, and no search.

    The target, group, time, gap, fold column and weight are by default the study's.
    """
    options.refuse_overwriting(data, out)
    options.refuse_overwriting(run / "model.fw", out)
    require_output(out, MODEL)

    from foldwise.api.refit import Refit
    from foldwise.api.saved_study import load_study
    from foldwise.runtime.progress import Progress

    job = Refit(load_study(run), method)
    named = {"groups": group, "time": time, "sample_weight": weight, "folds": fold_column}
    problem, objective = job.read(data, reading, target, named, gap)
    warn(problem.findings)
    deliver(job.fitted(problem, objective, None, jobs, Progress(shown=True)), problem, out)
