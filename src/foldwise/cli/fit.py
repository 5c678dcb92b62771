"""`foldwise fit`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.problem import TrainingFlags, trains
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import say_written, warn
from foldwise.runtime.messages import counted
from foldwise.runtime.outputs import MODEL, require_output
from foldwise.runtime.progress import Progress

if TYPE_CHECKING:
    from foldwise.model.predictor import Predictor
    from foldwise.study.problem import Problem


@reads_files
@trains
def fit(
    data: options.Data,
    method: Annotated[str, Option(metavar="NAME", help="A method of compare, such as svm.")],
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter, such as C=10. Repeatable."),
    ] = None,
    out: options.ModelOut = Path("model.fw"),
    *,
    training: TrainingFlags,
    reading: Any,
) -> None:
    """Fit one method with your settings, calibrate it, and save it."""
    from foldwise.schema.sampling import Sampling

    options.refuse_overwriting(data, out)
    require_output(out, MODEL)
    job = training.job(data, reading, Sampling(training.seed, shows_progress=True))

    from foldwise.study.single import fit_one

    parameters, progress = options.parse_settings(settings), Progress(shown=True)
    predictor = fit_one(job.problem, job.objective, method, parameters, job.options, progress)
    on_test = []
    if job.test is not None:
        score = job.test.score(predictor, job.objective.measure)
        warn(score.late_findings)
        on_test = [score.sentence(None)]
    deliver(predictor, job.problem, out, *on_test)


def deliver(predictor: "Predictor", problem: "Problem", out: Path, *remarks: str) -> None:
    """Save a model, and say what it is and what it promises."""
    from foldwise.export.model_file import save
    from foldwise.model.kept_rows import privacy_notices
    from foldwise.model.model import Model
    from foldwise.study.sampled import sample_sentences
    from foldwise.validation.criteria import Criteria

    save(Model(predictor), out)
    methods = " + ".join(dict.fromkeys(member.method for member in predictor.members))
    rows, columns = counted(len(problem.table), "row"), counted(len(predictor.schema), "column")
    sentences = [f"Fitted {methods} on {rows} and {columns}, and wrote {out}."]
    if problem.sample:
        sentences = [f"Fitted {methods}, and wrote {out}.", *sample_sentences(problem, predictor)]
    if promise := predictor.origin.promise:
        title = Criteria.of(predictor).measure(name := promise.names[0]).title
        sentences.append(f"Expect {replace(promise.estimates[name], title=title)} on new rows.")
    notices = privacy_notices(predictor, problem.labels)
    say_written(out, " ".join([*sentences, *remarks, *notices]))
