"""Columns of two values, such as one-hot ones, whose search reads no rows.

Each waiting node has its *bit sums*: for every class and such column, the weight of its rows that
hold the higher value. Only the smaller child of a split adds up its own. What is then left of the
parent's is the larger child's.

Without this, a forest takes 1.7 to 4 times as long on the one-hot adult, splice and amazon tables.
"""

from foldwise.classifiers.trees.coding import CodedRows
from foldwise.classifiers.trees.workspace import Node, Work
from foldwise.runtime.jit.compiling import inner_kernel
from foldwise.runtime.jit.hints import keep_compact
from foldwise.runtime.jit.instructions import items_from, word_at
from foldwise.runtime.jit.simd import LANES, load, places, spread, store, where


@inner_kernel
def sum_bits(data: CodedRows, work: Work, node: Node) -> None:
    """Fill the node's bit sums, and take them from those of the node below it on the stack."""
    keep_compact()
    rows = items_from(work.rows, 2 * node.first)
    sums, n_bits, start = work.bit_sums, data.n_bits, 0
    lanes, zeros = spread(1 << LANES) >> (spread(LANES) - places()), spread(0)  # Bit j in lane j.
    for label in range(node.k):
        own, stop = node.bit_sums + work.classes[label] * n_bits, work.ends[label]
        parent = own - len(work.classes) * n_bits
        for first in range(0, n_bits, 2 * LANES):
            bits, low, high = items_from(data.bits, first >> 3), zeros, zeros
            for i in range(start, stop):
                word = spread(word_at(bits, rows[2 * i] * (n_bits >> 3)))
                weight = spread(rows[2 * i + 1])
                low = where(word & lanes == zeros, low, low + weight)
                high = where(word >> spread(LANES) & lanes == zeros, high, high + weight)
            for place, part in ((first, low), (first + LANES, high)):
                store(sums, own + place, part)
                if parent >= 0:
                    store(sums, parent + place, load(sums, parent + place) - part)
        start = stop


@inner_kernel
def score_bit(data: CodedRows, work: Work, node: Node, column: int) -> tuple[float, float]:
    """The score of the column's one split, which is NaN if it is constant, and the left weight."""
    keep_compact()
    sums = items_from(work.bit_sums, node.bit_sums + items_from(data.bit_of, 0)[column])
    classes, totals = items_from(work.classes, 0), items_from(work.totals, 0)
    left = left_squares = right_squares = 0.0
    for label in range(node.k):
        on_right = float(sums[classes[label] * data.n_bits])
        on_left = totals[label] - on_right
        left += on_left
        left_squares += on_left * on_left
        right_squares += on_right * on_right
    right = node.weight - left
    return (left_squares * right + right_squares * left) / (left * right), left
