"""Every split that a node weighs for one column, for showing how a tree chooses."""

from typing import NamedTuple

import numpy as np

from foldwise.classifiers.trees.outline import levels_text, number_text
from foldwise.classifiers.trees.structure import row_impurities
from foldwise.data.labels import Labels
from foldwise.data.ranks import threshold_between
from foldwise.data.table import Column
from foldwise.runtime.arrays import Floats


class Candidates(NamedTuple):
    """The splits that a node could make on one column.

    Each split's left branch in words, and its branches' impurity, weighted by their shares.

    `thresholds` are NaN for splits that have none. `before` is the node's own impurity.
    """

    conditions: list[str]
    thresholds: Floats
    impurities: Floats
    before: float


def candidate_splits(
    column: Column, cells: Floats, labels: Labels, criterion: str, multiway: bool
) -> Candidates:
    """`cells` and `labels` are those of the node's rows. Limits on size are not applied."""
    values, bins = np.unique(cells, return_inverse=True)  # Missing is one bin, the last.
    totals = np.zeros((len(values), labels.n_classes))
    np.add.at(totals, (bins, labels.codes), labels.weights / labels.weights.sum())
    whole, present = totals.sum(axis=0, keepdims=True), ~np.isnan(values)

    def cost(branches: Floats) -> Floats:
        weights = branches.sum(axis=1)
        return weights * row_impurities(branches / weights[:, None], criterion)

    def cost_of_cuts(ordered: Floats) -> Floats:
        return cost(ordered.cumsum(axis=0)[:-1]) + cost(ordered[::-1].cumsum(axis=0)[-2::-1])

    before = float(cost(whole)[0])
    if len(values) < 2:
        return Candidates([], np.empty(0), np.empty(0), before)
    if column.kind != "categorical":
        costs, thresholds = cost_of_cuts(totals), threshold_between(values[:-1], values[1:])
        conditions = [f"{column.name} <= {number_text(column, t)}" for t in thresholds[present[1:]]]
        if not present.all():  # The missing join the better side, or make their own.
            costs[:-1] = np.minimum(costs[:-1], cost_of_cuts(np.roll(totals, 1, axis=0))[1:])
            conditions.append(f"{column.name} is present")
            thresholds[-1] = np.nan
        return Candidates(conditions, thresholds, costs, before)

    found = {f"a branch for each {column.name}": cost(totals).sum()} if multiway else {}
    for shares in [] if multiway else (totals / totals.sum(axis=1, keepdims=True)).T[whole[0] > 0]:
        order = np.argsort(shares, kind="stable")
        for cut, amount in enumerate(cost_of_cuts(totals[order]), start=1):
            side = order[cut:] if len(values) - 1 in order[:cut] else order[:cut]
            found[levels_text(column, np.sort(values[side]).astype(np.int64))] = amount
    return Candidates(list(found), np.full(len(found), np.nan), np.array([*found.values()]), before)
