"""A user's rows and options, checked and typed once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from foldwise.data.class_limits import most_classes
from foldwise.data.class_order import class_ranks, codes_in_order, declared_order, given_order
from foldwise.data.labels import (
    Labels,
    as_labels,
    require_two_classes,
    require_two_weighted_classes,
)
from foldwise.data.pairing import index_mismatches
from foldwise.data.row_numbers import RowNumbers
from foldwise.data.screening import TextChoice, screen
from foldwise.data.splits import Split
from foldwise.data.table import Schema, Table
from foldwise.data.user_rows import TableWithSource, as_columns, take_rows, with_columns_from
from foldwise.data.weights import relative_weights
from foldwise.evaluation.resampling.folds import gap_length, group_codes, time_values
from foldwise.evaluation.resampling.inputs import EstimatorInput, indexable_rows, input_for, is_ours
from foldwise.evaluation.resampling.protocols import RowMetadata, own_splits
from foldwise.io.options import Reading
from foldwise.model.predictor import Origin
from foldwise.monitoring.summary import ColumnSummary
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, Message, Setting, listed, suggestion
from foldwise.schema.frames import as_table
from foldwise.schema.grouping import grouping_columns
from foldwise.schema.sampling import Sample
from foldwise.schema.wild_cells import wild_cells

ROLES = ("groups", "time", "sample_weight", "folds")


@dataclass(frozen=True)
class Source:
    """What is known of rows that came from a file. `command` repeats the study."""

    name: str | None = None
    target: str | None = None
    reading: Reading | None = None
    findings: Sequence[Finding] = ()
    command: str | None = None
    row_numbers: RowNumbers | None = None


@dataclass(frozen=True, eq=False)
class Problem(RowMetadata):
    """A classification task: labelled rows, and what is known of them.

    `table` holds only the columns in use. `X` is the rows as given, if a guest needs them.
    `monotone` is 1 or -1 for each column with which the positive class may only rise or fall.
    `text` is how the user overruled the guess of which columns are text.
    `max_columns` is the most that a model may take, if that is fewer than the table has.
    `roles` has those of "groups", "time", "sample_weight" and "folds" that were given,
    with the name of the column if it was a file's. `splits` are those of such folds.
    `is_order_implicit` where only the labels' dtype orders them: costs are then in sorted order.
    """

    _: KW_ONLY
    table: Table
    origin: Origin
    source: Source
    identifier: Table | None  # A column that names the rows, for the report.
    findings: tuple[Finding, ...]
    monotone: Mapping[str, int]
    roles: Mapping[str, str | None]
    splits: Sequence[Split] = ()
    typed_gap: str | float | None = None
    given_groups: Any = None
    sample: Sample | None = None  # How the rows were drawn, if their source has too many.
    X: Any = None
    text: TextChoice = None
    is_order_implicit: bool = False
    max_columns: int | None = None
    by: Mapping[str, Any] = field(default_factory=dict)  # Columns to break results down by.

    def input_for(self, estimator: Any) -> EstimatorInput:
        if is_ours(estimator):
            return EstimatorInput(self.table, self.labels, self)
        return input_for(estimator, self.X, self)

    def inputs(self, panel: Sequence[int] | None) -> tuple[Schema, Origin]:
        """The schema and origin of a model that takes the columns in `panel`, or else all."""
        if panel is None:
            return self.table.schema.without_texts(), self.origin
        table, positions = self.table.select(panel), self.origin.positions[list(panel)]
        summary = ColumnSummary.of(table, self.groups)
        origin = replace(self.origin, positions=positions, summary=summary)
        return table.schema.without_texts(), origin

    def table_of(self, rows: Ints, shuffles: Sequence[tuple[Ints, Ints]] = ()) -> Table:
        """These rows, as any model of this problem can score them.

        Each of `shuffles` is some columns, and the order of the rows in which to take their cells.
        """
        table = self.table.take(rows)
        source = None if self.X is None else take_rows(self.X, rows)
        if shuffles:
            cells = table.values.copy()
            for columns, order in shuffles:
                cells[:, columns] = cells[:, columns][order]
                if source is not None:
                    source = with_columns_from(source, self.origin.positions[columns], order)
            table = Table(table.schema, cells)
        return table if source is None else TableWithSource(table.schema, table.cells, source)


@dataclass(frozen=True, kw_only=True)
class DataSpec:
    """What the user says of the rows, the columns and the classes, as `compare` documents it.

    like : the origin of a model by which the rows are already typed. All its columns are kept.
    """

    groups: Any = None
    time: Any = None
    sample_weight: Any = None
    folds: Any = None
    gap: Any = None
    by: Any = None
    use: Collection[str] = ()
    text: TextChoice = None
    monotone: Any = None
    order: Any = None
    needs_order: bool = False
    like: Origin | None = None
    source: Source = field(default_factory=Source)


def build_problem(
    X: Any, y: Any, spec: DataSpec | None = None, has_guests: bool = False
) -> Problem:
    spec = spec or DataSpec()
    source, text = spec.source, spec.text
    given = as_table(as_columns(X) if has_guests else X)
    table = Table(given.schema, given.values)
    labels = as_labels(y, len(table), _weights(spec, len(table)))
    target = source.target or _name_of(y)
    per_row = {role: getattr(spec, role) for role in ROLES}
    per_row["folds"] = None if is_count(spec.folds) else spec.folds
    require_two_classes(labels, target)
    require_two_weighted_classes(
        labels, labels.take(np.flatnonzero(labels.weights)).without_absent_classes()[0]
    )
    _refuse_too_many_classes(labels, target)
    labels, steps = _in_order(labels, y, spec.order, spec.needs_order)
    use = [spec.use] if isinstance(spec.use, str) else list(spec.use)
    for column in sorted(set(use) - set(table.schema.names)):
        raise ValueError(f"There is no column {column!r}. {suggestion(column, table.schema.names)}")
    codes = group_codes(spec.groups, len(table), source.row_numbers)
    times = time_values(spec.time, len(table), source.row_numbers)
    gap, typed_gap = (
        (0.0, None) if spec.gap is None else gap_length(spec.gap, spec.time, len(table))
    )
    rows, splits = RowMetadata(labels, codes, times, gap), []
    if not is_count(spec.folds):
        cells = X.cells if isinstance(X, Table) else X
        splits = own_splits(spec.folds, rows, cells, spec.groups, source.row_numbers)

    directions = _checked_directions(spec.monotone, table.schema, labels.n_classes)
    screening = screen(table, labels, use=use, text=text, groups=codes, times=times)
    wild = wild_cells(table, screening.used)
    table = table if spec.like else screening.applied(table)
    width, used = len(table.schema), np.array(screening.used, dtype=np.int64)
    if not len(used) and has_guests:  # A guest may learn from what we cannot.
        used = np.arange(1)
    if not len(used):
        raise ValueError(
            Message(
                f"No column is left to learn from: {listed(table.schema.names)} are constant, "
                "empty or identifiers. Add a column that describes the rows, or name one with ",
                *(Setting("use"), " or ", Setting("text"), "."),
            )
        )
    naming = [at for at, role in enumerate(screening.roles) if role == "identifier"]
    identifier = table.select(naming[:1]) if naming else None
    table = (table.select(used.tolist()) if len(used) < width else table).for_training()
    if spec.like:
        width, used = spec.like.width, spec.like.positions
    summary = ColumnSummary.of(table, codes)
    origin = Origin(width, used, target, source.reading, summary, source.row_numbers, steps)
    mismatches = index_mismatches(X, y=y, **per_row, by=spec.by)
    # A series may keep its name through any arithmetic, so only a file's names are believed.
    roles = {
        role: _name_of(each) if source.name else None
        for role, each in per_row.items()
        if each is not None
    }
    findings = (*source.findings, *mismatches, *screening.findings, *wild)
    return Problem(
        labels,
        codes,
        times,
        gap,
        splits=splits,
        typed_gap=typed_gap,
        given_groups=spec.groups,
        table=table,
        origin=origin,
        source=source,
        identifier=identifier,
        findings=findings,
        roles=roles,
        text=text,
        is_order_implicit=steps is not None and spec.order is None and not spec.needs_order,
        monotone={name: sign for name, sign in directions.items() if name in table.schema.names},
        X=indexable_rows(X.source if isinstance(X, TableWithSource) else X) if has_guests else None,
        by=grouping_columns(spec.by, X, len(table)),
    )


def is_count(folds: Any) -> bool:
    """Whether it says how many folds to draw, if anything, and not which."""
    return folds is None or isinstance(folds, Real)


def _name_of(column: Any) -> str | None:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else None


def _weights(spec: DataSpec, n_rows: int) -> Floats | None:
    name, numbers = _name_of(spec.sample_weight), spec.source.row_numbers
    subject = f"The weight in {name!r}" if name else "The weight"
    subject = subject if numbers else "sample_weight"
    return relative_weights(spec.sample_weight, n_rows, subject, numbers)


def _in_order(
    labels: Labels, y: Any, order: Any, is_needed: bool
) -> tuple[Labels, tuple[str, ...] | None]:
    """The labels with their classes in order, if they have one, and its steps."""
    steps = declared_order(y, labels.classes, is_needed) if order is None else given_order(order)
    if steps is None and is_needed:
        raise ValueError(
            Message(
                f"This metric needs ordered classes, and {listed(labels.classes)} are not numbers. "
                "Give their order, lowest first, with ",
                Setting("order"),
                ".",
            )
        )
    if steps is None:
        return labels, None
    codes = codes_in_order(labels.classes, steps)
    for label, rank in zip(labels.classes, class_ranks(labels.classes, steps), strict=True):
        steps[int(rank)] = label  # As the data spell it.
    return labels.reordered(codes), tuple(map(str, steps))


def _refuse_too_many_classes(labels: Labels, target: str | None) -> None:
    most = most_classes(len(labels))
    if labels.n_classes > most or labels.counts.max() < 2:
        subject = f"Column {target!r}" if target else "The target"
        raise ValueError(
            f"{subject} has {labels.n_classes:,} different values in {len(labels):,} rows, so it "
            "looks continuous or like an identifier. Group them into classes of several rows "
            f"({most:,} at most), or choose another target."
        )


def _checked_directions(monotone: Any, schema: Schema, n_classes: int) -> dict[str, int]:
    """1 or -1 by column name, from the user's mapping of names or positions."""
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise ValueError('monotone maps columns to 1 or -1, as in {"Income": -1}.')
    directions = {}
    for key, sign in monotone.items():
        name = str(key)
        if name not in schema.names and isinstance(key, Integral) and 0 <= int(key) < len(schema):
            name = schema.names[int(key)]
        if name not in schema.names:
            raise ValueError(f"There is no column {name!r}. {suggestion(name, schema.names)}")
        if not (isinstance(sign, Integral | float) and sign in (-1, 0, 1)):
            raise ValueError(f"monotone gives {sign!r} for {name!r}. Use 1 or -1.")
        if sign and schema.categorical[schema.names.index(name)]:
            raise ValueError(
                f"Column {name!r} holds categories, which have no order to be monotone in. Code "
                "them as numbers, or drop the constraint."
            )
        if sign:
            directions[name] = int(sign)
    if directions and n_classes > 2:
        raise ValueError(
            f"A monotone constraint needs two classes, and there are {n_classes:,}. Set one class "
            "against the rest, or drop the constraint."
        )
    return directions
