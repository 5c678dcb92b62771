"""From sorted neighbours to each class's share of the vote.

A row of weight w takes w of the k places. The rows that tie for the last places share them in
proportion to their weights, so the result does not depend on the order of the rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.hints import keep_compact

Weighting = Literal["uniform", "distance"] | Callable[..., Any]

TIE = 1e-10
"""Distances, weights and votes that are this close, relatively, differ only by rounding."""

_BEFORE = 4
_MET, _N_MET, _MET_BY = range(3)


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
    size = max(listed.distances.shape[1], shares.shape[2]) + 1
    short = np.zeros(len(places), bool)
    scratch = np.empty((5, size)), np.zeros((3, size), np.int64)
    _tally(listed, (ks, ks.argsort(), by_distance), places, scratch, shares, short)
    return short


@borrowing_kernel
def _tally(
    listed: Listed,
    rules: tuple[Floats, Ints, Ints],
    places: Ints,
    scratch: tuple[Floats, Ints],
    shares: Floats,
    short: Bools,
) -> None:
    """Count the rules in order of k, each from where the last ended.

    `sums` holds a query's uniform votes and its votes by distance; the same for each class, of
    the neighbours that are wholly in the vote; and the weight before each neighbour. `classes`
    lists the classes met, how many there are up to each neighbour, and who last met each.

    A vote by distance is in units of the nearest voter's, so it is finite; if that one lies at
    distance 0, only those at 0 vote.
    """
    keep_compact()
    distances, weights, labels, whole = listed
    (ks, by_k, by_distance), (sums, classes) = rules, scratch
    depth, one = np.uint64(distances.shape[1]), np.uint64(1)
    for query in range(len(distances)):
        nearest, passed, edge, n_met = np.inf, 0.0, np.inf, np.uint64(0)
        for place in range(depth):
            distance, weight = distances[query, place], weights[query, place]
            if weight > 0 and distance < nearest:
                nearest = distance
            sums[0, place], sums[_BEFORE, place] = weight, passed
            sums[1, place] = weight * (nearest / distance) if distance > nearest else weight
            passed += weight
            if passed >= ks[by_k[-1]] * (1 - TIE) and distance < edge:
                edge = distance
            label = np.uint64(labels[query, place])
            classes[_MET, n_met] = label
            n_met += np.uint64(classes[_MET_BY, label] <= query)
            classes[_N_MET, place], classes[_MET_BY, label] = n_met, query + 1
            sums[2, label] = sums[3, label] = 0.0
        sums[_BEFORE, depth] = passed
        if not (whole or distances[query, depth - one] > edge * (1 + TIE)):
            short[query] = True
            continue
        row, last, start = np.uint64(places[query]), np.uint64(0), np.uint64(0)
        for position in range(len(by_k)):
            rule = np.uint64(by_k[position])
            while last + one < depth and sums[_BEFORE, last + one] < ks[rule] * (1 - TIE):
                last += one
            stop, edge = last + one, distances[query, last]
            while distances[query, start] < edge * (1 - TIE):
                label = np.uint64(labels[query, start])
                sums[2, label] += sums[0, start]
                sums[3, label] += sums[1, start]
                start += one
            while stop < depth and distances[query, stop] <= edge * (1 + TIE):
                stop += one
            before, kind = sums[_BEFORE, start], np.uint64(by_distance[rule])
            part = (ks[rule] - before) / (sums[_BEFORE, stop] - before)
            for place in range(start, stop):
                shares[rule, row, np.uint64(labels[query, place])] += sums[kind, place] * part
            total, top, n_met = 0.0, 0.0, np.uint64(classes[_N_MET, stop - one])
            for place in range(n_met):
                label = np.uint64(classes[_MET, place])
                vote = shares[rule, row, label] + sums[kind + np.uint64(2), label]
                shares[rule, row, label] = vote
                total += vote
                top = vote if vote > top else top
            for place in range(n_met):
                label = np.uint64(classes[_MET, place])
                vote = shares[rule, row, label]
                shares[rule, row, label] = (top if vote >= top * (1 - TIE) else vote) / total
