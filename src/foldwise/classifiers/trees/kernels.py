"""The compiled loop that grows classification trees, depth first."""

from numba import int64

from foldwise.classifiers.trees.bits import sum_bits
from foldwise.classifiers.trees.branching import branch
from foldwise.classifiers.trees.coding import NO_BIT, CodedRows
from foldwise.classifiers.trees.drawing import split_mix
from foldwise.classifiers.trees.general import list_weights, purity
from foldwise.classifiers.trees.search import search_node
from foldwise.classifiers.trees.sparse_columns import claim_entries, list_entries, spread_entries
from foldwise.classifiers.trees.walk import LEAF
from foldwise.classifiers.trees.workspace import (
    DEPTH,
    EFFORT_PER_CALL,
    FORCED,
    GINI,
    HALF,
    IS_SMALLER,
    N_FIELDS,
    N_RUNS,
    NO_OWNER,
    NO_SPLIT,
    NODES,
    NUMBER,
    RUNS,
    SEED,
    SETS,
    SIZE,
    START,
    TREES,
    VOTES,
    WAITING,
    Batch,
    Limits,
    Node,
    Nodes,
    Search,
    Work,
)
from foldwise.runtime.arrays import Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact, reference_to
from foldwise.runtime.jit.instructions import items_from
from foldwise.runtime.jit.simd import LANES, spread, store

_MOST_BITS_PER_DRAW = 256  # Beyond this, summing all bits costs more than reading the drawn ones.


@inner_kernel
def _start_tree(data: CodedRows, work: Work, out: Nodes, tree_weights: Ints, seed: int) -> None:
    """Begin the next tree, with a root that holds the rows of positive weight."""
    keep_compact()
    pairs = items_from(work.pairs, 0)
    by_class, of_row = items_from(data.by_class, 0), items_from(tree_weights, 0)
    used, entry, start, n_rows = items_from(out.used, 0), items_from(work.stack, 0), 0, 0
    for label in range(len(data.class_sizes)):
        stop, earlier, total = start + data.class_sizes[label], n_rows, 0
        for i in range(start, stop):
            row = by_class[i]
            weight = of_row[row]
            pairs[n_rows] = weight << 32 | row
            total += weight
            n_rows += weight > 0
        run, start = items_from(work.runs, 3 * label), stop
        run[0], run[1], run[2] = label, n_rows - earlier, total
    for place in range(len(work.constant)):
        work.constant[place] = 0
    entry[START] = entry[HALF] = entry[RUNS] = entry[DEPTH] = 0
    entry[NUMBER], entry[SIZE], entry[N_RUNS] = used[NODES], n_rows, len(data.class_sizes)
    entry[FORCED], entry[SEED], entry[IS_SMALLER] = LEAF, split_mix(seed, int64(1)), 1
    out.starts[used[TREES]] = used[NODES]
    used[TREES] += 1
    used[NODES] += 1
    used[WAITING] = 1


@inner_kernel
def _tally(work: Work, first_run: int, n_runs: int) -> tuple[int, float]:
    """Number the classes that a node's rows hold. Return their count and weight."""
    keep_compact()
    classes, ends = items_from(work.classes, 0), items_from(work.ends, 0)
    totals, whole_totals = items_from(work.totals, 0), items_from(work.whole_totals, 0)
    k = whole = end = 0
    for position in range(n_runs):
        run = items_from(work.runs, first_run + 3 * position)
        store(work.labels, end, spread(k))
        for first in range(end + LANES, end + run[1], LANES):
            store(work.labels, first, spread(k))
        end += run[1]
        whole += run[2]
        classes[k], ends[k], totals[k], whole_totals[k] = run[0], end, run[2], run[2]
        k += run[1] > 0
    return k, float(whole)


@inner_kernel
def _record_vote(work: Work, out: Nodes, node: Node) -> int:
    """Store the node's class shares as the next vote, and return its number."""
    keep_compact()
    vote = out.used[VOTES]
    first = out.vote_starts[vote]
    for label in range(node.k):
        out.vote_classes[first + label] = work.classes[label]
        out.vote_amounts[first + label] = work.totals[label] / node.weight
    out.vote_starts[vote + 1] = first + node.k
    out.used[VOTES] += 1
    return vote


@borrowing_kernel
def grow_trees(
    columns: CodedRows, rules: Limits, scratch: Work, nodes: Nodes, batch: Batch, search: Search
) -> Search:
    """Grow a batch of trees. Pass the result back until all are grown.

    It pauses after a share of work, and when `nodes` may lack room for a node's set or vote. A
    node's seed comes from its path, so a shallower tree is a truncation of a deeper one.
    """
    keep_compact()
    tree_weights, seeds, vote_of_row = batch
    data, work, out = reference_to(columns), reference_to(scratch), reference_to(nodes)
    limits, used, effort = reference_to(rules), items_from(out.used, 0), 0
    n_rows, width, is_sparse = len(data.by_class), data.width, len(data.entry_codes) > 0
    is_plain = (limits.criterion == GINI) & (limits.min_leaf == 1) & (limits.min_weight == 0)
    has_bits = 0 < data.n_bits <= _MOST_BITS_PER_DRAW * limits.max_features
    while (used[WAITING] > 0) | (used[TREES] < len(seeds)):
        if (
            (effort > EFFORT_PER_CALL)
            | (out.vote_starts[used[VOTES]] + len(work.totals) > len(out.vote_classes))
            | (out.set_starts[used[SETS]] + len(work.chosen) > len(out.set_levels))
        ):
            return search
        if not used[WAITING]:
            _start_tree(data, work, out, tree_weights[used[TREES]], seeds[used[TREES]])
        used[WAITING] -= 1
        entry = items_from(work.stack, N_FIELDS * used[WAITING])
        number, size, depth, forced = entry[NUMBER], entry[SIZE], entry[DEPTH], entry[FORCED]
        k, weight = _tally(work, entry[RUNS], entry[N_RUNS])
        root, first = out.starts[used[TREES] - 1], entry[HALF] + entry[START]
        whole = weight if number == root else out.weight[root]
        of_row = tree_weights[used[TREES] - 1]
        is_usual = is_plain & (not limits.random_cuts) & (whole < 2**31)
        if not is_usual:
            weight = list_weights(work, of_row, first, k)
        out.weight[number], out.n_rows[number], out.depth[number] = weight, size, depth
        node = reference_to(
            Node(
                used[WAITING],
                entry[START],
                first,
                size,
                k,
                weight,
                limits.min_weight * whole,
                entry[SEED],
                forced,
                is_usual,
                used[WAITING] * len(work.classes) * data.n_bits if is_usual & has_bits else NO_BIT,
                of_row,
                work.column_bytes if is_sparse else data.codes,
                (1 << 8 * width) - 1,
                width,
                0 if is_sparse else n_rows * width,
            )
        )
        if (entry[IS_SMALLER] > 0) & (search.n_drawn == 0):
            if node.bit_sums != NO_BIT:
                sum_bits(data, work, node)
            elif is_sparse:
                claim_entries(data, work, node, node.place)

        split = NO_SPLIT
        if (forced != LEAF) | ((k > 1) & (depth < limits.max_depth) & (size >= limits.min_split)):
            effort += (size + limits.max_features if is_sparse else size * limits.max_features) * (
                k + 2
            )
            search = search_node(data, limits, work, node, search)
            if search.n_drawn:
                used[WAITING] += 1
                return search
            split = search.best
        is_leaf = split.column == LEAF
        if (limits.min_gain > 0) & (forced == LEAF):
            gain = split.score - purity(work, items_from(work.totals, 0), k, limits.criterion)
            is_leaf |= gain + 1e-12 * weight < limits.min_gain * whole

        vote = work.classes[0]  # The first votes are each wholly for one class.
        if (k > 1) & (is_leaf | limits.inner_votes):
            vote = _record_vote(work, out, node)
        out.column[number], out.link[number], out.vote[number] = LEAF, vote, vote
        out.threshold[number], out.missing_left[number] = 0.0, False
        if is_sparse & is_leaf:
            claim_entries(data, work, node, int64(NO_OWNER))
        elif is_sparse:
            spread_entries(
                data, work, node, split.column, list_entries(data, work, node, split.column)
            )
        if not is_leaf:
            branch(data, limits, work, out, node, split)
        elif len(vote_of_row):
            rows, votes = items_from(work.rows, 2 * first), items_from(vote_of_row, 0)
            for i in range(size):
                votes[rows[2 * i]] = vote
    out.starts[len(seeds)] = used[NODES]
    return search
