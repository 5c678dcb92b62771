"""The command line: arguments in, terminal output out. Private.

Command modules import the library inside their functions, so that `--help` starts at once.
"""

import io
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, Any

import typer

from foldwise.cli import (
    compare,
    compile,
    detector,
    explain,
    export,
    fit,
    inspect,
    local_app,
    odds,
    predict,
    refit,
    score,
    scorecard,
    serve,
    validate,
)
from foldwise.cli.start_up import reset_inherited_state, tune_process
from foldwise.cli.terminal import complain, note, say
from foldwise.runtime.forks import allowing_forks
from foldwise.runtime.jit.watching import watch_compiling
from foldwise.runtime.messages import message_of
from foldwise.runtime.progress import Progress, is_for_program
from foldwise.runtime.urls import hold_back_passwords
from foldwise.runtime.version import VERSION, environment

_DEBUG = "--debug"

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    compare.compare,
    scorecard.scorecard,
    inspect.inspect,
    fit.fit,
    refit.refit,
    predict.predict,
    score.score,
    validate.validate,
    explain.explain,
    odds.odds,
    export.export,
    serve.serve,
    local_app.app,
):
    app.command()(allowing_forks()(command))
app.command("compile")(compile.compile_)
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
    debug: Annotated[
        bool,
        typer.Option(_DEBUG, help="Show tracebacks, and the versions for a bug report."),
    ] = False,
) -> None:
    """From a labelled table to a classifier you can defend."""


def main() -> None:
    """Run a command. A user's mistake ends in one message and status 1, never a traceback."""
    reset_inherited_state()
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.argv[1:] = arguments = hold_back_passwords(sys.argv[1:])
    end = arguments.index("--") if "--" in arguments else len(arguments)
    debug = _DEBUG in arguments[:end]  # Taken out here, so that it may stand anywhere.
    arguments[:end] = [argument for argument in arguments[:end] if argument != _DEBUG]
    try:
        with (
            warnings.catch_warnings(),
            watch_compiling(Progress(shown=True).say),
            _debugging() if debug else nullcontext(),
        ):
            warnings.showwarning = _show_warning
            app(arguments, prog_name="foldwise")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        complain("Error", _described(error))
        sys.exit(1)
    except Exception as error:
        advice = (
            "Report it with the lines above" if debug else f"Run again with {_DEBUG}, and report it"
        )
        fault = f"{type(error).__name__}: {error}\nThis is a fault in Foldwise."
        complain("Error", fault if is_for_program() else f"{fault} {advice}.")
        sys.exit(1)


@contextmanager
def _debugging() -> Iterator[None]:
    """Show the versions, and the traceback of any error, also of one that a study survives."""
    note(environment())
    logger, handler = logging.getLogger("foldwise"), _NoteHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    except Exception:
        note(traceback.format_exc())
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _NoteHandler(logging.Handler):
    """A log handler that writes to standard error as all our messages do, with text made safe."""

    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    complain("Warning", message_of(message))


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        where = f": {str(error.filename)!r}" if error.filename else ""
        return f"{error.strerror}{where}. Check the path, its permissions and the free space."
    return message_of(error) or "The machine ran out of memory. Try fewer rows, columns or methods."
