"""How threads share the trees of a round, and the histograms of one tree.

A node takes microseconds, far less than waking a thread does, so threads spin on counters inside
the kernel. Work goes to whoever takes it first, and nobody waits for a thread that has taken none.
Sums are whole numbers, so who does what changes no result.
"""

from typing import Any

import numpy as np
from numba import uint64

from foldwise.classifiers.boosting.histograms import add_rows, complete, screen
from foldwise.classifiers.boosting.search import may_split
from foldwise.runtime.arrays import Ints
from foldwise.runtime.jit.atomics import atomic_load, atomic_store, compare_and_swap, pause
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.pairs import RUN, load_run, store_run

_APART = 16  # Counters that different threads write keep to cache lines of their own.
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
def build_histograms(layout: Any, plan: Any, space: Any, nodes: Any, member: int) -> bool:
    """Build the histograms of the wanted node and its sibling, and list their live columns.

    The leader offers this job in parts, each a span of the panels. If they are few and the rows
    many, a job that adds up shards of the rows comes first. Other members take parts until the
    leader pauses or leaves them idle, and return whether they took any.
    """
    keep_compact()
    parts, progress, n_members = space.parts, space.progress[0], 1 + len(space.shards)
    n_panels = len(layout.panels)
    n_spans = min(n_panels, _PARTS_A_MEMBER * n_members if n_members > 1 else 1)
    n_parts, n_pauses = max(n_spans, n_members), atomic_load(parts, N_PAUSES)
    if not member:
        work = progress.n_listed * (len(layout.dense) + len(layout.sparse)) // len(space.pairs)
        n_shards = min(n_members, work // (_SHARD_WORK_A_BIN * space.pool.shape[1]))
        progress.n_shards = n_shards if (n_shards > 1) & (n_spans < 2 * n_members) else 0
        progress.is_adding = progress.n_shards > 0
    is_offering, has_worked, idle = not member, False, 0
    while True:
        if is_offering:
            for part in range(progress.n_shards if progress.is_adding else n_spans):
                atomic_store(parts, _APART * (1 + part), _OFFERED)
        is_offering, is_done = False, True
        for turn in range(n_parts):  # Each begins with its own, whose bins are in its cache.
            part = (member * n_parts // n_members + turn) % n_parts
            at = _APART * (1 + part)
            state = atomic_load(parts, at)
            if state == _OFFERED and compare_and_swap(parts, at, _OFFERED, _BEGUN):
                tree = nodes[progress.tree // nodes.shape[1], progress.tree % nodes.shape[1]]
                _do_part(
                    layout, plan, space, tree[progress.wanted], tree[progress.other], part, n_spans
                )
                atomic_store(parts, at, _DONE)
                state, has_worked, idle = _DONE, True, 0
            is_done &= state == _DONE
        if member:
            idle += 1
            if idle > _SPINS or atomic_load(parts, N_PAUSES) != n_pauses:
                return has_worked
        elif is_done:
            if not progress.is_adding:
                return True
            is_offering, progress.is_adding = True, False
            continue
        pause()


@inner_kernel
def _do_part(
    layout: Any, plan: Any, space: Any, node: Any, other: Any, part: int, n_spans: int
) -> None:
    """Add up a shard of the rows, or finish a span of the panels, each while it is in the cache."""
    keep_compact()
    progress, panels, shards, n_live = space.progress[0], layout.panels, space.shards, space.n_live
    sums, has_parent = space.pool[node.slot], node.slot != other.slot
    start, stop, first, last = 0, progress.n_listed, 0, len(panels)
    if progress.is_adding:
        start, stop = stop * part // progress.n_shards, stop * (part + 1) // progress.n_shards
        sums = shards[part - 1] if part else sums
    else:
        first, last = last * part // n_spans, last * (part + 1) // n_spans
    for number in range(first, last):
        panel = panels[number]
        n_chosen = (
            n_live[other.slot, number] if has_parent else panel.stop_column - panel.first_column
        )
        if n_chosen and (progress.is_adding or not progress.n_shards):
            add_rows(layout, space, panel, start, stop, sums)
        if progress.is_adding:
            continue
        for shard in range(progress.n_shards - 1):
            for cell in range(panel.first, panel.stop, RUN):
                store_run(sums, cell, load_run(sums, cell) + load_run(shards[shard], cell))
        chosen = space.live[other.slot, panel.first_column : panel.first_column + n_chosen]
        for place in range(0 if has_parent else n_chosen):
            chosen[place].column = layout.in_panels[uint64(panel.first_column + place)]
        complete(layout.columns, chosen, node, sums, space.pool[other.slot], has_parent)
        for side in range(1 + has_parent):  # The sibling's list replaces the parent's, so is last.
            child, n_kept = other if side else node, 0
            if may_split(plan, child):
                own, live = space.pool[child.slot], space.live[child.slot, panel.first_column :]
                n_kept = screen(layout.columns, chosen, plan, child, own, live)
            n_live[child.slot, number] = n_kept
