"""The arrays that the tree-growing kernel works in and writes."""

from functools import cache
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.trees.coding import CodedRows
from foldwise.classifiers.trees.walk import LEAF
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints, Ints32
from foldwise.runtime.jit.simd import LANES
from foldwise.runtime.memory import require_memory

EFFORT_PER_CALL = 2**24
"""In rows x columns x classes. After this much the kernel returns, so that Ctrl-C is heard."""

COPIES = 4  # Of a large node's histogram.
MOST_COMPARED = 256  # Rows, in the direct search.
RADIX_BITS = 11
NO_OWNER = 255  # Of a sparse table's entry.
GINI, ENTROPY, ERROR = range(3)
TREES, NODES, VOTES, SETS, WAITING = range(5)  # What `Nodes.used` counts.
N_FIELDS = 10
NUMBER, START, SIZE, HALF, RUNS, N_RUNS, DEPTH, FORCED, SEED, IS_SMALLER = range(N_FIELDS)
"""The fields of a node that waits in `Work.stack`.

Its rows are `Work.rows` from `HALF + START`, and its classes `Work.runs` from `RUNS`, some of which
may have no rows. It must split on the column `FORCED`, unless that is LEAF.
"""

_MOST_CELLS = 2**16
_MOST_BINS = 2**19
_STACK_ROWS = 36  # Each waiting node has at most half the rows of the one below.


class Limits(NamedTuple):
    """What is asked of every tree that is grown.

    `min_weight` and `min_gain` are shares of a tree's weight. Other sizes are in rows.
    """

    criterion: int
    max_depth: int
    max_features: int
    min_split: int = 2
    min_leaf: int = 1
    min_weight: float = 0.0
    min_gain: float = 0.0
    shuffle: bool = False
    random_cuts: bool = False
    multiway: bool = False
    inner_votes: bool = False


class Batch(NamedTuple):
    """The trees to grow, each with a row of `weights` and one of the `seeds`.

    Unless it is empty, `vote_of_row` receives the votes of the rows' leaves.
    """

    weights: Ints
    seeds: Ints
    vote_of_row: Ints32


class Work(NamedTuple):
    """Scratch space. A node numbers its own k classes from 0, which keeps its histograms small.

    A node's rows lie in one half of `rows`, in a run for each class, and its children's in the
    other. Arrays of int32 have room to read a whole vector past their end.
    """

    stack: Ints
    runs: Ints  # Each is a class, its rows and their weight.
    constant: Ints  # Per column, the start and stop of a node's rows on which it has one value.
    rows: Ints32  # Each row and then its weight, if the tree's whole weight fits.
    pairs: Ints  # The same memory, to move the two as one.
    side_of: Bytes  # By row, for a split on categories.
    weights: Ints  # Of the current node's rows, as are `labels` and one column's `codes`.
    labels: Ints32
    codes: Ints32
    bit_sums: Ints32  # By (waiting node, class, bit), the weight of the rows that have the bit.
    held: Ints  # A bit for each code. Zero between searches.
    held_before: Ints32  # How many bits the earlier words of `held` have.
    code_of: Ints32  # By rank within the node.
    sums: Ints32  # The weight left of each cut, by (vector of cuts, class, lane).
    filled: Ints32
    scores: np.ndarray
    classes: Ints
    ends: Ints  # Of each class's run of rows.
    whole_totals: Ints
    totals: Floats
    left: Floats
    right: Floats
    order: Ints  # The columns, drawn ones first.
    cells: Ints  # The weight of each (bin, class). Zero between searches, as are:
    bins: Ints32  # The same by (class, bin), for the direct search.
    bin_rows: Ints32
    marks: Bytes
    mark_words: Ints  # The same memory as `marks`.
    keys: Ints
    spare: Ints
    chosen: Ints
    goes_left: Bytes
    x_log_x: Floats  # For small whole numbers, since logarithms would dominate entropy.
    owners: Bytes  # For a sparse table, as are the rest.
    column_codes: Ints32  # By row.
    column_bytes: Bytes  # The same memory.
    place_of: Ints  # Each class's place in `classes`.


class Node(NamedTuple):
    """The node being split. It has k classes, and each branch must weigh `min_weight` or more.

    It waited at `place` on the stack. Its pairs begin at `first`, which is `start` within its half.
    A row's code for a column is at byte `row * code_bytes + column * column_step` of `codes`.
    `is_usual` is as in the direct search, `bit_sums` is where its own begin or NO_BIT, and `of_row`
    the tree's weights.
    """

    place: int
    start: int
    first: int
    n_rows: int
    k: int
    weight: float
    min_weight: float
    seed: int
    forced: int
    is_usual: bool
    bit_sums: int
    of_row: Ints
    codes: Bytes
    mask: int
    code_bytes: int
    column_step: int


class CodeRange(NamedTuple):
    """A column, and the lowest and highest code that the node's rows may hold in it."""

    column: int
    lowest: int
    highest: int


class NodeSplit(NamedTuple):
    """Codes to `low` go left and from `high` right; or `work.chosen[:low]` and `[low:high]`.

    Its `width`, the number of ranks that it spans, breaks ties.
    """

    score: float
    width: int
    column: int
    low: int
    high: int
    left_weight: float
    missing_left: bool


class Search(NamedTuple):
    """Where the search of a large node has paused, unless `n_drawn` is 0."""

    best: NodeSplit
    n_drawn: int
    any_varied: bool


class Nodes(NamedTuple):
    """The arrays of a `Trees` form while they fill, and more about each node: see `Grown`."""

    used: Ints
    starts: Ints
    column: Ints32
    link: Ints32
    threshold: Floats
    missing_left: Bools
    weight: Floats
    set_starts: Ints
    set_levels: Ints32
    vote_starts: Ints
    vote_classes: Ints32
    vote_amounts: Floats
    vote: Ints32
    depth: Ints32
    n_rows: Ints32


NO_SPLIT = NodeSplit(-np.inf, 0, LEAF, 0, 0, 0.0, False)


def new_work(data: CodedRows, n_classes: int) -> Work:
    n_rows, n_columns = len(data.by_class), len(data.counts)
    n_levels = int(data.counts.max(where=data.categorical, initial=0)) + 1
    n_codes = int(data.counts.max()) + 1
    n_cells = max(min(COPIES * n_codes * n_classes, _MOST_CELLS), max(n_levels, 3) * n_classes)
    require_memory(
        8 * n_cells,
        f"Splitting {n_levels:,} categories among {n_classes:,} classes",
        "Drop the column with the most categories, or merge classes.",
    )
    marks = np.zeros(64 * (min(n_codes, n_cells) // 64 + 1), np.uint8)
    n_cuts = n_codes + LANES
    n_bins = min((n_codes + LANES) * n_classes, _MOST_BINS)
    pairs = np.empty(2 * (n_rows + 1), np.int64)
    column_codes = np.empty(n_rows, np.int32)
    return Work(
        stack=np.empty(_STACK_ROWS * N_FIELDS, np.int64),
        runs=np.empty(2 * _STACK_ROWS * 3 * n_classes, np.int64),
        constant=np.empty(2 * n_columns, np.int64),
        rows=pairs.view(np.int32),
        pairs=pairs,
        side_of=np.empty(n_rows + 3, np.uint8),
        weights=np.empty(n_rows, np.int64),
        labels=np.empty(n_rows + LANES, np.int32),
        codes=np.empty(n_rows + LANES, np.int32),
        bit_sums=np.empty(_STACK_ROWS * n_classes * data.n_bits, np.int32),
        held=np.zeros(n_codes // 64 + 1, np.int64),
        held_before=np.empty(n_codes // 64 + 1, np.int32),
        code_of=np.empty(n_cuts, np.int32),
        sums=np.zeros(n_bins + (LANES + MOST_COMPARED + LANES) * n_classes, np.int32),
        filled=np.empty(n_cuts + MOST_COMPARED, np.int32),
        scores=np.empty(n_cuts + MOST_COMPARED, np.float32),
        whole_totals=np.empty(n_classes, np.int64),
        classes=np.empty(n_classes, np.int64),
        ends=np.empty(n_classes, np.int64),
        totals=np.empty(n_classes),
        left=np.empty(n_classes),
        right=np.empty(n_classes),
        order=np.arange(n_columns),
        cells=np.zeros(n_cells, np.int64),
        bins=np.zeros(COPIES * n_bins, np.int32),
        bin_rows=np.zeros(len(marks), np.int32),
        marks=marks,
        mark_words=marks.view(np.int64),
        keys=np.empty(2 * n_rows + 1, np.int64),
        spare=np.empty(2**RADIX_BITS + 2 * n_rows, np.int64),
        chosen=np.empty(n_levels, np.int64),
        goes_left=np.empty(n_levels, np.uint8),
        x_log_x=_x_log_x(),
        owners=np.full(len(data.entry_codes) + 64, NO_OWNER, np.uint8),
        column_codes=column_codes,
        column_bytes=column_codes.view(np.uint8),
        place_of=np.empty(n_classes, np.int64),
    )


@cache
def _x_log_x() -> Floats:
    numbers = np.arange(2.0**16)
    return numbers * np.log2(np.maximum(numbers, 1))


def new_nodes(n_trees: int, n_nodes: int, n_classes: int) -> Nodes:
    """Room for `n_nodes`. Memory that is never written costs nothing."""
    out = Nodes(
        used=np.empty(5, np.int64),
        starts=np.empty(n_trees + 1, np.int64),
        column=np.empty(n_nodes, np.int32),
        link=np.empty(n_nodes, np.int32),
        threshold=np.empty(n_nodes),
        missing_left=np.empty(n_nodes, np.bool_),
        weight=np.empty(n_nodes),
        set_starts=np.empty(n_nodes + 1, np.int64),
        set_levels=np.empty(n_nodes, np.int32),
        vote_starts=np.empty(n_classes + n_nodes + 1, np.int64),
        vote_classes=np.empty(2 * (n_classes + n_nodes), np.int32),
        vote_amounts=np.empty(2 * (n_classes + n_nodes)),
        vote=np.empty(n_nodes, np.int32),
        depth=np.empty(n_nodes, np.int32),
        n_rows=np.empty(n_nodes, np.int32),
    )
    out.set_starts[0] = 0
    out.vote_starts[: n_classes + 1] = labels = np.arange(n_classes + 1)
    out.vote_classes[:n_classes], out.vote_amounts[:n_classes] = labels[:-1], 1.0
    return out


def with_room(out: Nodes, work: Work) -> Nodes:
    """Lengthen the arrays that could not take one more vote or set."""
    n_entries = out.vote_starts[out.used[VOTES]] + len(work.totals)
    n_levels = out.set_starts[out.used[SETS]] + len(work.chosen)
    if n_entries > len(out.vote_classes):
        classes, amounts = (
            np.resize(a, 2 * n_entries) for a in (out.vote_classes, out.vote_amounts)
        )
        out = out._replace(vote_classes=classes, vote_amounts=amounts)
    if n_levels > len(out.set_levels):
        out = out._replace(set_levels=np.resize(out.set_levels, 2 * n_levels))
    return out
