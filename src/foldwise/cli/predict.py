"""`foldwise predict`."""

from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.options import DECIDING, flag
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import note, warn
from foldwise.cli.writing import OutputFlags, writes_rows
from foldwise.runtime.messages import counted, listed

_LISTING = "A list to act on"
_OWN = "the model's"


@reads_files
@writes_rows
def predict(
    model: options.ModelPath,
    data: options.Data,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy a column to the output. Repeatable.")
    ] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Copy every column.")] = False,
    reasons: Annotated[
        int, Option(metavar="N", min=0, max=100, help="Add each row's N strongest reasons.")
    ] = 0,
    ranked: Annotated[
        bool,
        flag(
            _LISTING, None, "Put the likeliest rows first, with their place as `row`.", "--ranked"
        ),
    ] = False,
    limit: Annotated[
        str | None, flag(_LISTING, "N|P%", "Give only so many of the likeliest rows: 500, or 2%.")
    ] = None,
    top_classes: Annotated[
        int | None, flag(_LISTING, "N", "Give class_1, p_1 and so on, in place of every class.")
    ] = None,
    threshold: Annotated[
        float | None,
        flag(DECIDING, "P", "Predict the positive class from this probability up.", default=_OWN),
    ] = None,
    cost: options.Cost = None,
    positive: Annotated[
        str | None,
        flag(DECIDING, "CLASS", "The class that --threshold and --ranked are for.", default=_OWN),
    ] = None,
    abstain_below: Annotated[
        float | None,
        flag(DECIDING, "P", "Leave a prediction empty if it is less likely than this."),
    ] = None,
    coverage: Annotated[
        float | None,
        flag(DECIDING, "P", "Add `set`: classes that hold the true one in this share of rows."),
    ] = None,
    *,
    output: OutputFlags,
    reading: Any,
) -> None:
    """Give each row of a file its class and probabilities.

    Rows keep their order, unless they are ranked. Then `row` is each one's line
    in a text file, or its row in any other, and reasons are for the class ranked.

    A kept column whose name is taken gets a trailing underscore. In .parquet,
    .xlsx and databases, kept columns have the types that their source gave them.
    From a text file, numbers become numbers, while codes, dates and times stay as
    written. In the column `set`, a class with a bar or a double quote in its name
    is written as a JSON string.
    """
    out = output.destination(model, data, reading)
    ranked = ranked or limit is not None
    if positive is not None and threshold is None and not ranked:
        raise ValueError("--positive changes nothing without --threshold or --ranked.")

    from foldwise.api.predictions import Layout, ranked_class, write_predictions
    from foldwise.export.model_file import load_predictor

    predictor = load_predictor(model)
    by = ranked_class(predictor, positive) if ranked else None
    if threshold is not None or cost:
        costs = options.parse_costs(cost, predictor.classes)
        predictor = predictor.with_decision(threshold, costs, positive)
    layout = Layout(keep or (), keep_all, reasons, coverage, top_classes, abstain_below, by, limit)
    n_rows, findings = write_predictions(predictor, data, reading, out, layout)
    warn(findings)
    if out is not None:
        order = "" if by is None else f", likeliest {listed([predictor.classes[by]])} first,"
        note(f"Wrote {counted(n_rows, 'prediction')}{order} to {out}.")
