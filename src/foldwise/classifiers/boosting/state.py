"""The arrays and settings that boosting's kernels work on."""

from typing import NamedTuple

import numpy as np

from foldwise.runtime.arrays import Bytes, Floats, Ints

NO_NODE = -1
N_GROUPS = 32
FIXED_POINT = 2.0**62  # The weight of all rows together.

PAIR = np.dtype([("g", np.int64), ("h", np.int64)], align=True)  # A gradient and a hessian.

NODE = np.dtype(
    [
        # Its gradient and hessian, and the parts of them that its best split sends left.
        *((name, np.int64) for name in ("g", "h", "left_g", "left_h")),
        # Its sampled rows are order[depth % 2, start:stop], and its others rest_start:rest_stop.
        *((name, np.int64) for name in ("start", "stop", "rest_start", "rest_stop")),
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
        # The trees still to grow are range(tree, stop_tree, stride), counted within their batch.
        *((name, np.int64) for name in ("first_round", "tree", "stop_tree", "stride")),
        ("wanted", np.int64),  # The node whose histogram is being built, or NO_NODE.
        ("slot", np.int64),  # Where it is being built.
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
    seed: int


class Rows(NamedTuple):
    """The training rows, and their scores so far.

    `units` are the weights in fixed point. `odds` is (classes, rows): each score's exponential.

    A round's probabilities are `odds * scales`. `losses[r]`, unless that array is empty, receives
    the mean log loss after r rounds.
    """

    labels: Ints
    weights: Floats
    units: Floats
    counts: Ints
    odds: Floats
    scales: Floats
    losses: Floats


class Offers(NamedTuple):
    """Splits of one column: the gradient and hessian that each sends left, and its cut."""

    g: Ints
    h: Ints
    cuts: Ints


class Workspace(NamedTuple):
    """One thread's scratch arrays.

    `pairs` has a PAIR for each row, and `pool` is (slots, bins) of them. A slot holds the
    histogram of node `holders[slot]`. `order` is (2, rows), and a split moves its rows from one
    half to the other. `open` lists the leaves worth splitting, and `marks` has an entry per bin.
    """

    pairs: np.ndarray
    order: np.ndarray
    pool: np.ndarray
    holders: Ints
    open: Ints
    marks: Bytes
    offers: Offers
    progress: np.ndarray
