"""The compiled sort behind the split search. A key holds what to sort by in its upper half."""

from foldwise.classifiers.trees.workspace import RADIX_BITS, Work
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.instructions import items_from, leading_zeros

_FEW_KEYS = 64


@inner_kernel
def sort_keys(work: Work, n_keys: int) -> None:
    """Sort the first of `work.keys`, which are distinct, by their upper halves."""
    keys, spare = items_from(work.keys, 0), items_from(work.spare, 0)
    if n_keys <= _FEW_KEYS:  # Counting the smaller keys has no branch to mispredict.
        for i in range(n_keys):
            place = 0
            for j in range(n_keys):
                place += keys[j] < keys[i]
            spare[place] = keys[i]
        for i in range(n_keys):
            keys[i] = spare[i]
        return
    bits = 1
    for i in range(n_keys):
        bits |= keys[i] >> 32
    n_bits, widest = 64 - leading_zeros(bits), RADIX_BITS if n_keys > 512 else 8
    n_passes = (n_bits + widest - 1) // widest
    width = (n_bits + n_passes - 1) // n_passes
    source, target, mask = keys, items_from(work.spare, 1 << RADIX_BITS), (1 << width) - 1
    for shift in range(32, 32 + n_bits, width):
        for digit in range(mask + 1):
            spare[digit] = 0
        for i in range(n_keys):
            spare[source[i] >> shift & mask] += 1
        place = 0
        for digit in range(mask + 1):
            spare[digit], place = place, place + spare[digit]
        for i in range(n_keys):
            counter = source[i] >> shift & mask
            place = spare[counter]
            target[place], spare[counter] = source[i], place + 1
        source, target = target, source
    for i in range(n_keys * (n_passes & 1)):
        keys[i] = source[i]
