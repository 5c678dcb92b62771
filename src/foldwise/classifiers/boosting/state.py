"""The arrays and settings that boosting's kernels work on."""

from typing import NamedTuple

import numpy as np

from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints
from foldwise.runtime.memory import require_memory

NO_NODE = -1
N_GROUPS = 32
MOST_LISTED = 2**15  # The rows of a larger node are listed a chunk at a time.
FIXED_POINT = 2.0**62  # The weight of all rows together.

PAIR = np.dtype([("g", np.int64), ("h", np.int64)], align=True)  # A gradient and a hessian.
WORD = np.dtype([("bits", np.uint64), ("first", np.uint32)])  # Bit i is row first + i.

# A column that a node may split on, and the most that any of its cuts could be worth.
LIVE = np.dtype([("column", np.int64), ("bound", np.float64)], align=True)

NODE = np.dtype(
    [
        # Its gradient and hessian, and the parts of them that its best split sends left.
        *((name, np.int64) for name in ("g", "h", "left_g", "left_h")),
        *((name, np.int64) for name in ("start", "stop", "n_rows")),  # Of its words.
        *((name, np.int64) for name in ("depth", "slot", "column", "cut", "link")),
        *((name, np.float64) for name in ("gain", "value", "weight")),
        # Its value is held between these, and its split's values rise or fall in `direction`.
        *((name, np.float64) for name in ("low", "high")),
        ("direction", np.int8),
        ("missing_left", np.bool_),
        ("used", np.bool_),
    ],
    align=True,
)

PROGRESS = np.dtype(
    [
        ("tree", np.int64),  # Counted within its batch.
        # The node whose histogram is being built, or NO_NODE, and the one that gets the rest of
        # their parent's. With no such sibling, that is the node itself.
        *((name, np.int64) for name in ("wanted", "other")),
        ("n_listed", np.int64),  # The wanted node's sampled rows, unless shards list their own.
        ("n_spans", np.int64),  # Of the panels, which the team shares out.
        ("n_shards", np.int64),  # Of the listed rows, which it adds up first. Often 0.
        ("is_adding", np.int64),  # Whether the team is at those shards, and not yet at the panels.
        ("slot", np.int64),  # The last to be taken.
        *((name, np.int64) for name in ("n_nodes", "n_open", "seed")),
        ("level_penalty", np.float64),
    ]
)


class Plan(NamedTuple):
    """What is asked of every tree. Amounts of hessian are in fixed-point units."""

    learning_rate: float
    max_value: float
    l2: float
    min_hessian: float
    level_smoothing: float
    level_penalty: float
    subsample: float
    min_gradient: float
    most_boost: float  # Of the weight of a row that is used by chance.
    total_weight: float
    most_count: float
    count_bits: int
    min_leaf: int
    min_split: int
    min_level: int
    max_depth: int
    max_leaves: int
    n_tried_columns: int
    n_tried_cuts: int
    depth_first: bool
    is_monotone: bool
    is_screened: bool
    is_sampled: bool
    is_weighted: bool
    seed: int


class Rows(NamedTuple):
    """The training rows, and their scores so far.

    Unless the plan `is_weighted`, `weights` is a single 1. `odds` is (trees in a round, rows): each
    score's exponential, or for two classes the odds of the second.

    With more classes, a round's probabilities are `odds * scales`. `losses[r]`, unless that array
    is empty, receives the mean log loss after r rounds.
    """

    labels: np.ndarray
    weights: Floats
    odds: Floats
    scales: Floats
    losses: Floats

    @classmethod
    def empty(cls, n_rows: int, n_outputs: int, weights: Floats, n_losses: int) -> "Rows":
        """Rows whose `labels` and `odds` are yet to be filled."""
        require_memory(8 * n_rows * n_outputs, "Boosting's scores", "Use fewer rows or classes.")
        if n_outputs > 2**16:
            raise ValueError("Boosting takes at most 65,536 classes. Group them into fewer.")
        labels, odds = np.empty(n_rows, np.uint16), np.empty((n_outputs, n_rows))
        return cls(labels, weights, odds, np.empty(n_rows * (n_outputs > 1)), np.empty(n_losses))


class Batch(NamedTuple):
    """Whole rounds of trees to grow, from `first_round`. All teams share the `turns`.

    `nodes` is (trees, nodes), and `level_sets` (trees, splits, levels).
    """

    nodes: np.ndarray
    level_sets: Bools
    first_round: int
    turns: Ints


class Workspace(NamedTuple):
    """The scratch arrays of a team of threads, which grows one tree at a time.

    `pairs` has a PAIR for each row. `words` holds the leaves' rows, `sampled` has a bit for each
    row, and `listed` has rows of one node for each member of the team. `spread` takes a sparse
    column's codes.

    `pool` is (slots, bins) of pairs, and a slot holds the histogram of node `holders[slot]`. Its
    LIVE columns in a panel are the first `n_live[slot, panel]` of the panel's span of
    `live[slot]`. `shards` has a histogram for each member of the team but its leader, and `parts`
    are the counters by which they share a job.

    `open` lists the leaves worth splitting, and `tried` the columns worth searching. `drawn` has
    an entry per column, and `marks` one per bin. `offers` is (3, offers): the gradient and hessian
    that each split of one column sends left, and its cut.
    """

    pairs: np.ndarray
    words: np.ndarray
    spread: Bytes
    sampled: np.ndarray
    listed: np.ndarray
    pool: np.ndarray
    holders: Ints
    live: np.ndarray
    n_live: Ints
    shards: np.ndarray
    parts: Ints
    open: Ints
    tried: np.ndarray
    drawn: Bools
    marks: Bytes
    offers: Ints
    progress: np.ndarray
