"""The trees form, as a sum of CASEs.

A node is one WHEN, for the child that nests less. The other child's tests follow in the same CASE,
so that even a deep tree nests no more than the logarithm of its size.
"""

import sys
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.data.table import Schema
from foldwise.export.sql.inputs import Input
from foldwise.export.sql.query import Query, TooLarge
from foldwise.export.sql.values import Value, call, cast
from foldwise.runtime.arrays import Floats

_MASKED_LEVELS = 62
_LARGEST = sys.float_info.max


class _Case(NamedTuple):
    """A subtree, with its tests from the last to the first. A leaf has none."""

    nesting: int
    tests: list[tuple[Value, Any]]
    default: float


class TreeWriter:
    """Writes the scores of some trees. `schema` is that of their `inputs`."""

    def __init__(self, query: Query, form: Trees, inputs: list[Input], schema: Schema) -> None:
        self._query, self._form, self._inputs, self._schema = query, form, inputs, schema
        self._filled, self._bit = cache(self._name_filled), cache(self._name_bit)

    def scores(self, are_shares: bool) -> list[Any]:
        """Of two classes, the trees are written once."""
        n_classes, query = len(self._form.base), self._query
        if n_classes != 2:
            return [*map(self._sum, np.eye(n_classes))]
        if not are_shares:
            return [0.0, self._sum(np.array([-1.0, 1.0]))]
        second = query.named(self._sum(np.array([0.0, 1.0])))
        return [query.greatest(cast(1.0, "DOUBLE") - second, 0.0), second]

    def _sum(self, by_class: Floats) -> Value:
        form = self._form
        shape = (len(form.vote_starts) - 1, len(by_class))
        votes = sparse.csr_array((form.vote_amounts, form.vote_classes, form.vote_starts), shape)
        is_leaf, amounts = form.column == LEAF, np.zeros(len(form.column))
        amounts[is_leaf] = (votes @ by_class)[form.link[is_leaf]]
        trees = (range(*ends) for ends in pairwise(form.starts) if amounts[slice(*ends)].any())
        total = self._query.total(self._tree(nodes, amounts) for nodes in trees)
        total = total if form.divisor == 1 else total / float(form.divisor)
        return self._query.total([total], float(form.base @ by_class))

    def _tree(self, nodes: range, amounts: Floats) -> Value:
        form, cases, most = self._form, dict[int, _Case](), self._query.engine.most_nested_cases
        for node in reversed(nodes):
            if form.column[node] == LEAF:
                cases[node] = _Case(0, [], amounts[node])
                continue
            left, right = (cases.pop(nodes.start + form.link[node] + side) for side in (0, 1))
            if not (left.tests or right.tests) and left.default == right.default:
                cases[node] = left
                continue
            # A test is simplest for the side that a missing value does not take.
            is_left = (left.nesting, bool(form.missing_left[node])) < (right.nesting, True)
            tested, rest = (left, right) if is_left else (right, left)
            result = self._written(tested) if tested.tests else tested.default
            rest.tests.append((self._test(node, is_left), result))
            cases[node] = rest._replace(nesting=max(rest.nesting, tested.nesting + 1))
        if cases[nodes.start].nesting > most:
            raise TooLarge(f"{most} CASEs within one another")
        return self._written(cases[nodes.start])

    def _written(self, case: _Case) -> Value:
        return self._query.case(reversed(case.tests), case.default)

    def _test(self, node: int, is_left: bool) -> Value:
        """Whether a row takes that side."""
        form, at = self._form, int(self._form.column[node])
        (value, levels), takes_missing = self._inputs[at], form.missing_left[node] == is_left
        if not self._schema.categorical[at]:
            threshold = min(form.threshold[node], np.nextafter(_LARGEST, 0))
            value = self._filled(at, is_left) if takes_missing else value
            return value <= threshold if is_left else value > threshold
        is_taken = np.full(len(levels) + 1, not is_left)
        is_taken[form.levels_left(node)], is_taken[-1] = is_left, takes_missing
        if len(codes := np.flatnonzero(is_taken).tolist()) == 1:
            return value.equals(codes[0])
        # DuckDB would turn each long IN into a join.
        if len(levels) <= _MASKED_LEVELS:
            masked = self._bit(at) & sum(1 << code for code in codes)
            return cast(masked, "BOOLEAN") if self._query.dialect == "duckdb" else masked > 0
        self._query.count(len(levels) // _MASKED_LEVELS)
        return call("SUBSTR", "".join(np.where(is_taken, "y", "n")), value + 1, 1).equals("y")

    def _name_filled(self, at: int, is_low: bool) -> Value:
        filling = -_LARGEST if is_low else _LARGEST
        return self._query.named(call("COALESCE", self._inputs[at].value, filling))

    def _name_bit(self, at: int) -> Value:
        return self._query.named(cast(1, "BIGINT") << self._inputs[at].value)
