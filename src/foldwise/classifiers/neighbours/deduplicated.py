"""The training rows as voters: searching just deep enough to settle each query's vote."""

import math
from collections.abc import Sequence

import numpy as np

from foldwise.classifiers.neighbours.index import Index
from foldwise.classifiers.neighbours.metric import Metric, Points
from foldwise.classifiers.neighbours.voting import TIE, Listed, VotingRule, count_votes
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.threads import thread_map

DEEPER = 4

_CROWDED = 4  # Copies of the average row, from which merging them saves time.
_SAMPLE_FACTOR = 16  # Times the root of the rows: a crowded sample holds hundreds of equal pairs.


class DeduplicatedIndex:
    """An index of the training rows that counts their votes.

    Where rows repeat often, copies of one class become one voter, or ties would be huge.
    """

    def __init__(self, metric: Metric, points: Points, labels: Ints, k: int) -> None:
        self._labels, self._n_classes = labels, int(labels.max()) + 1
        voters = self._voter_of_row = np.arange(len(labels))
        if _is_crowded(points, labels):
            self._voter_of_row = _originals(points, labels)
            voters = voters[self._voter_of_row == voters]
        self.index = Index(metric, points, voters, k + 1)

    def pooled(self, row_weights: Floats | Ints) -> Floats:
        """Each row's weight as a voter: that of all the rows merged into it."""
        return np.bincount(self._voter_of_row, row_weights, len(self._labels)).astype(np.float64)

    def first_depth(self, k: int, total_weight: float) -> int:
        """One more than the vote needs shows whether a tie goes on; another spares most repeats."""
        n_voters = len(self.index)
        return math.ceil(min(k * max(1.0, n_voters / total_weight) + 2, n_voters))

    def votes(
        self,
        queries: Points,
        weights: Floats,
        rules: Sequence[VotingRule],
        n_threads: int,
        *,
        known: tuple[Floats, Ints] | None = None,
        leave_out: bool = False,
    ) -> Floats:
        """Return (rules, queries, classes) shares of the vote, given `pooled` weights.

        `known` are the queries' nearest voters, if a search has been made already. With
        `leave_out` the queries are the training rows, and none votes for itself.
        """
        k, total_weight = max(rule.k for rule in rules), float(weights.sum())
        require_voters(k, total_weight - leave_out)
        shares = np.zeros((len(rules), len(queries.codes), self._n_classes))

        index, everyone = self.index, np.arange(len(queries.codes))

        def settle(asked: Ints, distances: Floats, found: Ints) -> Ints:
            """Count the votes, and return the queries whose lists were too short."""
            counts, is_whole = weights.take(found), found.shape[1] == len(index)
            if leave_out:
                counts -= found == self._voter_of_row[asked, None]
            listed = Listed(distances, counts, self._labels.take(found), is_whole)
            return asked[count_votes(listed, rules, asked, shares)]

        first_depth = self.first_depth(k + leave_out, total_weight)
        if known is None:
            index.prepare(len(everyone), n_threads)

        def vote(block: slice) -> None:
            if known is None:
                distances, found = index.nearest(queries.take(block), first_depth)
            else:
                distances, found = known[0][block], known[1][block]
            short, depth = settle(everyone[block], distances, found), found.shape[1]
            while len(short):
                depth = min(DEEPER * depth, len(index))
                parts = (short[some] for some in index.blocks(len(short), depth, n_threads=1))
                short = np.concatenate(
                    [settle(part, *index.nearest(queries.take(part), depth)) for part in parts]
                )

        thread_map(vote, index.blocks(len(everyone), first_depth, n_threads), n_threads)
        return shares


def require_voters(k: int, total_weight: float) -> None:
    if total_weight < k * (1 - TIE):
        raise ValueError(
            f"n_neighbors is {k:,}, but there are only {total_weight:,.6g} training rows, each "
            "counted by its weight. Lower n_neighbors, add rows, or scale any weights up."
        )


def _is_crowded(points: Points, labels: Ints) -> bool:
    """Whether the average row has many copies, judging by the equal pairs in a sample."""
    stride = 1 + math.isqrt(len(labels)) // _SAMPLE_FACTOR
    sample = slice(None, None, stride)
    keys = _keys(points.take(sample), labels[sample])
    keys.sort()
    n_pairs = len(keys) * (len(keys) - 1) // 2 - int(keys.searchsorted(keys).sum())
    return 2 * n_pairs * stride**2 >= (_CROWDED - 1) * len(labels)


def _keys(points: Points, labels: Ints) -> Floats:
    """Square roots of different numbers seldom add up alike, so few rows but copies share a key."""
    dense, codes = points.matrix, points.codes
    factors = np.sqrt(np.pi + np.arange(dense.shape[1] + codes.shape[1] + 1))
    keys = dense @ factors[: dense.shape[1]]
    if np.isnan(keys).any() and not points.is_sparse:
        keys = np.nan_to_num(dense, nan=np.e) @ factors[: dense.shape[1]]
    return keys + (codes @ factors[dense.shape[1] : -1] + factors[-1] * labels)


def _originals(points: Points, labels: Ints) -> Ints:
    """For each row, a row that it is a copy of, or itself."""
    _, firsts, groups = np.unique(_keys(points, labels), return_index=True, return_inverse=True)
    originals = firsts[groups]
    same = (labels == labels[originals]) & (points.heights == points.heights[originals])
    same &= (points.codes == points.codes[originals]).all(axis=1)
    if points.is_sparse:
        same &= np.diff((points.matrix != points.matrix[originals]).indptr) == 0
    else:
        _compare(points.matrix.view(np.int64), originals, same)  # As bits, so that NaNs are equal.
    return np.where(same, originals, np.arange(len(same)))


@borrowing_kernel
def _compare(cells: Ints, originals: Ints, same: Bools) -> None:
    """Clear `same` for the rows that differ from their originals."""
    for row in range(len(cells)):
        differences = 0
        for col in range(cells.shape[1] if originals[row] != row else 0):
            differences |= cells[row, col] ^ cells[originals[row], col]
        same[row] &= differences == 0
