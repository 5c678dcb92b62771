"""`foldwise inspect`."""

from typing import Any

from foldwise.cli import options
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import print_json, print_table, say, warn
from foldwise.runtime.messages import counted, shortened

_USES: dict[str | None, str] = {"words": "yes: its words", "calendar": "yes: with its parts"}


@reads_files
def inspect(
    data: options.Data,
    target: options.Target = None,
    as_json: options.AsJson = False,
    text: options.Text = None,
    not_text: options.NotText = None,
    *,
    reading: Any,
) -> None:
    """Show how a file is read, and what in it may mislead."""
    from foldwise.schema.column_flags import ColumnFlags
    from foldwise.schema.inspection import inspected

    found = inspected(data, target, reading, ColumnFlags(text=text or (), not_text=not_text or ()))
    if as_json:
        print_json(found.to_dict())
        return
    width = len(found.columns) + (found.target is not None)
    say(f"{counted(found.rows, 'row')} and {counted(width, 'column')}, read as {found.read_as}.\n")
    print_table(
        ["Column", "Kind", "Used", "Missing", "Distinct", "Values"],
        [
            [
                shortened(column.name, 30),
                column.kind,
                f"no: {column.reason.replace('_', ' ')}"
                if column.reason
                else _USES.get(column.read_as, "yes"),
                f"{column.missing:,}",
                f"{column.distinct:,}",
                shortened(column.values, 44),
            ]
            for column in found.columns
        ],
    )
    say()
    if found.target is None:
        say("Name the column of labels with --target to see its classes and more checks.")
    else:
        total = sum(found.classes.values())
        rows = [[shortened(c), f"{n:,}", f"{n / total:.1%}"] for c, n in found.classes.items()]
        print_table([f"Class ({shortened(found.target)})", "Rows", "Share"], rows)
    warn(found.warnings)
