"""`foldwise predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import note, warn
from foldwise.runtime.messages import counted


@reads_files
def predict(
    model: options.ModelPath,
    data: options.Data,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A .csv, .tsv, .parquet or .xlsx file to write.",
            show_default="CSV on standard output",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy a column to the output. Repeatable.")
    ] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Copy every column.")] = False,
    *,
    reading: Any,
) -> None:
    """Give each row of a file its class and probabilities, in the same order."""
    out = None if out == Path("-") else out
    options.refuse_overwriting(data, out)
    options.refuse_overwriting(model, out)

    from foldwise.data.files.writers import is_sheet, write_batches
    from foldwise.export.model_file import load
    from foldwise.model.batch import FileBatches, predictions
    from foldwise.model.model import predictor_of

    predictor = predictor_of(load(model))
    batches = FileBatches(
        predictor, data, reading, keep=None if keep_all else keep or (), for_sheet=is_sheet(out)
    )
    written = write_batches((predictions(predictor, batch) for batch in batches), out)
    warn([*batches.findings, *written.findings])
    if out is not None:
        note(f"Wrote {counted(written.n_rows, 'prediction')} to {out}.")
