"""What can be read from a classification tree's arrays. Here a `Trees` holds one tree."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr

from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.classifiers.trees.walk import chosen_runs
from foldwise.data.table import Schema
from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32


def impurities(shares: Floats, starts: Ints, criterion: str) -> Floats:
    """The impurity of each run of class shares. Entropy is in bits."""
    if criterion == "gini":
        return 1 - np.add.reduceat(shares * shares, starts)
    if criterion == "error":
        return 1 - np.maximum.reduceat(shares, starts)
    return np.add.reduceat(entr(shares), starts) / np.log(2)


def row_impurities(shares: Floats, criterion: str) -> Floats:
    return impurities(shares.ravel(), np.arange(0, shares.size, shares.shape[1]), criterion)


def importances(tree: Trees, criterion: str, n_columns: int) -> Floats:
    """Each column's share of the impurity that the splits remove; zeros if they remove none."""
    costs = row_impurities(tree.node_values(0), criterion) * (tree.weight / tree.weight[0])
    inner = np.flatnonzero(tree.column != LEAF)
    gains = costs[inner] - costs[tree.link[inner]] - costs[tree.link[inner] + 1]
    return as_shares(np.bincount(tree.column[inner], np.maximum(gains, 0), n_columns))


def as_shares(amounts: np.ndarray) -> Floats:
    return amounts / (amounts.sum() or 1.0)


def parents(tree: Trees) -> Ints:
    """Each node's parent, and -1 for the root."""
    found, inner = np.full(len(tree.column), -1), np.flatnonzero(tree.column != LEAF)
    found[tree.link[inner]] = found[tree.link[inner] + 1] = inner
    return found


def paths_to(tree: Trees, nodes: Ints) -> Any:
    """A sparse (len(nodes), all nodes) matrix that marks each node and its ancestors."""
    parent, rows, steps = parents(tree), np.arange(len(nodes)), []
    shape = (len(nodes), len(parent))
    while len(nodes):
        steps.append((rows, nodes))
        rows, nodes = rows[nodes > 0], parent[nodes[nodes > 0]]
    marked = np.concatenate(steps, axis=1)
    return sparse.csr_matrix((np.ones(marked.shape[1], np.int64), tuple(marked)), shape)


def binary_depths(tree: Trees) -> Ints32:
    depths, level = np.zeros(len(tree.column), np.int32), np.zeros(1, np.int32)
    while len(left := tree.link[level[tree.column[level] != LEAF]]):
        below = np.concatenate([left, left + 1])
        depths[below], level = depths[level[0]] + 1, below
    return depths


def joints(tree: Trees, depths: Ints32) -> Bools:
    """The nodes that only continue their parent's split into a branch for each category."""
    parent = parents(tree)
    continues = (depths == depths[parent]) & (tree.column == tree.column[parent])
    return continues & (parent >= 0)


def branches(tree: Trees, is_joint: Bools, node: int) -> list[int]:
    """The nodes in which an inner node's split ends, from left to right."""
    ends, waiting = [], [int(tree.link[node]) + 1, int(tree.link[node])]
    while waiting:
        child = waiting.pop()
        if is_joint[child]:
            waiting += [int(tree.link[child]) + 1, int(tree.link[child])]
        else:
            ends.append(child)
    return ends


def extracted(trees: Trees, tree: int, schema: Schema, kept: Ints | None = None) -> Trees:
    """One of many trees, or only its ascending `kept` nodes, with just its own sets and votes."""
    root = trees.starts[tree]
    kept = np.arange(trees.starts[tree + 1] - root) if kept is None else kept
    nodes = root + kept
    column, link, threshold = trees.column[nodes], trees.link[nodes], trees.threshold[nodes]
    is_leaf = column == LEAF
    by_level = schema.categorical[column] & ~is_leaf
    link[~is_leaf] = kept.searchsorted(link[~is_leaf])
    votes, link[is_leaf] = np.unique(link[is_leaf], return_inverse=True)
    vote_starts, entries = chosen_runs(trees.vote_starts, votes)
    set_starts, levels = chosen_runs(trees.set_starts, threshold[by_level].astype(np.int64))
    threshold[by_level], threshold[is_leaf] = np.arange(len(set_starts) - 1), 0.0
    return Trees(
        np.array([0, len(nodes)]),
        column,
        link,
        threshold,
        trees.missing_left[nodes] & ~is_leaf,
        trees.weight[nodes],
        set_starts,
        trees.set_levels[levels],
        vote_starts,
        trees.vote_classes[entries],
        trees.vote_amounts[entries],
        trees.base,
    )
