"""`foldwise explain`."""

from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import print_json, say, warn
from foldwise.runtime.messages import counted


@reads_files
def explain(
    model: options.ModelPath,
    data: options.Data,
    row: Annotated[
        int, Option(metavar="N", help="The row to explain, from 1, as `predict` would list it.")
    ] = 1,
    as_json: options.AsJson = False,
    *,
    reading: Any,
) -> None:
    """Say why one row gets its class: by each column, and in the method's own terms."""
    if row < 1:
        raise ValueError(f"There is no row {row}. Rows are counted from 1, below any header.")

    from foldwise.explanation.one_row import explain_row
    from foldwise.export.model_file import load
    from foldwise.model.batch import FileRows
    from foldwise.model.model import predictor_of
    from foldwise.monitoring.drift import drift_of_call

    predictor = predictor_of(load(model))
    rows, n_passed = FileRows(predictor, data, reading), 0
    for batch in (rows.batch(raw) for raw, _ in rows):
        if row <= n_passed + len(batch.table):
            break
        n_passed += len(batch.table)
    else:
        raise ValueError(
            f"There is no row {row:,}: {data} has {counted(n_passed, 'row')}. Lower --row."
        )
    place = row - 1 - n_passed
    explanation = explain_row(predictor, batch.table.take(slice(place, place + 1)))
    warn([*rows.context.findings, *drift_of_call(predictor, batch.table)])
    line = batch.lines[place]
    if as_json:
        print_json({"row": row, "in_file": {batch.lines.name: line}} | explanation.to_dict())
    else:
        say(f"Row {row:,}. {explanation!r}\n\nIn the file, this is {batch.lines.name} {line}.")
