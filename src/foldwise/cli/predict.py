"""`foldwise predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import note, warn
from foldwise.runtime.messages import counted
from foldwise.runtime.outputs import TABLES, require_output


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
    reasons: Annotated[
        int, Option(metavar="N", min=0, max=100, help="Add each row's N strongest reasons.")
    ] = 0,
    threshold: Annotated[
        float | None,
        Option(
            metavar="P",
            help="Predict the positive class from this probability up.",
            show_default="the model's rule",
            rich_help_panel=options.DECIDING,
        ),
    ] = None,
    cost: options.Cost = None,
    positive: Annotated[
        str | None,
        Option(
            metavar="CLASS",
            help="The class that --threshold is for.",
            show_default="the model's",
            rich_help_panel=options.DECIDING,
        ),
    ] = None,
    coverage: Annotated[
        float | None,
        Option(
            metavar="P",
            help="Add a column `set`: classes that hold the true one in this share of rows.",
            rich_help_panel=options.DECIDING,
        ),
    ] = None,
    *,
    reading: Any,
) -> None:
    """Give each row of a file its class and probabilities, in the same order.

    A kept column whose name is taken gets a trailing underscore. In .parquet and
    .xlsx, kept columns have the types that their file gave them. From a text file,
    numbers become numbers, while codes, dates and times stay as they are written.
    In the column `set`, a class with a bar or a double quote in its name is written
    as a JSON string.
    """
    out = None if out == Path("-") else out
    options.refuse_overwriting(data, out)
    options.refuse_overwriting(model, out)
    if out is not None:
        require_output(out, *TABLES)

    from foldwise.export.model_file import load, load_predictor
    from foldwise.io.writers import write_batches
    from foldwise.model.batch import FileRows, ScoringPass
    from foldwise.model.conformal import cutoff_for
    from foldwise.model.scored_file import scored_frame, with_kept_columns

    if reasons:  # These need the estimators, and so scikit-learn.
        from foldwise.model.model import predictor_of

        predictor = predictor_of(load(model))
    else:
        predictor = load_predictor(model)
    cutoff = None if coverage is None else cutoff_for(predictor.sets, coverage)
    if positive is not None and threshold is None:
        raise ValueError("--positive changes nothing without --threshold. Give both, or neither.")
    if threshold is not None or cost:
        costs = options.parse_costs(cost, predictor.classes)
        predictor = predictor.with_decision(threshold, costs, positive)
    if reasons:
        from foldwise.explanation.contributions import Explainer
        from foldwise.explanation.reasons import reason_columns

        explainer = Explainer(predictor)
    rows = FileRows(predictor, data, reading, () if keep_all else keep or (), not keep_all)
    scoring = ScoringPass(predictor)

    def frames() -> Iterator[Any]:
        for scored in scoring.over(with_kept_columns(rows, keep_all, out)):
            table, codes = scored.batch.table, scored.codes
            further = reason_columns(explainer, table, codes, reasons) if reasons else {}
            yield scored_frame(scored, predictor.classes, cutoff, further)

    written = write_batches(frames(), out)
    found = [*rows.context.findings, *scoring.drift.findings]
    warn([*found, *scoring.drift.gross_shift(found), *written.findings])
    if out is not None:
        note(f"Wrote {counted(written.n_rows, 'prediction')} to {out}.")
