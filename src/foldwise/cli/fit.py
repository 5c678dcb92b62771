"""`foldwise fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.problem import TrainingFlags, read_problem, trains
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import say_written, warn
from foldwise.runtime.messages import counted
from foldwise.runtime.outputs import MODEL, require_output


@reads_files
@trains
def fit(
    data: options.Data,
    method: Annotated[str, Option(metavar="NAME", help="A method of compare, such as svm.")],
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter, such as C=10. Repeatable."),
    ] = None,
    out: Annotated[Path, Option(metavar="MODEL", help="The file to write.")] = Path("model.fw"),
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    *,
    training: TrainingFlags,
    reading: Any,
) -> None:
    """Fit one method with your settings, calibrate it, and save it."""
    options.refuse_overwriting(data, out)
    require_output(out, MODEL)
    problem = read_problem(data, training, reading)

    from foldwise.export.model_file import save
    from foldwise.model.kept_rows import privacy_notices
    from foldwise.model.model import Model
    from foldwise.runtime.progress import Progress
    from foldwise.study.options import Options
    from foldwise.study.single import fit_one

    objective, test = training.objective(problem), training.own_test(problem, reading)
    chosen = Options(seed=seed, n_jobs=jobs)
    parameters = options.parse_settings(settings)
    predictor = fit_one(problem, objective, method, parameters, chosen, Progress(shown=True))
    save(Model(predictor), out)
    size = (
        f"{counted(len(problem.table), 'row')} and {counted(len(problem.table.schema), 'column')}"
    )
    notices = privacy_notices(predictor, problem.labels)
    if test is not None:
        score, promise = test.score(predictor, objective.measure), predictor.origin.promise
        warn(score.findings[len(test.findings) :])
        notices.append(
            score.sentence(promise.estimates.get(objective.measure.name) if promise else None)
        )
    say_written(out, " ".join([f"Fitted {method} on {size}, and wrote {out}.", *notices]))
