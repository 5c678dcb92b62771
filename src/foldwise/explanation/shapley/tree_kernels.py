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
of Linear TreeSHAP (Yu and others, 2022). Rows lie along the last axis, in whole vectors.
"""

from typing import Any, NamedTuple

from numba import int64

from foldwise.classifiers.trees.walk import LEAF, Votes
from foldwise.runtime.arrays import Bools, Floats, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel, inline_kernel, inner_kernel
from foldwise.runtime.jit.hints import reference_to
from foldwise.runtime.jit.simd import LANES, load, spread, store, where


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


class Quadrature(NamedTuple):
    """Gauss-Legendre points between 0 and 1, with their weights."""

    points: Floats
    weights: Floats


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
def _test(splits: Splits, node: int, cells: Floats, path: Path, depth: int) -> None:
    """Set `path.left` at the node's depth."""
    limit, if_missing = splits.threshold[node], 1.0 if splits.missing_left[node] else 0.0
    column, width = splits.column[node], cells.shape[1]
    if not splits.categorical[column]:
        for row in range(0, width, LANES):
            cell = load(cells, column * width + row)
            unless_right = where(cell == cell, spread(1.0), spread(if_missing))
            left = where(spread(limit) < cell, spread(0.0), unless_right)
            store(path.left, depth * width + row, left)
        return
    levels = splits.set_levels[splits.set_starts[int(limit)] : splits.set_starts[int(limit) + 1]]
    for level in levels:
        path.in_set[level] = True
    for row in range(width):
        code = cells[column, row]
        path.left[depth, row] = path.in_set[int(code)] if code == code else if_missing
    for level in levels:
        path.in_set[level] = False


@inline_kernel
def _by_outcome(passes: Any, passed: Any, if_passes: float, if_fails: float, if_lost: float) -> Any:
    """A vector of rows' values. A row is lost if it failed one of the player's earlier tests."""
    zero = spread(0.0)
    otherwise = where(passed == zero, spread(if_lost), spread(if_fails))
    return where(passes == zero, otherwise, spread(if_passes))


@inner_kernel
def _descend(path: Path, depth: int, previous: int, side: float, rule: Quadrature) -> None:
    """Replace the player's factor in the products. `side` is 1 for a left child, else 0."""
    passes, products = path.passes, path.products
    _, n_points, width = products.shape
    here, before = depth * width, previous * width
    for row in range(0, width, LANES):
        agrees = load(path.left, here - width + row) == spread(side)
        store(passes, here + row, where(agrees, load(passes, before + row), spread(0.0)))
    z, old_z = path.share[depth], path.share[previous]
    if_lost = z / old_z if old_z > 0 else 0.0
    for q in range(len(rule.points)):
        t, at = rule.points[q], (depth * n_points + q) * width
        inverse = 1 / (t + (1 - t) * old_z)
        if_fails, if_passes = (1 - t) * z * inverse, (t + (1 - t) * z) * inverse
        for row in range(0, width, LANES):
            now, earlier = load(passes, here + row), load(passes, before + row)
            factor = _by_outcome(now, earlier, if_passes, if_fails, if_lost)
            store(products, at + row, load(products, at - n_points * width + row) * factor)


@inner_kernel
def _ascend(
    path: Path,
    depth: int,
    previous: int,
    output: int,
    below: Floats,
    amount: float,
    rule: Quadrature,
    credit: Floats,
) -> None:
    """Credit the edge's player with `amount` times the sums `below`, and pass those sums up."""
    passes, above, width = path.passes, path.sums[depth - 1, output], len(credit)
    z, old_z = path.share[depth], path.share[previous]
    is_first = not path.voted[depth - 1, output]
    path.voted[depth - 1, output] = True
    for q in range(len(rule.points)):
        t, weight = rule.points[q], rule.weights[q]
        credited = (1 - old_z) / (t + (1 - t) * old_z)
        if_passes = weight * ((1 - z) / (t + (1 - t) * z) - credited)
        if_fails = weight * (-1 / (1 - t) - credited)
        for row in range(0, width, LANES):
            now, earlier = load(passes, depth * width + row), load(passes, previous * width + row)
            at = q * width + row
            sums = load(below, at) * spread(amount)
            gain = sums * _by_outcome(now, earlier, if_passes, if_fails, 0.0)
            store(credit, row, load(credit, row) + gain)
            store(above, at, sums if is_first else load(above, at) + sums)


@borrowing_kernel
def add_trees(
    roots: Ints,
    splits: Splits,
    edges: Edges,
    votes: Votes,
    rule: Quadrature,
    cells: Floats,
    path: Path,
    values: Floats,
) -> None:
    """Add these trees' parts to `values` (players, outputs, rows), for `cells` (columns, rows).

    No root is a leaf, and at depth 0 the path's share, passes and products are 1.
    """
    tests, walk, nodes = reference_to(splits), reference_to(path), reference_to(rule)
    for root in roots:
        node = root
        while node >= 0:
            depth = edges.depth[node]
            if node != root:
                side = 1.0 if node == root + splits.link[edges.parent[node]] else 0.0
                path.share[depth] = edges.share[node]
                _descend(walk, depth, edges.previous[node], side, nodes)
            if splits.column[node] != LEAF:
                _test(tests, node, cells, walk, depth)
                for output in range(values.shape[1]):
                    path.voted[depth, output] = False
                node = root + splits.link[node]
                continue
            # Climb from the leaf, up to a left child, whose sibling comes next.
            while node != root:
                depth, last, parent = edges.depth[node], edges.previous[node], edges.parent[node]
                credit = values[splits.player[splits.column[parent]]]
                if splits.column[node] == LEAF:
                    vote, below = votes.of_node[node], path.products[depth]
                    for entry in range(votes.starts[vote], votes.starts[vote + 1]):
                        output, amount = int64(votes.classes[entry]), votes.amounts[entry]
                        _ascend(walk, depth, last, output, below, amount, nodes, credit[output])
                else:
                    for output in range(values.shape[1]):
                        if path.voted[depth, output]:
                            below = path.sums[depth, output]
                            _ascend(walk, depth, last, output, below, 1.0, nodes, credit[output])
                if node == root + splits.link[parent]:
                    break
                node = parent
            node = -1 if node == root else node + 1
