"""The command line: arguments in, terminal output out. Private.

Command modules import the library inside their functions, so that `--help` starts at once.
"""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated, Any

import typer

from foldwise.cli import compare, detector, explain, export, fit, inspect, predict, score
from foldwise.cli.terminal import note, say
from foldwise.runtime.version import VERSION

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    compare.compare,
    inspect.inspect,
    fit.fit,
    predict.predict,
    score.score,
    explain.explain,
    export.export,
):
    app.command()(command)
app.add_typer(detector.app, name="detector")


def _show_version(asked: bool) -> None:
    if asked:
        say(f"foldwise {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """From a labelled table to a classifier you can defend."""


def main() -> None:
    """Run a command. A user's mistake ends in one message and status 1, never a traceback."""
    # Imports make many objects that live to the end. Searching them for garbage takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(prog_name="foldwise")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        note(f"Error: {_described(error)}")
        sys.exit(1)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"Warning: {message}")


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        where = f": {str(error.filename)!r}" if error.filename else ""
        return f"{error.strerror}{where}. Check the path, its permissions and the free space."
    return str(error) or "The machine ran out of memory. Try fewer rows, columns or methods."
