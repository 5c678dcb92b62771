"""From a file and column flags to a problem, for `compare` and `fit`."""

import shlex
import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.options import TESTING, flag
from foldwise.cli.reading import flag_group
from foldwise.cli.terminal import warn
from foldwise.study.contradictions import refuse_contradictions

if TYPE_CHECKING:
    from foldwise.schema.sampling import Sampling
    from foldwise.study.objective import Objective
    from foldwise.study.problem import Problem
    from foldwise.validation.own_test import OwnTest

_FLAGS_THAT_CHANGE_NO_RESULT = ("--out", "--jobs", "--scheduler")

Metric = Annotated[
    str | None,
    Option(
        metavar="M",
        help="What to judge by: accuracy, balanced_accuracy, f1, roc_auc, log_loss, qwk, ...",
        show_default="cost with --cost; roc_auc or log_loss with a rare class; else accuracy",
        rich_help_panel=options.DECIDING,
    ),
]


@dataclass(frozen=True)
class TrainingFlags:
    """The flags that `compare` and `fit` share: the columns' roles, and what counts as better."""

    target: options.Target = None
    metric: Metric = None
    group: options.Group = None
    time: options.Time = None
    gap: options.Gap = None
    fold_column: options.FoldColumn = None
    test: options.Test = None
    test_table: Annotated[
        str | None, flag(TESTING, "NAME", "The test rows' table, in the --test database or DATA.")
    ] = None
    test_query: Annotated[str | None, flag(TESTING, "SQL", "Or a SELECT that gives them.")] = None
    weight: options.Weight = None
    drop: options.Drop = None
    use: options.Use = None
    text: options.Text = None
    not_text: options.NotText = None
    increasing: options.Increasing = None
    decreasing: options.Decreasing = None
    order: options.Order = None
    cost: options.Cost = None
    positive: options.Positive = None
    threshold: options.Threshold = None
    capacity: Annotated[
        str | None,
        options.flag(options.DECIDING, "P%", "Catch the most within this share of rows."),
    ] = None
    min_precision: Annotated[
        str | None, options.flag(options.DECIDING, "P", "Catch the most at this precision or more.")
    ] = None
    min_recall: Annotated[
        str | None, options.flag(options.DECIDING, "P", "Be most precise at this recall or more.")
    ] = None

    def objective(self, problem: "Problem", class_weight: list[str] | None = None) -> "Objective":
        from foldwise.study.objective import Objective

        return Objective.of(
            problem,
            self.metric or None,
            costs=options.parse_costs(self.cost, problem.labels.classes),
            class_weights=options.parse_weights(class_weight, problem.labels.classes),
            positive=self.positive,
            threshold=options.parse_threshold(self.threshold),
            capacity=self.capacity,
            min_precision=self.min_precision,
            min_recall=self.min_recall,
        )

    def own_test(self, data: str, problem: "Problem", reading: Any) -> "OwnTest | None":
        from foldwise.validation.own_test import OwnTest

        if not (self.test or self.test_table or self.test_query):
            return None
        reading = replace(reading, table=self.test_table, query=self.test_query)
        test = OwnTest.from_file(problem, self.test or data, reading)
        warn(test.findings)
        return test


trains = flag_group("training", TrainingFlags)


def read_problem(
    data: str,
    training: TrainingFlags,
    reading: Any,
    sampling: "Sampling | None" = None,
    **others: Any,
) -> "Problem":
    """`others` are the command's other options, by their names in Python."""
    from foldwise.schema.column_flags import ColumnFlags

    given = {name: value for name, value in (vars(training) | others).items() if value is not None}
    refuse_contradictions(given | {"data": data})
    flags = ColumnFlags(**{n: given[n] for n in given.keys() & ColumnFlags._fields})
    dataset = flags.read(data, training.target, reading, sampling)

    # Slow to import, so a bad file goes first.
    from foldwise.evaluation.metrics.measures import needs_order
    from foldwise.study.file_problem import problem_from_file

    problem = problem_from_file(
        dataset,
        flags,
        _repeating_command(),
        options.parse_order(training.order),
        needs_order(training.metric),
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
