"""The arrays that the tree-growing kernel reads, works in and writes."""

from functools import cache
from typing import NamedTuple

import numpy as np

from foldwise.classifiers.trees.walk import LEAF
from foldwise.data.bins import MISSING_BIN, binned
from foldwise.data.labels import Labels
from foldwise.data.ranks import ranked
from foldwise.data.table import Table
from foldwise.runtime.arrays import Bools, Bytes, Floats, Ints, Ints32
from foldwise.runtime.jit.simd import LANES
from foldwise.runtime.memory import require_memory

EFFORT_PER_CALL = 2**24
"""In rows x columns x classes. After this much the kernel returns, so that Ctrl-C is heard."""

COPIES = 4  # Of the direct search's histogram.
RADIX_BITS = 11
GINI, ENTROPY, ERROR = range(3)
TREES, NODES, VOTES, SETS, WAITING = range(5)  # What `Nodes.used` counts.

_MOST_CELLS = 2**16
_CACHED_BYTES = 2**20
_STACK_ROWS = 36  # Each waiting node has at most half the rows of the one below.


class CodedRows(NamedTuple):
    """Training rows. `codes` are ranks or bins, column after column; missing is `counts[j]`.

    Code c of column j stands for the values from `lows[starts[j] + c]` to `highs[starts[j] + c]`.
    `codes_by_row` is the same row after row, or empty for a table that fits the cache as it is.
    """

    codes: np.ndarray
    codes_by_row: np.ndarray
    counts: Ints
    starts: Ints
    lows: Floats
    highs: Floats
    categorical: Bools
    directions: Ints  # Of the monotone constraints.
    labels: np.ndarray
    by_class: np.ndarray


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


class Work(NamedTuple):
    """Scratch space. A node numbers its own k classes from 0, which keeps its histograms small."""

    stack: Ints
    constant: Bools  # Per waiting node, the columns known to have one value there.
    rows: np.ndarray
    weights: Ints  # Of the current node's rows, as are `labels` and one column's `codes`.
    labels: np.ndarray
    codes: Ints32
    cuts: Ints32  # Like `codes`, it has room to read a whole vector past the rows.
    carried: Ints32  # Each class's weight in the bins read so far.
    classes: Ints
    ends: Ints  # Of each class's run of rows.
    totals: Floats
    left: Floats
    right: Floats
    order: Ints  # The columns, drawn ones first.
    cells: Ints  # The weight of each (bin, class). Zero between searches, as are:
    bins: Ints32  # The same by (class, bin), for the direct search.
    bin_rows: Ints32
    marks: Bytes
    mark_words: np.ndarray  # The same memory as `marks`.
    keys: Ints
    spare: Ints
    chosen: Ints
    goes_left: Bools
    x_log_x: Floats  # For small whole numbers, since logarithms would dominate entropy.


class Node(NamedTuple):
    """The node being split. It has k classes, and each branch must weigh `min_weight` or more.

    A row's code for a column is `codes[row * row_step + column * column_step]`.
    """

    rows: np.ndarray
    k: int
    weight: float
    min_weight: float
    codes: np.ndarray
    row_step: int
    column_step: int


class NodeSplit(NamedTuple):
    """Codes to `low` go left and from `high` right; or `work.chosen[:low]` and `[low:high]`."""

    score: float
    gap: int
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


def training_columns(
    table: Table, labels: Labels, directions: Ints, max_bins: int | None, n_threads: int
) -> CodedRows:
    """Exact ranks, or with `max_bins` no more than that many codes for a numeric column."""
    ranks, categorical = ranked(table, n_threads), table.schema.categorical
    if max_bins is None:
        codes, counts, lows, highs = ranks.codes, ranks.counts, ranks.values, ranks.values
        by_row = table.prepared("ranks by row", lambda: _by_row(codes))
    else:
        codes, counts, lows, highs = _coarse(table, labels.weights, max_bins, n_threads)
        by_row = _by_row(codes)
    narrow = labels.codes.astype(np.min_scalar_type(labels.n_classes))  # Sorts by radix.
    return CodedRows(
        codes=codes.ravel(),
        codes_by_row=by_row,
        counts=counts,
        starts=ranks.starts,
        lows=lows,
        highs=highs,
        categorical=categorical,
        directions=directions,
        labels=labels.codes.astype(np.uint32),
        by_class=narrow.argsort(kind="stable").astype(np.uint32),
    )


def _by_row(codes: np.ndarray) -> np.ndarray:
    return codes.T.ravel() if codes.nbytes > _CACHED_BYTES else np.empty(0, codes.dtype)


def _coarse(
    table: Table, weights: Floats, max_bins: int, n_threads: int
) -> tuple[np.ndarray, Ints, Floats, Floats]:
    """The codes, counts, lows and highs of `CodedRows`, with bins in place of too many ranks."""
    bins = binned(table, weights, max_bins, n_threads)
    ranks = bins.ranks
    is_binned = (ranks.counts > max_bins) & ~table.schema.categorical
    counts = np.where(is_binned, bins.counts, ranks.counts)
    codes = ranks.codes.astype(np.uint16 if counts.max() < 2**16 else np.uint32)
    lows, highs = ranks.values.copy(), ranks.values.copy()
    for column in np.flatnonzero(is_binned).tolist():
        start, count = ranks.starts[column], counts[column]
        edges = start + bins.level_bins(column).searchsorted(np.arange(count + 1))
        lows[start : start + count] = ranks.values[edges[:-1]]
        highs[start : start + count] = ranks.values[edges[1:] - 1]
        codes[column] = np.where(bins.codes[column] == MISSING_BIN, count, bins.codes[column])
    return codes, counts, lows, highs


def new_work(data: CodedRows, n_classes: int) -> Work:
    n_rows, n_columns = len(data.labels), len(data.counts)
    n_levels = int(data.counts.max(where=data.categorical, initial=0)) + 1
    n_codes = int(data.counts.max()) + 1
    n_cells = max(min(n_codes * n_classes, _MOST_CELLS), n_levels * n_classes)
    require_memory(
        8 * n_cells,
        f"Splitting {n_levels:,} categories among {n_classes:,} classes",
        "Drop the column with the most categories, or merge classes.",
    )
    marks = np.zeros(64 * (min(n_codes, n_cells) // 64 + 1), np.uint8)
    return Work(
        stack=np.empty((_STACK_ROWS, 7), np.int64),
        constant=np.empty((_STACK_ROWS, n_columns), np.bool_),
        rows=np.empty((2, n_rows + 1), np.uint32),
        weights=np.empty(n_rows, np.int64),
        labels=np.empty(n_rows, np.uint32),
        codes=np.empty(n_rows + LANES, np.int32),
        cuts=np.empty(n_rows + LANES, np.int32),
        carried=np.empty(n_classes, np.int32),
        classes=np.empty(n_classes, np.int64),
        ends=np.empty(n_classes, np.int64),
        totals=np.empty(n_classes),
        left=np.empty(n_classes),
        right=np.empty(n_classes),
        order=np.arange(n_columns),
        cells=np.zeros(n_cells, np.int64),
        bins=np.zeros(COPIES * min((n_codes + LANES) * n_classes, _MOST_CELLS), np.int32),
        bin_rows=np.zeros(len(marks), np.int32),
        marks=marks,
        mark_words=marks.view(np.uint64),
        keys=np.empty(2 * n_rows, np.int64),
        spare=np.empty(2**RADIX_BITS + 2 * n_rows, np.int64),
        chosen=np.empty(n_levels, np.int64),
        goes_left=np.empty(n_levels, np.bool_),
        x_log_x=_x_log_x(),
    )


@cache
def _x_log_x() -> Floats:
    numbers = np.arange(2.0**16)
    return numbers * np.log2(np.maximum(numbers, 1))


def new_nodes(n_trees: int, n_nodes: int, n_classes: int) -> Nodes:
    """Room for `n_nodes`. Memory that is never written costs nothing."""
    out = Nodes(
        used=np.zeros(5, np.int64),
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
    out.set_starts[0], out.used[VOTES] = 0, n_classes
    out.vote_starts[: n_classes + 1] = np.arange(n_classes + 1)
    out.vote_classes[:n_classes], out.vote_amounts[:n_classes] = np.arange(n_classes), 1.0
    return out


def with_room(out: Nodes, work: Work) -> Nodes:
    """Lengthen the arrays that could not take one more vote or set."""
    n_entries = out.vote_starts[out.used[VOTES]] + len(work.totals)
    n_levels = out.set_starts[out.used[SETS]] + len(work.chosen)
    needs = {"vote_classes": n_entries, "vote_amounts": n_entries, "set_levels": n_levels}
    short = [name for name, need in needs.items() if need > len(getattr(out, name))]
    if not short:
        return out
    return out._replace(**{name: np.resize(getattr(out, name), 2 * needs[name]) for name in short})
