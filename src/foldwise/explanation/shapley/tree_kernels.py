"""Exact Shapley values of trees, in time linear in their nodes.

A row follows the tests on the players that are present; at any other test it goes both ways, in
the shares of the training weight. For a leaf and a player j, let o_j be 1 if the row passes all
j's tests on the way there, and z_j the share that does. Shapley's weights are Beta integrals, so
a leaf of value v gives player i

    v * integral over t from 0 to 1 of  (o_i - z_i) / f_i(t) * product over j of f_j(t),
    where f_j(t) = t o_j + (1 - t) z_j.

That is a polynomial, which a few Gauss-Legendre points integrate exactly. One depth-first walk
carries the products down and their sums over leaves up. An edge credits its player for all the
leaves below, and takes back what the player's previous edge credited for them. This is the idea
of Linear TreeSHAP (Yu and others, 2022). Rows lie along the last axis, so each loop vectorises.
"""

from typing import NamedTuple

from numba import int64

from foldwise.classifiers.trees.walk import LEAF, Votes
from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel


class Splits(NamedTuple):
    """The arrays of `Trees` that steer a row; and by column, its kind and its player."""

    starts: Ints
    column: Ints32
    link: Ints32
    threshold: Floats
    missing_left: Bools
    set_starts: Ints
    set_levels: Ints32
    categorical: Bools
    player: Ints


class Edges(NamedTuple):
    """For each node, the edge that leads to it. A root has a `parent` of -1.

    previous : the depth of the last edge above with the same player, or 0.
    n_players : how many different players are tested on the way here.
    share : z for the edge's player.
    cover : the share of the training weight that arrives.
    """

    parent: Ints
    depth: Ints32
    previous: Ints32
    n_players: Ints32
    share: Floats
    cover: Floats


class Path(NamedTuple):
    """Scratch space for the walk, by depth.

    passes (rows) is o for the edge's player, and left (rows) the outcome of the node's test.
    products is (points, rows), and sums is (outputs, points, rows), of which only the outputs
    marked in `voted` hold anything. `in_set` is by level, not depth, and false between uses.
    """

    share: Floats
    passes: Floats
    left: Floats
    products: Floats
    sums: Floats
    voted: Bools
    in_set: Bools


@borrowing_kernel
def describe_edges(splits: Splits, weight: Floats, edges: Edges) -> None:
    """Fill `edges`, which starts with every node described as a root."""
    for tree in range(len(splits.starts) - 1):
        root = splits.starts[tree]
        for node in range(root, splits.starts[tree + 1]):
            if splits.column[node] == LEAF:
                continue
            player, above = splits.player[splits.column[node]], node
            while above != root and splits.player[splits.column[edges.parent[above]]] != player:
                above = edges.parent[above]
            left = root + splits.link[node]
            both = weight[left] + weight[left + 1]
            for child in range(left, left + 2):
                share = weight[child] / both if both > 0 else 0.5
                edges.parent[child], edges.depth[child] = node, edges.depth[node] + 1
                edges.previous[child] = edges.depth[above]
                edges.n_players[child] = edges.n_players[node] + (above == root)
                edges.share[child] = edges.share[above] * share
                edges.cover[child] = edges.cover[node] * share


@inner_kernel
def _test(splits: Splits, node: int, cells: Floats, in_set: Bools, left: Floats) -> None:
    limit, if_missing = splits.threshold[node], 1.0 if splits.missing_left[node] else 0.0
    if not splits.categorical[splits.column[node]]:
        for row in range(len(left)):
            left[row] = 1.0 if cells[row] <= limit else 0.0 if cells[row] > limit else if_missing
        return
    levels = splits.set_levels[splits.set_starts[int(limit)] : splits.set_starts[int(limit) + 1]]
    for level in levels:
        in_set[level] = True
    for row in range(len(left)):
        left[row] = in_set[int(cells[row])] if cells[row] == cells[row] else if_missing
    for level in levels:
        in_set[level] = False


@inner_kernel
def _descend(path: Path, depth: int, previous: int, side: float, points: Floats) -> None:
    """Replace the player's factor in the products. `side` is 1 for a left child, else 0."""
    passes, passed, left = path.passes[depth], path.passes[previous], path.left[depth - 1]
    for row in range(len(passes)):
        passes[row] = passed[row] if left[row] == side else 0.0
    z, old_z = path.share[depth], path.share[previous]
    if_lost = z / old_z if old_z > 0 else 0.0
    for q in range(len(points)):
        t, above, here = points[q], path.products[depth - 1, q], path.products[depth, q]
        inverse = 1 / (t + (1 - t) * old_z)
        if_fails, if_passes = (1 - t) * z * inverse, (t + (1 - t) * z) * inverse
        for row in range(len(here)):
            otherwise = if_fails if passed[row] else if_lost
            here[row] = above[row] * (if_passes if passes[row] else otherwise)


@inner_kernel
def _ascend(
    path: Path,
    depth: int,
    previous: int,
    output: int,
    below: Floats,
    amount: float,
    rule: Floats,
    credit: Floats,
) -> None:
    """Credit the edge's player with `amount` times the sums `below`, and pass those sums up."""
    passes, passed = path.passes[depth], path.passes[previous]
    z, old_z = path.share[depth], path.share[previous]
    is_first = not path.voted[depth - 1, output]
    path.voted[depth - 1, output] = True
    for q in range(rule.shape[1]):
        t, weight = rule[0, q], rule[1, q] * amount
        credited = (1 - old_z) / (t + (1 - t) * old_z)
        if_passes = weight * ((1 - z) / (t + (1 - t) * z) - credited)
        if_fails = weight * (-1 / (1 - t) - credited)
        here, above = below[q], path.sums[depth - 1, output, q]
        for row in range(len(credit)):
            otherwise = if_fails if passed[row] else 0.0
            credit[row] += here[row] * (if_passes if passes[row] else otherwise)
        if is_first:
            for row in range(len(credit)):
                above[row] = amount * here[row]
        else:
            for row in range(len(credit)):
                above[row] += amount * here[row]


@borrowing_kernel
def add_tree(
    root: int,
    splits: Splits,
    edges: Edges,
    votes: Votes,
    rule: Floats,
    cells: Floats,
    path: Path,
    values: Floats,
) -> None:
    """Add one tree's part to `values` (players, outputs, rows), for `cells` (columns, rows).

    `rule` holds the quadrature's points and then its weights. The root is not a leaf, and at
    depth 0 the path's share, passes and products are 1.
    """
    node = root
    while True:
        depth = edges.depth[node]
        if node != root:
            side = 1.0 if node == root + splits.link[edges.parent[node]] else 0.0
            path.share[depth] = edges.share[node]
            _descend(path, depth, edges.previous[node], side, rule[0])
        if splits.column[node] != LEAF:
            _test(splits, node, cells[splits.column[node]], path.in_set, path.left[depth])
            for output in range(values.shape[1]):
                path.voted[depth, output] = False
            node = root + splits.link[node]
            continue
        while True:
            depth, previous, parent = edges.depth[node], edges.previous[node], edges.parent[node]
            credit = values[splits.player[splits.column[parent]]]
            if splits.column[node] == LEAF:
                vote = votes.of_node[node]
                for entry in range(votes.starts[vote], votes.starts[vote + 1]):
                    output, amount = int64(votes.classes[entry]), votes.amounts[entry]
                    below = path.products[depth]
                    _ascend(path, depth, previous, output, below, amount, rule, credit[output])
            else:
                for output in range(values.shape[1]):
                    if path.voted[depth, output]:
                        below = path.sums[depth, output]
                        _ascend(path, depth, previous, output, below, 1.0, rule, credit[output])
            if node == root + splits.link[parent]:
                node += 1
                break
            if parent == root:
                return
            node = parent
