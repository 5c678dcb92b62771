"""`foldwise export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from foldwise.cli import options
from foldwise.cli.terminal import say_written, warn
from foldwise.runtime import outputs

_SQL = "As SQL"


def export(
    model: options.ModelPath,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The .onnx or .sql file to write.",
            show_default="MODEL, ending in .onnx or .sql",
        ),
    ] = None,
    dialect: Annotated[
        str | None, options.flag(_SQL, "NAME", "duckdb, postgres or sqlite.", default="duckdb")
    ] = None,
    table: Annotated[
        str | None, options.flag(_SQL, "NAME", "The table or view to score.", default="rows")
    ] = None,
    keep: Annotated[
        list[str] | None, options.flag(_SQL, "COL", "Copy a column to the result. Repeatable.")
    ] = None,
) -> None:
    """Write a model as ONNX or one SELECT, with its preparation, calibration, blend and rule."""
    from foldwise.export.model_file import load
    from foldwise.export.onnx import export_onnx
    from foldwise.export.sql import export_sql
    from foldwise.model.caution import cautions
    from foldwise.model.model import predictor_of

    loaded, asks_sql = load(model), bool(dialect or table or keep)
    out = out or model.with_suffix(".sql" if asks_sql else ".onnx")
    options.refuse_overwriting(model, out)
    kinds = [outputs.SQL] if asks_sql else [outputs.ONNX, outputs.SQL]
    if outputs.require_output(out, *kinds) is outputs.SQL:
        text = export_sql(loaded, table or "rows", dialect or "duckdb", keep or ())
        with outputs.writing(out, outputs.SQL) as draft:
            draft.write_bytes(f"{text}\n".encode())
    else:
        export_onnx(loaded, out)
    warn(cautions(predictor_of(loaded)))
    say_written(out, f"Wrote {out}.")
