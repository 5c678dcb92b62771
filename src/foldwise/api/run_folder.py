"""Running a study into a folder: its journal, model, results and report."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path

from foldwise.api.job import Job
from foldwise.api.study import Study
from foldwise.export.model_file import save
from foldwise.report import folder
from foldwise.report.held_out_file import write_held_out
from foldwise.report.saved_outcome import write_predictions
from foldwise.runtime.atomic import replacing
from foldwise.runtime.progress import Progress
from foldwise.study.results.outcome import Outcome
from foldwise.study.review import reviewed
from foldwise.study.run import run_study, working
from foldwise.study.tuning.journal import discard_if_large

_UNFINISHED = "<p>This report is still being written, or was stopped. The model is saved.</p>\n"


def run_and_write(
    job: Job,
    progress: Progress,
    path: str | os.PathLike[str] | None,
    make_study: Callable[[Outcome], Study] = Study,
) -> Study:
    """Run a study, and write its outputs if it has a folder."""
    out = None if path is None else Path(path)

    @cache
    def prepare_report() -> None:
        """Import Matplotlib and compile the templates, which is slow, while other workers tune."""
        if out is not None:
            import_module("foldwise.report.page")
            import_module("foldwise.report.templating").compile_templates()

    with nullcontext() if out is None else folder.claimed(out):
        journal = out and out / folder.JOURNAL
        outcome = run_study(
            job.problem, job.objective, job.options, progress, journal, prepare_report
        )
        outcome = reviewed(outcome, progress)
        with working(progress):
            study = make_study(job.test.added_to(outcome) if job.test else outcome)
        if out is not None:
            _write_outputs(study, out, progress)
    return study


def _write_outputs(study: Study, out: Path, progress: Progress) -> None:
    """The model and its results come first, so that a slow or failed report cannot cost them."""
    page, model, results, held_out, predictions = (out / name for name in folder.OUTPUTS)
    with ExitStack() as stack:  # No earlier output is replaced until all are whole.
        save(study.storable_model, stack.enter_context(replacing(model)))
        text = json.dumps(study.to_dict(), indent=2) + "\n"
        stack.enter_context(replacing(results)).write_text(text)
        write_held_out(study._outcome, stack.enter_context(replacing(held_out)))
        write_predictions(study._outcome, stack.enter_context(replacing(predictions)))
        if page.is_file():  # It describes another model.
            stack.enter_context(replacing(page)).write_text(_UNFINISHED + folder.REPORT_SIGNATURE)
        folder.refuse_foreign_outputs(out)  # One may have appeared during the study.
    progress.say("Writing the report.")
    study._diagnostics.progress = progress
    study.report(page)
    discard_if_large(out / folder.JOURNAL)
