"""`foldwise odds`."""

from typing import Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.problem import TrainingFlags, read_problem
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import print_json, say


@reads_files
def odds(
    data: options.Data,
    target: options.Target = None,
    positive: Annotated[
        str | None,
        Option(
            metavar="CLASS",
            help="The class whose odds are compared.",
            show_default="the second of two",
        ),
    ] = None,
    reference: Annotated[
        list[str] | None,
        Option(
            metavar="COL=LEVEL",
            help="The level that a column's others are compared with. Repeatable.",
            show_default="the commonest",
        ),
    ] = None,
    level: Annotated[float, Option(help="The confidence level of the intervals.")] = 0.95,
    drop: options.Drop = None,
    use: options.Use = None,
    as_json: options.AsJson = False,
    *,
    reading: Any,
) -> None:
    """Show each column's odds ratio and interval, from one logistic regression."""
    problem = read_problem(
        data, TrainingFlags(target, drop=drop, use=use), reading, guesses_text=False
    )

    from foldwise.explanation.odds import odds_ratios

    levels = dict(_column_and_level(text, problem.table.schema.names) for text in reference or [])
    result = odds_ratios(
        problem.table, problem.labels, positive=positive, level=level, reference=levels
    )
    if as_json:
        print_json(result.to_dict())
    else:
        say(str(result))


def _column_and_level(text: str, names: list[str]) -> tuple[str, str]:
    """Either may itself hold an equals sign, as ">=200" does."""
    if "=" not in text:
        raise ValueError(f"Cannot read --reference {text!r}. Write it like --reference smoker=no.")
    fitting = (name for name in names if text.startswith(f"{name}="))
    column = max(fitting, key=len, default=text.partition("=")[0])
    return column, text[len(column) + 1 :]
