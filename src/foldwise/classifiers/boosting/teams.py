"""How threads share the trees of a round, and the histograms of one tree.

A node takes microseconds, far less than waking a thread does, so threads spin on counters inside
the kernel. Work goes to whoever takes it first, and nobody waits for a thread that has taken none.
Sums are whole numbers, so who does what changes no result.

It is here for speed alone: on two cores, some tables take up to 1.8 times as long without it.
"""

from typing import Any

import numpy as np
from numba import int64, uint64

from foldwise.classifiers.boosting.histograms import add_rows, clear, complete, screen
from foldwise.classifiers.boosting.row_sets import CHUNK, list_rows
from foldwise.classifiers.boosting.state import MOST_LISTED
from foldwise.runtime.arrays import Ints
from foldwise.runtime.jit.atomics import atomic_load, atomic_store, compare_and_swap, pause
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.pairs import RUN, load_run, store_run

_APART = 16  # Each part's counter has a cache line of its own.
# The counters of `turns`: trees that have been taken, whose round has started, and that are grown.
TAKEN, READY, GROWN = 0, 1, 2
# Those of a team's `parts`: how often its leader has paused, and then the state of each part.
N_PAUSES = 0
_DONE, _OFFERED, _BEGUN = range(3)
_PARTS_A_MEMBER = 4
_SPINS = 2**15  # About a millisecond.
_SHARD_WORK_A_BIN = 12  # A shard must be zeroed, sent to another core and added.


def new_turns(n_outputs: int) -> Ints:
    turns = np.zeros(_APART, np.int64)
    turns[READY] = n_outputs
    return turns


def new_parts(team_size: int) -> Ints:
    return np.zeros(_APART * (1 + _PARTS_A_MEMBER * team_size), np.int64)


@inner_kernel
def take_tree(turns: Ints, n_trees: int) -> int:
    """The next tree to grow, or -1 if there is none or its round is slow to start."""
    keep_compact()
    for _ in range(_SPINS):
        tree = atomic_load(turns, TAKEN)
        if tree == n_trees:
            break
        if tree < atomic_load(turns, READY) and compare_and_swap(turns, TAKEN, tree, tree + 1):
            return tree
        pause()
    return -1


@inner_kernel
def offer_job(layout: Any, plan: Any, space: Any, node: Any) -> int:
    """Offer the team the histograms of the wanted node and its sibling, in parts.

    Each part is a span of the panels. If those are few, or the rows very many, parts that add up
    shards of the rows come first. Return about how much work the rows are.
    """
    progress, n_members = space.progress[0], 1 + len(space.shards)
    n_spans = min(len(layout.panels), _PARTS_A_MEMBER * n_members if n_members > 1 else 1)
    n_rows = node.n_rows
    if plan.is_sampled:
        n_rows = min(n_rows, node.h & ((1 << plan.count_bits) - 1))
    n_entries = len(layout.dense) + len(layout.packed) + len(layout.sparse)
    work = n_rows * (n_entries / len(space.pairs))
    n_shards = max(1, min(n_members, int64(work / (_SHARD_WORK_A_BIN * space.pool.shape[1]))))
    n_shards = n_members if n_rows > MOST_LISTED else n_shards
    progress.is_adding = (n_shards > 1) & (n_spans < 2 * n_members) | (n_rows > MOST_LISTED)
    progress.n_spans, progress.n_shards = n_spans, n_shards * progress.is_adding
    if not progress.is_adding:
        progress.n_listed = list_rows(space, 0, node.start, node.stop, n_rows, plan.is_sampled)[1]
    _offer(space.parts, n_shards if progress.is_adding else n_spans)
    return int64(work) + 4 * n_rows


@inner_kernel
def _offer(parts: Ints, n_parts: int) -> None:
    for part in range(n_parts):
        atomic_store(parts, _APART * (1 + part), _OFFERED)


@inner_kernel
def take_part(layout: Any, space: Any, member: int, n_pauses: int) -> int:
    """Wait for a part, and return its number.

    The leader gets -1 once the job is done. Other members get it after a short wait, or once the
    leader has paused more than `n_pauses` times.
    """
    keep_compact()
    parts, progress, n_members, idle = space.parts, space.progress[0], 1 + len(space.shards), 0
    n_parts = max(min(len(layout.panels), _PARTS_A_MEMBER * n_members), n_members)
    own = int64(member * n_parts / n_members)  # The bins from here on are in its own cache.
    while not member or (idle < _SPINS) & (atomic_load(parts, N_PAUSES) == n_pauses):
        is_done = not member
        for turn in range(own, own + n_parts):
            part = turn - n_parts * (turn >= n_parts)
            at = _APART * (1 + part)
            state = atomic_load(parts, at)
            if state == _OFFERED and compare_and_swap(parts, at, _OFFERED, _BEGUN):
                return part
            is_done &= state == _DONE
        if not is_done:
            idle += 1
            pause()
        elif progress.is_adding:
            progress.is_adding = False
            _offer(parts, progress.n_spans)
        else:
            break
    return -1


@inner_kernel
def do_part(layout: Any, plan: Any, space: Any, nodes: Any, part: int) -> None:
    """Add up a shard of the rows, or finish a span of the panels, each while it is in the cache."""
    keep_compact()
    progress, panels, shards, n_live = space.progress[0], layout.panels, space.shards, space.n_live
    node, other = nodes[progress.tree, progress.wanted], nodes[progress.tree, progress.other]
    sums, parent = space.pool[node.slot], space.pool[other.slot]
    has_parent = node.slot != other.slot
    first, last = _span(len(panels), part, progress.n_spans)
    if progress.is_adding:
        _add_shard(layout, plan, space, node, part, shards[part - 1] if part else sums)
        last = first
    for number in range(first, last):
        panel = panels[number]
        n_chosen = (
            n_live[other.slot, number] if has_parent else panel.stop_column - panel.first_column
        )
        if n_chosen and not progress.n_shards:
            clear(panel, sums)
            add_rows(layout, space.pairs, panel, space.listed[0], progress.n_listed, sums)
        for shard in range(progress.n_shards - 1):
            for cell in range(panel.first, panel.stop, RUN):
                more = load_run(shards, shard * len(sums) + cell)
                store_run(sums, cell, load_run(sums, cell) + more)
        chosen = space.live[other.slot, panel.first_column : panel.first_column + n_chosen]
        for place in range(0 if has_parent else n_chosen):
            chosen[place].column = layout.in_panels[uint64(panel.first_column + place)]
        complete(layout.columns, chosen, node, sums, parent, has_parent)
        for side in range(1 + has_parent):  # The sibling's list replaces the parent's, so is last.
            child, own = (other, parent) if side else (node, sums)
            n_live[child.slot, number] = screen(
                layout.columns,
                chosen,
                plan,
                child,
                own,
                space.live[child.slot, panel.first_column :],
            )
    atomic_store(space.parts, _APART * (1 + part), _DONE)


@inner_kernel
def _add_shard(layout: Any, plan: Any, space: Any, node: Any, part: int, sums: Any) -> None:
    """Add a chunk of rows to every panel in turn, so that its gradients are fetched once."""
    keep_compact()
    start, stop = _span(node.stop - node.start, part, space.progress[0].n_shards)
    start, stop = node.start + start, node.start + stop
    for panel in layout.panels:
        clear(panel, sums)
    while start < stop:
        start, n_listed = list_rows(space, part, start, stop, CHUNK, plan.is_sampled)
        for panel in layout.panels:
            add_rows(layout, space.pairs, panel, space.listed[part], n_listed, sums)


@inner_kernel
def _span(length: int, part: int, n_parts: int) -> tuple[int, int]:
    return length * part // n_parts, length * (part + 1) // n_parts
