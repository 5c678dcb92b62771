"""A problem from a file and the roles of its columns."""

from dataclasses import replace

from foldwise.data.user_rows import TableWithSource
from foldwise.schema.column_flags import ColumnFlags
from foldwise.schema.dataset import Dataset
from foldwise.schema.grouping import file_groups
from foldwise.schema.infer import infer
from foldwise.study.contradictions import refuse_contradictions
from foldwise.study.problem import DataSpec, Problem, Source, build_problem
from foldwise.study.sampled import as_sample


def problem_from_file(
    dataset: Dataset,
    flags: ColumnFlags,
    command: str | None,
    order: list[str] | None = None,
    needs_order: bool = False,
    has_guests: bool = False,
) -> Problem:
    """Group, time, weight and fold are no features unless in `use`."""
    features = dataset.features
    roles = flags.group, flags.time, flags.weight, flags.fold_column
    group, time, weight, fold = (None if each is None else dataset.column(each) for each in roles)
    drop, use, increasing, decreasing = (
        [dataset.column(each) for each in columns]
        for columns in (flags.drop, flags.use, flags.increasing, flags.decreasing)
    )
    named = {"drop": drop, "use": use, "increasing": increasing, "decreasing": decreasing}
    refuse_contradictions(flags._asdict() | named)  # Now that each column has its one spelling.
    left_out = {*drop, *({group, time, weight, fold} - set(use))}
    kept = [name for name in features.columns if name not in left_out]
    if not kept:
        raise ValueError("Every column but the target is left out. Keep one to learn from.")
    if time is not None and dataset.columns[time].column.kind == "categorical":
        infer(dataset.columns[time].raw, "date")  # Its refusal names the column and the line.
    signs = dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)
    spec = DataSpec(
        groups=None if group is None else features[group],
        time=None if time is None else features[time],
        folds=None if fold is None else features[fold],
        gap=flags.gap,
        use=[name for name in use if name in kept],
        text={name: is_text for name, is_text in flags.text_choice(dataset).items() if name in kept}
        or None,
        source=Source(
            dataset.name,
            dataset.target,
            dataset.reading,
            dataset.findings,
            command,
            dataset.row_numbers,
        ),
        sample_weight=dataset.weights if weight is None else features[weight],
        monotone={name: sign for name, sign in signs.items() if name in kept},
        order=order,
        needs_order=needs_order,
        by=file_groups(dataset, flags.by),
    )
    table = dataset.table(kept)
    if has_guests:
        table = TableWithSource(table.schema, table.cells, features.select(kept))
    problem = build_problem(table, dataset.labels, spec, has_guests)
    if dataset.sample is None:
        return problem
    column = None if weight is None else dataset.columns[weight].column
    return as_sample(problem, replace(dataset.sample, weight_column=column), spec.sample_weight)
