"""A SELECT in steps, so that a value with several uses is written, and computed, once."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from sqlglot import exp

from foldwise.export.sql.values import Value, call, cast, node_of, operand

_GROUP = 32  # Sums and calls are cut into such groups, for engines limit depth and arguments.
_MOST_SHARED_NODES = 100
_FEW_TERMS = 1000
_MOST_INLINED_NODES = 50_000


class Engine(NamedTuple):
    """An engine's limits. A term is one test of a CASE, or one part of a sum."""

    title: str
    most_columns: int
    most_terms: int
    most_nested_cases: int


ENGINES = {
    "duckdb": Engine("DuckDB", 10_000, 200_000, 100),
    "postgres": Engine("PostgreSQL", 1664, 200_000, 100),
    "sqlite": Engine("SQLite", 2000, 200_000, 10),
}


class TooLarge(Exception):
    """The query is past one of its engine's limits, which the argument names."""


class _Column(NamedTuple):
    """A named value: its expression, the names that it reads, and the step that computes it."""

    node: Any
    reads: set[str]
    step: int
    n_nodes: int


class Query:
    """Each `named` value is a column of the first step that has all it reads."""

    def __init__(self, dialect: str) -> None:
        self.dialect, self.engine, self._n_terms = dialect, ENGINES[dialect], 0
        self._columns: dict[str, _Column] = {}
        self._shared: dict[str, str] = {}

    def given(self, name: str) -> Value:
        # Unless it is qualified, SQLite takes the quoted name of an absent column for text.
        return self.named(Value(exp.column(name, "given", quoted=True)))

    def named(self, value: Any) -> Value:
        node = node_of(cast(value, "DOUBLE") if isinstance(value, float) else value)
        if isinstance(node, exp.Column) and not node.table:
            return value
        nodes, name = list(node.walk()), f"v{len(self._columns)}"
        if len(nodes) <= _MOST_SHARED_NODES:
            name = self._shared.setdefault(node.sql(self.dialect, copy=False), name)
        reads = {each.name for each in nodes if isinstance(each, exp.Column) and not each.table}
        step = max((self._columns[each].step + 1 for each in reads), default=0)
        self._columns.setdefault(name, _Column(node, reads, step, len(nodes)))
        return Value(exp.column(name))

    def case(self, tests: Iterable[tuple[Any, Any]], default: Any = None, of: Any = None) -> Value:
        """The result of the first test that holds or, with `of`, that equals it."""
        ifs = [exp.If(this=node_of(test), true=node_of(result)) for test, result in tests]
        self.count(len(ifs))
        if isinstance(default, float) and (self.dialect == "postgres" or not ifs):
            default = cast(default, "DOUBLE")  # Or all its results would be slow decimals.
        if not ifs:
            return Value(node_of(default))
        parts = {"this": of, "default": default}
        return Value(
            exp.Case(ifs=ifs, **{k: node_of(v) for k, v in parts.items() if v is not None})
        )

    def looked_up(self, code: Value, table: Iterable[tuple[int, Any]], default: Any) -> Value:
        """The result for a code, from pairs in its order. A long table is searched by ranges."""
        pairs = [pair for pair in table if pair[1] != default]
        if len(pairs) <= _GROUP:
            return self.case(pairs, default, of=code)
        parts = _groups(pairs, -(-len(pairs) // min(_GROUP, len(pairs) // 16)))
        tests = [(code <= part[-1][0], self.looked_up(code, part, default)) for part in parts]
        return self.case(tests, default)

    def total(self, terms: Iterable[Any], constant: float = 0.0) -> Value:
        nodes = [*map(operand, terms)]
        self.count(len(nodes))
        if constant or not nodes:
            nodes.append(cast(float(constant), "DOUBLE").node)
        size = 3 if self.dialect == "duckdb" else _GROUP  # It plans a deep sum slowly.
        while len(nodes) > 1:
            sums = (
                reduce(lambda a, b: exp.Add(this=a, expression=b), g) for g in _groups(nodes, size)
            )
            nodes = [exp.Paren(this=each) for each in sums]
        return Value(nodes[0])

    def greatest(self, *values: Any) -> Value:
        """Of values that are not null, on which the engines disagree."""
        if len(values) > _GROUP:
            return self.greatest(*(self.greatest(*group) for group in _groups(values)))
        function = "MAX" if self.dialect == "sqlite" else "GREATEST"
        return call(function, *values) if len(values) > 1 else values[0]

    def least(self, value: Any, most: float) -> Value:
        return call("MIN" if self.dialect == "sqlite" else "LEAST", value, most)

    def count(self, n_terms: int) -> None:
        self._n_terms += n_terms
        if self._n_terms > self.engine.most_terms:
            raise TooLarge(f"{self.engine.most_terms:,} tests and terms")

    def text(self, table: Sequence[str], outputs: dict[str, Value], comments: list[str]) -> str:
        results = {name: self.named(value).node for name, value in outputs.items()}
        n_steps = 1 + max(self._columns[each.name].step for each in results.values())
        last_read = dict.fromkeys((each.name for each in results.values()), n_steps)
        for name, column in reversed(self._columns.items()):
            for read in column.reads if name in last_read else ():
                last_read[read] = max(last_read.get(read, 0), column.step)

        parts = (exp.to_identifier(part, quoted=True) for part in reversed(table))
        source = exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False)))
        source.set("alias", exp.TableAlias(this=exp.to_identifier("given")))
        steps = []
        for step in range(n_steps):
            columns = [
                exp.alias_(column.node, name, copy=False)
                if column.step == step
                else exp.column(name)
                for name, column in self._columns.items()
                if column.step <= step < last_read.get(name, 0)
            ]
            if len(columns) > self.engine.most_columns:
                raise TooLarge(f"{self.engine.most_columns:,} columns in a SELECT")
            select = self._fenced(exp.Select(expressions=columns).from_(source, copy=False))
            source = exp.table_(f"foldwise_step_{step + 1}")
            steps.append(exp.CTE(this=select, alias=exp.TableAlias(this=source.this.copy())))
            size = sum(each.n_nodes for each in self._columns.values() if each.step == step)
            if self.dialect == "postgres" and size > _MOST_INLINED_NODES:
                steps[-1].set("materialized", True)  # Or planning copies it for each later step.
        shown = [exp.alias_(node, name, quoted=True) for name, node in results.items()]
        select = exp.Select(expressions=shown, with_=exp.With(expressions=steps))
        steps[0].add_comments(comments)
        select.from_(source, copy=False)
        return select.sql(self.dialect, copy=False, pretty=self._n_terms <= _FEW_TERMS)

    def _fenced(self, step: exp.Select) -> exp.Select:
        """An OFFSET keeps an engine from copying a step's expressions into each of their uses."""
        if self.dialect == "duckdb":
            return step
        if self.dialect == "sqlite":
            step = step.limit(-1, copy=False)
        elif self._n_terms > _FEW_TERMS:
            # No limit, but the planner counts on a tenth of the rows. That keeps its cost under
            # the one at which PostgreSQL compiles a query, which would take minutes.
            step = step.limit(exp.select(cast(None, "BIGINT").node).subquery(), copy=False)
        return step.offset(0, copy=False)


def _groups(items: Sequence[Any], size: int = _GROUP) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
