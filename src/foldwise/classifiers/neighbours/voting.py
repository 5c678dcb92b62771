"""From sorted neighbours to each class's share of the vote.

A row of weight w takes w of the k places. The rows that tie for the last places share them in
proportion to their weights, so the result does not depend on the order of the rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel

Weighting = Literal["uniform", "distance"] | Callable[..., Any]

TIE = 1e-10
"""Distances, weights and votes that are this close, relatively, differ only by rounding."""


class VotingRule(NamedTuple):
    """How many neighbours vote, and how their votes are weighed."""

    k: int
    weighting: Weighting


class Listed(NamedTuple):
    """(queries, depth) neighbours, nearest first. Unless `whole`, others lie beyond them."""

    distances: Floats
    weights: Floats
    labels: Ints
    whole: bool


def count_votes(listed: Listed, rules: Sequence[VotingRule], places: Ints, shares: Floats) -> Bools:
    """Fill `shares[rule, places]`, which must be 0. Return which queries' lists were too short."""
    short = _count(listed, rules, places, shares)
    for number, rule in enumerate(rules):
        if callable(rule.weighting):
            votes = neighbour_shares(listed, rule)[0]
            for query in np.flatnonzero(~short):
                by_class = np.bincount(listed.labels[query], votes[query], shares.shape[2])
                shares[number, places[query]] = by_class
    return short


def neighbour_shares(listed: Listed, rule: VotingRule) -> tuple[Floats, Bools]:
    """Each neighbour's own share of the vote, and which queries' lists were too short."""
    n_queries, depth = listed.distances.shape
    each_a_class = listed._replace(labels=np.tile(np.arange(depth), (n_queries, 1)))
    shares = np.zeros((1, n_queries, depth))
    short = _count(each_a_class, [rule], np.arange(n_queries), shares)
    if callable(rule.weighting):
        for votes, distances in zip(shares[0], listed.distances, strict=True):
            if (voting := votes > 0).any():
                votes[voting] *= _called(rule.weighting, distances[voting])
                votes /= votes.sum()
    return shares[0], short


def _called(weighting: Callable[..., Any], distances: Floats) -> Floats:
    pulls = np.asarray(weighting(distances[None]), dtype=np.float64).ravel()
    if pulls.shape != distances.shape or not (pulls.min() >= 0 and 0 < pulls.sum() < np.inf):
        raise ValueError(
            f"The weights function gave {pulls} for the distances {distances}. It must give a "
            "finite weight of 0 or more for each distance, and not 0 for all."
        )
    return pulls


def _count(listed: Listed, rules: Sequence[VotingRule], places: Ints, shares: Floats) -> Bools:
    ks = np.array([rule.k for rule in rules], dtype=np.float64)
    by_distance = np.array([rule.weighting == "distance" for rule in rules], dtype=np.int64)
    short, scratch = np.zeros(len(places), bool), np.empty((3, listed.distances.shape[1] + 1))
    _tally(*listed, ks, ks.max(), by_distance, places, scratch, shares, short)
    return short


@borrowing_kernel
def _tally(
    distances: Floats,
    weights: Floats,
    labels: Ints,
    whole: bool,
    ks: Floats,
    largest_k: float,
    by_distance: Ints,
    places: Ints,
    scratch: Floats,
    shares: Floats,
    short: Bools,
) -> None:
    """`scratch` holds a query's uniform votes, its votes by distance, and the weight before each.

    A vote by distance is in units of the nearest voter's, so it is finite; if that one lies at
    distance 0, only those at 0 vote.
    """
    depth = distances.shape[1]
    for query in range(len(distances)):
        nearest, passed, edge = np.inf, 0.0, np.inf
        for place in range(depth):
            distance, weight = distances[query, place], weights[query, place]
            if weight > 0 and distance < nearest:
                nearest = distance
            scratch[0, place], scratch[2, place] = weight, passed
            scratch[1, place] = weight * (nearest / distance) if distance > nearest else weight
            passed += weight
            if passed >= largest_k * (1 - TIE) and distance < edge:
                edge = distance
        scratch[2, depth] = passed
        if not (whole or distances[query, depth - 1] > edge * (1 + TIE)):
            short[query] = True
            continue
        row, last = np.uint64(places[query]), 0
        for rule in range(len(ks)):
            needed = ks[rule] * (1 - TIE)
            if scratch[2, last] >= needed:  # Otherwise go on from where the last rule ended.
                last = 0
            while last < depth - 1 and scratch[2, last + 1] < needed:
                last += 1
            start, stop, edge = last, last + 1, distances[query, last]
            while start > 0 and distances[query, start - 1] >= edge * (1 - TIE):
                start -= 1
            while stop < depth and distances[query, stop] <= edge * (1 + TIE):
                stop += 1
            part = (ks[rule] - scratch[2, start]) / (scratch[2, stop] - scratch[2, start])
            kind, total, top = np.uint64(by_distance[rule]), 0.0, 0.0
            for place in range(np.uint64(stop)):
                vote = scratch[kind, place] * (1.0 if place < np.uint64(start) else part)
                label = np.uint64(labels[query, place])
                gathered = shares[rule, row, label] + vote
                shares[rule, row, label] = gathered
                total += vote
                top = max(top, gathered)
            for each in range(np.uint64(shares.shape[2])):
                gathered = shares[rule, row, each]
                shares[rule, row, each] = (top if gathered >= top * (1 - TIE) else gathered) / total
