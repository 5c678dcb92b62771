"""From a file and column flags to a job, for `compare`, `scorecard` and `fit`."""

import shlex
import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from foldwise.cli import options
from foldwise.cli.options import COLUMNS, DECIDING, TESTING, flag
from foldwise.cli.reading import flag_group
from foldwise.cli.terminal import warn
from foldwise.study.contradictions import refuse_contradictions

if TYPE_CHECKING:
    from foldwise.api.job import Job
    from foldwise.schema.sampling import Sampling
    from foldwise.study.problem import Problem

_FLAGS_THAT_CHANGE_NO_RESULT = ("--out", "--jobs", "--scheduler")

Metric = Annotated[
    str | None,
    Option(
        metavar="M",
        help="What to judge by: accuracy, balanced_accuracy, f1, roc_auc, log_loss, qwk, ...",
        show_default="cost with --cost; roc_auc or log_loss with a rare class; else accuracy",
        rich_help_panel=DECIDING,
    ),
]


@dataclass(frozen=True)
class TrainingFlags:
    """The flags that training commands share: the columns' roles, and what counts as better."""

    target: options.Target = None
    metric: Metric = None
    group: options.Group = None
    time: options.Time = None
    gap: options.Gap = None
    fold_column: options.FoldColumn = None
    test: Annotated[
        str | None, flag(TESTING, "FILE", "Labelled rows to score once, and use for nothing else.")
    ] = None
    test_table: Annotated[
        str | None, flag(TESTING, "NAME", "The test rows' table, in the --test database or DATA.")
    ] = None
    test_query: Annotated[str | None, flag(TESTING, "SQL", "Or a SELECT that gives them.")] = None
    weight: options.Weight = None
    drop: options.Drop = None
    use: options.Use = None
    text: options.Text = None
    not_text: options.NotText = None
    increasing: Annotated[
        list[str] | None, flag(COLUMNS, "COL", "The positive class only gets likelier as it rises.")
    ] = None
    decreasing: Annotated[
        list[str] | None, flag(COLUMNS, "COL", "The positive class only gets rarer as it rises.")
    ] = None
    order: options.Order = None
    cost: options.Cost = None
    positive: options.Positive = None
    threshold: Annotated[
        str | None, flag(DECIDING, "P|auto", "Predict the positive class from this probability up.")
    ] = None
    capacity: Annotated[
        str | None, flag(DECIDING, "P%", "Catch the most within this share of rows.")
    ] = None
    min_precision: Annotated[
        str | None, flag(DECIDING, "P", "Catch the most at this precision or more.")
    ] = None
    min_recall: Annotated[
        str | None, flag(DECIDING, "P", "Be most precise at this recall or more.")
    ] = None
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0
    jobs: options.Jobs = None

    def job(self, data: str, reading: Any, sampling: "Sampling | None", **others: Any) -> "Job":
        """`others` are the command's other options, by their names in Python."""
        problem = read_problem(data, self, reading, sampling, **others)

        from foldwise.api.job import Job, objective_of, options_of
        from foldwise.validation.own_test import OwnTest

        classes, asked, test = problem.labels.classes, vars(self) | others, None
        asked |= {
            "metric": self.metric or None,
            "costs": options.parse_costs(self.cost, classes),
            "class_weights": options.parse_weights(others.get("class_weights"), classes),
            "threshold": self.threshold and options.literal(self.threshold),
            "random_state": self.seed,
            "n_jobs": self.jobs,
        }
        objective = objective_of(asked, problem)
        if self.test or self.test_table or self.test_query:
            reading = replace(reading, table=self.test_table, query=self.test_query)
            test = OwnTest.from_file(problem, self.test or data, reading)
            warn(test.findings)
        return Job(problem, objective, options_of(asked), test)


trains = flag_group("training", TrainingFlags)


def read_problem(
    data: str,
    training: TrainingFlags,
    reading: Any,
    sampling: "Sampling | None" = None,
    **others: Any,
) -> "Problem":
    from foldwise.schema.column_flags import ColumnFlags

    given = {name: value for name, value in (vars(training) | others).items() if value is not None}
    refuse_contradictions(given | {"data": data})
    flags = ColumnFlags(**{n: given[n] for n in given.keys() & ColumnFlags._fields})
    dataset = flags.read(data, training.target, reading, sampling)

    # Slow to import, so a bad file goes first.
    from foldwise.evaluation.metrics.measures import needs_order
    from foldwise.study.file_problem import problem_from_file

    order, is_ordinal = options.parse_order(training.order), needs_order(training.metric)
    problem = problem_from_file(dataset, flags, _repeating_command(), order, is_ordinal)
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
