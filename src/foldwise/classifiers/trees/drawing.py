"""The random numbers of a tree, which depend on a seed and a step alone."""

from numba import int64, uint64

from foldwise.runtime.arrays import Ints
from foldwise.runtime.jit.compiling import borrowing_kernel, inner_kernel
from foldwise.runtime.jit.instructions import items_from


@inner_kernel
def split_mix(seed: int, step: int) -> int:
    """Output number `step` of the SplitMix64 generator."""
    bits = uint64(seed) + uint64(step) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(bits ^ (bits >> uint64(31)))


@inner_kernel
def drawn_below(stop: int, seed: int, step: int) -> int:
    return (split_mix(seed, step) & 0xFFFFFFFF) * stop >> 32


@borrowing_kernel
def draw_rows(seeds: Ints, n_draws: int, counts: Ints) -> None:
    """Add `n_draws` draws with replacement to each tree's row of `counts`."""
    n_rows = counts.shape[1]
    for tree in range(len(seeds)):
        stream, own = split_mix(seeds[tree], int64(-1)), items_from(counts[tree], 0)
        for step in range(n_draws):
            own[drawn_below(n_rows, stream, step)] += 1
