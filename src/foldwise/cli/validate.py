"""`foldwise validate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from foldwise.cli import options
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import note, print_json, say, warn

_FAILED = 3  # 1 is an error, and 2 a misused flag.


@reads_files
def validate(
    model: options.ModelPath,
    data: options.Data,
    target: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The true labels: a name, or a position from 1.",
            show_default="the model's target, if the file has it",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What the verdict, --by and --against go by: roc_auc, f1, log_loss, ...",
            show_default="the study's, or one that sees a rare class",
        ),
    ] = None,
    by: options.By = None,
    against: Annotated[
        Path | None, Option(metavar="OLD_MODEL", help="Compare with this model on the same rows.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for validation.html and validation.json.")
    ] = Path("validation"),
    strict: Annotated[
        bool,
        Option("--strict", help=f"Exit with {_FAILED} on drift, a broken promise or no evidence."),
    ] = False,
    as_json: options.AsJson = False,
    *,
    reading: Any,
) -> None:
    """Check a model on new rows: drift, promised measures, calibration and groups."""
    from foldwise.api.validation import Validation, write_outputs
    from foldwise.export.model_file import load
    from foldwise.model.model import predictor_of
    from foldwise.report import folder
    from foldwise.validation.assessment import assess
    from foldwise.validation.sources import file_batches
    from foldwise.validation.summary import as_text

    names = list(folder.VALIDATION_OUTPUTS[: 3 if against else 2])
    for name in names:
        options.refuse_overwriting(data, out / name)
    folder.require_folder(out)
    folder.refuse_foreign_outputs(out, names)
    predictor, old = predictor_of(load(model)), predictor_of(load(against)) if against else None
    batches, context = file_batches(predictor, old, data, reading, target, by or ())
    found = assess(predictor, batches, old, metric).of_source(context.name, context.findings)
    validation = Validation(found)
    warn(found.findings)
    with folder.claimed(out, names):
        write_outputs(validation, out, names)
    if as_json:
        print_json(validation.to_dict())
    else:
        say(as_text(found))
    note(f"Wrote {', '.join(str(out / name) for name in names)}.")
    if strict and not validation.passed:
        raise Exit(_FAILED)
