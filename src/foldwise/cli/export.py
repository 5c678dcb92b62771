"""`foldwise export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from foldwise.cli import options
from foldwise.cli.terminal import say_written


def export(
    model: options.ModelPath,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The file to write.", show_default="MODEL, ending in .onnx"),
    ] = None,
) -> None:
    """Write a model as ONNX, with its preparation, calibration, blend and decision rule."""
    from foldwise.export.model_file import load
    from foldwise.export.onnx import export_onnx

    loaded = load(model)
    out = out or model.with_suffix(".onnx")
    options.refuse_overwriting(model, out)
    export_onnx(loaded, out)
    say_written(out, f"Wrote {out}.")
