"""Cutting a grown tree back: by depth, node size, leaf count and cost-complexity."""

import heapq
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.classifiers.trees.growing import Grown
from foldwise.classifiers.trees.structure import branches, extracted, impurities, joints
from foldwise.data.table import Schema
from foldwise.runtime.arrays import Bools, Floats, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.jit.hints import keep_compact


@dataclass(frozen=True)
class Cut:
    """The limits to which a grown tree is cut back."""

    max_depth: int
    min_split: int
    max_leaves: int | None
    alpha: float

    @property
    def needs_pruning(self) -> bool:
        """Whether limits that growing cannot apply by itself are set."""
        return self.max_leaves is not None or self.alpha > 0


@dataclass(frozen=True, eq=False)
class Pruner:
    """Over one tree that was grown with `inner_votes`."""

    grown: Grown
    criterion: str

    def cut(self, cut: Cut) -> Trees:
        """The smaller tree, quickly: the nodes that no row can reach stay in its arrays."""
        return self._ending_at(self._leaves(cut)[0])

    def pruned(self, cut: Cut, schema: Schema) -> Grown:
        """The smaller tree, with nothing left over."""
        is_leaf, reached = self._leaves(cut)
        kept = np.flatnonzero(reached)
        trees = extracted(self._ending_at(is_leaf), 0, schema, kept)
        return Grown(trees, trees.link, self.grown.depth[kept], self.grown.n_rows[kept], trees.link)

    def path(self, cut: Cut) -> tuple[Floats, Floats]:
        """The strengths at which links give way, from 0 up, and the leaves' cost after each."""
        is_leaf, reached = self._leaves(replace(cut, alpha=0.0))
        link, costs = self.grown.trees.link.tolist(), self._costs.tolist()
        # Per subtree, a heap of its collapses as (-strength, cost added, leaves removed).
        heaps: dict[int, list[tuple[float, float, int]]] = {}
        for node in np.flatnonzero(reached & ~is_leaf)[::-1].tolist():
            left, right = link[node], link[node] + 1
            smaller, heap = sorted((heaps.pop(left, []), heaps.pop(right, [])), key=len)
            for collapse in smaller:
                heapq.heappush(heap, collapse)
            gain, removed = max(costs[node] - costs[left] - costs[right], 0.0), 1
            while heap and -heap[0][0] >= gain / removed:  # Stronger links below fall with this.
                _, more_gain, more_removed = heapq.heappop(heap)
                gain, removed = gain + more_gain, removed + more_removed
            heapq.heappush(
                heap, (-np.inf if self._joints[node] else -gain / removed, gain, removed)
            )
            heaps[node] = heap
        steps = np.array([(0.0, 0.0, 0), *sorted(heaps.get(0, []), reverse=True)])
        return np.abs(steps[:, 0]), self._costs[reached & is_leaf].sum() + steps[:, 1].cumsum()

    @cached_property
    def _costs(self) -> Floats:
        """Each node's impurity times its share of the weight."""
        trees = self.grown.trees
        per_vote = impurities(trees.vote_amounts, trees.vote_starts[:-1], self.criterion)
        return per_vote[self.grown.observed] * (trees.weight / trees.weight[0])

    @cached_property
    def _joints(self) -> Bools:
        return joints(self.grown.trees, self.grown.depth)

    def _leaves(self, cut: Cut) -> tuple[Bools, Bools]:
        """Which nodes end a path, and which are still reached."""
        grown = self.grown
        too_far = (grown.depth >= cut.max_depth) | (grown.n_rows < cut.min_split)
        is_leaf = (grown.trees.column == LEAF) | (too_far & ~self._joints)
        if cut.max_leaves is not None:
            is_leaf = self._best_first(is_leaf, cut.max_leaves)
        reached = np.zeros(len(is_leaf), np.bool_)
        _prune(grown.trees.link, self._joints, self._costs.copy(), cut.alpha, is_leaf, reached)
        return is_leaf, reached

    def _best_first(self, must_end: Bools, max_leaves: int) -> Bools:
        """Open the split of largest gain among the leaves so far, while there is room."""
        waiting: list[tuple[float, int, list[int]]] = []

        def offer(node: int) -> None:
            if not must_end[node]:
                ends = branches(self.grown.trees, self._joints, node)
                heapq.heappush(waiting, (self._costs[ends].sum() - self._costs[node], node, ends))

        is_leaf, n_leaves = ~self._joints, 1
        offer(0)
        while waiting and n_leaves < max_leaves:
            _, node, ends = heapq.heappop(waiting)
            if n_leaves + len(ends) - 1 <= max_leaves:
                is_leaf[node], n_leaves = False, n_leaves + len(ends) - 1
                for end in ends:
                    offer(end)
        return is_leaf

    def _ending_at(self, is_leaf: Bools) -> Trees:
        trees = self.grown.trees
        return replace(
            trees,
            column=np.where(is_leaf, np.int32(LEAF), trees.column),
            link=np.where(is_leaf, self.grown.vote, trees.link),
        )


@borrowing_kernel
def _prune(
    link: Ints32, is_joint: Bools, costs: Floats, alpha: float, is_leaf: Bools, reached: Bools
) -> None:
    """Mark the leaves of the smallest subtree that minimises cost + alpha x leaves.

    Overwrites `costs`, and fills `reached`. The slack lets a strength from the path cut its link.
    """
    keep_compact()
    for node in range(len(link) - 1, -1, -1):
        costs[node] += alpha
        if not is_leaf[node]:
            below = costs[link[node]] + costs[link[node] + 1]
            if alpha > 0 and not is_joint[node] and costs[node] <= below * (1 + 1e-12):
                is_leaf[node] = True
            else:
                costs[node] = below
    reached[0] = True
    for node in range(len(link)):
        if reached[node] and not is_leaf[node]:
            reached[link[node]] = reached[link[node] + 1] = True
