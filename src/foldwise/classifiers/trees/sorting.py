"""The compiled sort behind the split search. A key holds what to sort by in its upper half."""

from numba import uint64

from foldwise.classifiers.trees.workspace import RADIX_BITS
from foldwise.runtime.arrays import Ints
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.instructions import leading_zeros

_FEW_KEYS = 64


@inner_kernel
def sort_keys(keys: Ints, spare: Ints) -> None:
    """Sort distinct `keys` by their upper halves. `spare` has room for them and the counters."""
    if len(keys) <= _FEW_KEYS:  # Counting the smaller keys has no branch to mispredict.
        for i in range(len(keys)):
            place = 0
            for j in range(len(keys)):
                place += keys[j] < keys[i]
            spare[uint64(place)] = keys[i]
        for i in range(len(keys)):
            keys[i] = spare[i]
        return
    bits = 1
    for i in range(len(keys)):
        bits |= keys[i] >> 32
    n_bits, widest = 64 - leading_zeros(bits), RADIX_BITS if len(keys) > 512 else 8
    n_passes = (n_bits + widest - 1) // widest
    width = (n_bits + n_passes - 1) // n_passes
    source, target, mask = keys, spare[1 << RADIX_BITS :], (1 << width) - 1
    for shift in range(32, 32 + n_bits, width):
        for digit in range(mask + 1):
            spare[digit] = 0
        for i in range(len(keys)):
            spare[uint64(source[i] >> shift & mask)] += 1
        place = 0
        for digit in range(mask + 1):
            spare[digit], place = place, place + spare[digit]
        for i in range(len(keys)):
            counter = uint64(source[i] >> shift & mask)
            place = spare[counter]
            target[uint64(place)], spare[counter] = source[i], place + 1
        source, target = target, source
    for i in range(len(keys) * (n_passes & 1)):
        keys[i] = source[i]
