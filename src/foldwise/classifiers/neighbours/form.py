"""The neighbours form: the training rows themselves, and the rule by which they vote."""

from dataclasses import fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.classifiers.neighbours.deduplicated import DEEPER, DeduplicatedIndex, require_voters
from foldwise.classifiers.neighbours.index import Index
from foldwise.classifiers.neighbours.metric import (
    GOWER_POWER,
    LARGEST_FEATURE,
    LEAST_POWER,
    Metric,
    Points,
)
from foldwise.classifiers.neighbours.voting import Listed, VotingRule, Weighting, neighbour_shares
from foldwise.data.encoding import Features, stored_numbers
from foldwise.data.table import Schema, Table
from foldwise.runtime.arrays import Floats, Ints, Ints32
from foldwise.runtime.stored import all_within, require, stored


class Voters(NamedTuple):
    """The training rows that vote on one row, nearest first. Their `shares` add up to 1.

    `rows` are positions in the training X, and `labels` are columns of the form's scores.
    """

    rows: Ints
    labels: Ints
    distances: Floats
    shares: Floats


@stored("Neighbours", wire_names={"matrix": "dense"})
class Neighbours:
    """The form of k-NN: the training rows, and how they vote.

    `matrix` and `codes` are the training rows as `metric.features` gives them.

    `labels` are their classes, and `rows` their positions in the training X.
    """

    metric: Metric
    matrix: Floats | sparse.csr_array
    codes: Ints32
    labels: Ints
    weights: Floats
    rows: Ints
    k: int
    weighting: Weighting
    scores_by_block: ClassVar[bool] = True

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is built for searching."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def scores(self, table: Table, n_threads: int) -> Floats:
        rules = [VotingRule(self.k, self.weighting)]
        return self.deduplicated.votes(self.queries(table), self.pooled, rules, n_threads)[0]

    def voters(self, table: Table) -> Voters:
        """Who votes on the first row of `table`. With ties there may be more than `k`."""
        require_voters(self.k, self.weights.sum())
        query, depth = self.queries(table.take(slice(1))), self.k + 1
        while True:
            distances, found = self.index.nearest(query, min(depth, len(self.rows)))
            whole = depth >= len(self.rows)
            listed = Listed(distances, self.weights[found], self.labels[found], whole)
            shares, short = neighbour_shares(listed, VotingRule(self.k, self.weighting))
            if not short[0]:
                voting = shares > 0
                chosen = found[voting]
                return Voters(
                    self.rows[chosen], self.labels[chosen], distances[voting], shares[voting]
                )
            depth *= DEEPER

    def queries(self, table: Table | None = None) -> Points:
        """The rows of `table`, or else the training rows, as points to search from."""
        known = self.features
        features = known if table is None else self.metric.features(table, known.is_sparse)
        return self.metric.points(features, asking=True)

    @cached_property
    def points(self) -> Points:
        return self.metric.points(self.features, asking=False)

    @cached_property
    def deduplicated(self) -> DeduplicatedIndex:
        return DeduplicatedIndex(self.metric, self.points, self.labels, self.k)

    @cached_property
    def pooled(self) -> Floats:
        return self.deduplicated.pooled(self.weights)

    @cached_property
    def index(self) -> Index:
        """Over every row, where the deduplicated index may have merged some."""
        merged, everyone = self.deduplicated.index, np.arange(len(self.rows))
        if len(merged) == len(everyone):
            return merged
        return Index(self.metric, self.points, everyone, self.k)

    def check(self, schema: Schema, n_classes: int) -> None:
        metric, encoding, shape = self.metric, self.metric.encoding, self.rows.shape
        encoding.check(schema)
        require(
            len(shape) == 1
            and not len(encoding.narrow)
            and not (self.features.is_sparse and len(encoding.wide))
            and self.matrix.shape == (*shape, encoding.n_dense)
            and self.codes.shape == (*shape, len(encoding.wide))
            and self.labels.shape == self.weights.shape == shape,
            "the neighbours have the wrong shape",
        )
        largest = np.finfo(float).max if metric.name == "cosine" else LARGEST_FEATURE
        numbers = stored_numbers(self.matrix)
        missing = np.isnan(numbers) & (metric.name == "gower")
        require(
            np.array_equal(np.unique(self.labels), np.arange(n_classes))
            and all_within(self.rows, 0, 2**62)
            and ((np.abs(numbers) <= largest) | missing).all()
            and ((self.codes >= -1) & (self.codes < encoding.level_counts[encoding.wide])).all()
            and ((self.weights > 0) & np.isfinite(self.weights)).all(),
            "the neighbours' values are out of range",
        )
        powers = {"cosine": metric.p == 2, "gower": metric.p == GOWER_POWER}
        require(
            self.k >= 1 and powers.get(metric.name, metric.p >= LEAST_POWER),
            "the neighbours' settings are out of range",
        )

    @property
    def features(self) -> Features:
        return Features(self.matrix, self.codes)
