"""Growing boosted trees leaf by leaf. Unsigned indices skip the test for wrapping."""

from typing import Any

from foldwise.classifiers.boosting.gradients import finish_tree, start_round, start_tree
from foldwise.classifiers.boosting.layout import GROUPED, IN_ORDER, SINGLY, BinnedRows
from foldwise.classifiers.boosting.row_sets import part_rows
from foldwise.classifiers.boosting.search import (
    bound_children,
    may_split,
    missing_hessian,
    offer_groups,
    random_bits,
    search_node,
)
from foldwise.classifiers.boosting.state import NO_NODE, Batch, Plan, Rows, Workspace
from foldwise.classifiers.boosting.teams import (
    GROWN,
    N_PAUSES,
    READY,
    do_part,
    offer_job,
    take_part,
    take_tree,
)
from foldwise.runtime.arrays import Bools, Bytes
from foldwise.runtime.jit.atomics import atomic_add, atomic_load
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.hints import keep_compact, reference_to


@borrowing_kernel
def grow(
    binned_rows: BinnedRows,
    settings: Plan,
    training_rows: Rows,
    workspace: Workspace,
    batch: Batch,
    member: int,
    most_work: int,
) -> bool:
    """Grow a batch's trees. Member 0 of a team leads, and the others build histograms for it.

    It pauses after `most_work`, or a short wait, and returns whether it found any work. The caller
    calls again until every tree is GROWN.
    """
    keep_compact()
    nodes, level_sets, first_round, turns = batch
    layout, plan = reference_to(binned_rows), reference_to(settings)
    rows, space = reference_to(training_rows), reference_to(workspace)
    n_pauses, work = atomic_load(space.parts, N_PAUSES), 0
    if member:
        while True:
            part = take_part(layout, space, member, n_pauses)
            if part < 0:
                return work > 0
            do_part(layout, plan, space, nodes, part)
            work += 1
    progress, pool, holders, open_ = space.progress[0], space.pool, space.holders, space.open
    n_outputs = len(rows.odds)
    if not len(nodes):  # Asked only to start the first round.
        start_round(plan, rows, first_round)
    while work <= most_work:
        built, wanted = progress.wanted, NO_NODE
        if built == NO_NODE:
            progress.tree = take_tree(turns, len(nodes))
            if progress.tree < 0:
                break
        step, output = divmod(progress.tree, n_outputs)
        tree, label = nodes[progress.tree], output + (n_outputs == 1)
        if built == NO_NODE:
            progress.n_nodes, progress.n_open = 1, 0
            progress.seed = (random_bits(plan.seed, first_round + step) << 31) + label
            # Rows drawn only for speed ignore the seed, so that a plain fit always ends alike.
            seed = progress.seed if plan.subsample < 1 else ((first_round + step) << 16) + label
            spread = start_tree(plan, rows, space, tree[0], output, seed)
            progress.level_penalty = plan.level_penalty * spread
            for slot in range(len(holders)):
                holders[slot] = NO_NODE
            if may_split(plan, tree[0]):
                wanted = 0
            work += 4 * len(rows.labels)
        else:
            is_new = tree[built].gain == 0  # Otherwise it was searched before, and lost its slot.
            progress.other = other = built - 1 + 2 * (built & 1) if is_new and built else built
            work += offer_job(layout, plan, space, tree[built]) + 2 * pool.shape[1]
            while True:
                part = take_part(layout, space, member, n_pauses)
                if part < 0:
                    break
                do_part(layout, plan, space, nodes, part)
            for number in range(min(built, other), max(built, other) + is_new):
                node = tree[number]
                search_node(layout, plan, space, node, random_bits(progress.seed, number))
                open_[progress.n_open] = number
                progress.n_open += node.gain > 0
                holders[node.slot] = number if node.gain > 0 else NO_NODE

        # Split the most promising leaves until a histogram is needed: that of the smaller child.
        while wanted == NO_NODE and progress.n_open and progress.n_nodes < len(tree):
            best = progress.n_open - 1
            for position in range(0 if plan.depth_first else best):
                if tree[open_[position]].gain > tree[open_[best]].gain:
                    best = position
            node, link = tree[open_[best]], progress.n_nodes
            if holders[node.slot] != open_[best]:
                wanted = open_[best]
                break
            progress.n_open -= 1
            open_[best] = open_[progress.n_open]
            progress.n_nodes += 2
            node.link, left, right = link, tree[link], tree[link + 1]
            column, levels = layout.columns[node.column], level_sets[progress.tree, link >> 1]
            sums, marks = pool[node.slot], space.marks
            if column.kind == GROUPED:
                offer_groups(plan, column, node, sums, space.offers, marks)
            _settle_cut(plan.count_bits, column, node, sums, marks, levels)
            part_rows(layout, space, node, left, right)
            left.g, right.g = node.left_g, node.g - node.left_g
            left.h, right.h = node.left_h, node.h - node.left_h
            left.depth = right.depth = node.depth + 1
            left.slot = right.slot = node.slot
            bound_children(plan, node, left, right)
            if progress.n_nodes < len(tree) and may_split(plan, left) | may_split(plan, right):
                wanted = link + (right.n_rows < left.n_rows)
                if plan.is_sampled:
                    mask = (1 << plan.count_bits) - 1
                    wanted = link + (right.h & mask < left.h & mask)
            else:
                holders[node.slot] = NO_NODE

        progress.wanted = wanted
        if wanted == NO_NODE:
            finish_tree(plan, rows.odds[output], rows.weights, space, tree, progress.n_nodes)
            if atomic_add(turns, GROWN, 1) % n_outputs == 0:
                start_round(plan, rows, first_round + step + 1)
                atomic_add(turns, READY, n_outputs)
            continue

        # The first free slot is the likeliest to be in the cache. With none free, slots are taken
        # in turn, but never the parent's, which the sibling is about to inherit.
        node, slot = tree[wanted], 0
        while slot < len(pool) and holders[slot] != NO_NODE:
            slot += 1
        if slot == len(pool):
            slot = (progress.slot + 1) % len(pool)
            slot = (slot + (slot == node.slot)) % len(pool)
        progress.slot, node.slot, holders[slot] = slot, slot, wanted
    atomic_add(space.parts, N_PAUSES, 1)
    return work > 0


@inner_kernel
def _settle_cut(bits: int, column: Any, node: Any, sums: Any, marks: Bytes, levels: Bools) -> None:
    """Place the cut and the missing values, and mark the `levels` that go left.

    A category's bins get the same `marks`. A GROUPED column's marks arrive as its groups.
    """
    keep_compact()
    mask, last, cut = (1 << bits) - 1, column.stop - 1, max(node.cut, ~node.cut)
    if column.kind == IN_ORDER:  # Cut in the middle of any empty bins between the two sides.
        above, stop = cut + 1, column.stop - column.has_missing
        while above < stop and sums[above].h == sums[cut].h:
            above += 1
        cut = (cut + above - 1) // 2 if above < stop else stop - 1
    for cell in range(column.first if column.n_levels else last, column.stop):
        if column.kind == GROUPED:
            marks[cell] = (marks[cell] <= cut) & (marks[cell] & 1 == cut & 1)
        else:
            marks[cell] = cell == cut if column.kind == SINGLY else cell <= cut
    node.missing_left = 2 * (node.left_h & mask) > node.h & mask  # With the most, unless learnt.
    if column.has_missing:
        if missing_hessian(column, sums) & mask:
            node.missing_left = (marks[last] == 1) | (node.cut < 0)
        marks[last] = node.missing_left
    node.cut = cut
    for level in range(column.n_levels):
        levels[level] = marks[column.first + level]
