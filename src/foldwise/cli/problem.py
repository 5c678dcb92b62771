"""From a file and column flags to a problem, for `compare` and `fit`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from foldwise.cli.options import parse_order
from foldwise.cli.terminal import warn

if TYPE_CHECKING:
    from foldwise.study.problem import Problem

_FLAGS_THAT_CHANGE_NO_RESULT = ("--out", "--jobs", "--scheduler")

Metric = Annotated[
    str | None,
    Option(
        metavar="M",
        help="What to judge by: accuracy, balanced_accuracy, f1, roc_auc, log_loss, qwk, ...",
        show_default="cost with --cost; roc_auc or log_loss with a rare class; else accuracy",
    ),
]


def read_problem(
    data: str,
    target: str | None,
    reading: Any,
    order: str | None = None,
    metric: str | None = None,
    **roles: Any,
) -> "Problem":
    from foldwise.schema.column_flags import ColumnFlags
    from foldwise.schema.dataset import read_dataset

    flags = ColumnFlags(**{role: given for role, given in roles.items() if given is not None})
    needed = [
        *flags.use,
        *flags.text,
        *(each for each in (flags.time, flags.weight) if each is not None),
    ]
    needed += [each for each in flags.by if each != flags.group]
    dataset = read_dataset(data, target, reading, drop=flags.drop, group=flags.group, needed=needed)

    # Slow to import, so a bad file goes first.
    from foldwise.evaluation.metrics.measures import needs_order
    from foldwise.study.file_problem import problem_from_file

    problem = problem_from_file(
        dataset, flags, _repeating_command(), parse_order(order), needs_order(metric)
    )
    warn(problem.findings)
    return problem


def _repeating_command() -> str:
    words, arguments = ["foldwise"], iter(sys.argv[1:])
    for argument in arguments:
        if argument in _FLAGS_THAT_CHANGE_NO_RESULT:
            next(arguments, None)
        elif argument.partition("=")[0] not in (*_FLAGS_THAT_CHANGE_NO_RESULT, "--json", "--debug"):
            words.append(argument)
    return shlex.join(words)
