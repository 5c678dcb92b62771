"""A text column as TF-IDF: the terms that its training rows hold, and their weights."""

from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.data.table import Schema, Table
from foldwise.features.tokens import TermCounts, gram_counts, grams_of, text_rows, word_counts
from foldwise.runtime.arrays import Floats, Floats32, Ints, Ints32
from foldwise.runtime.jit.compiling import borrowing_kernel
from foldwise.runtime.stored import require, stored

MOST_TERMS = 30_000
"""Of words and pairs of words, and as many again of character n-grams."""
_FEWEST_ROWS = 2
_ENOUGH_WORDS = 50  # With more known terms in an average text, n-grams would only add noise.


@stored("Vocabulary")
class Vocabulary:
    """The terms of one text column: its `words` (and pairs of words), then its character `grams`.

    A term that occurs n times in a text has the value (1 + log n) * `idf`. A text's values are
    then scaled to a sum of squares of 1, half of which goes to the n-grams if there are any.
    """

    column: int
    words: tuple[str, ...]
    grams: tuple[str, ...]
    idf: Floats

    @classmethod
    def learn(cls, table: Table, column: int) -> "Vocabulary":
        """Keep the terms that most rows hold. One row's own terms teach nothing."""
        rows, texts = text_rows(table, column), table.schema.columns[column]
        words, holders = _commonest(word_counts(texts), rows)
        grams: tuple[str, ...] = ()
        if holders.sum() < _ENOUGH_WORDS * np.count_nonzero(rows < len(texts.levels)):
            grams, more = _commonest(gram_counts(texts), rows)
            holders = np.concatenate([holders, more])
        return cls(column, words, grams, 1 + np.log((1 + len(table)) / (1 + holders)))

    def __len__(self) -> int:
        return len(self.idf)

    def matrix(self, table: Table) -> Any:
        """The float32 CSR matrix of rows by terms. The column may have any levels."""
        rows, texts = text_rows(table, self.column), table.schema.columns[self.column]
        kinds = [word_counts(texts), gram_counts(texts)] if self.grams else [word_counts(texts)]
        room = sum(int(np.diff(counts.matrix.indptr)[rows].sum()) for counts in kinds)
        starts = np.zeros(len(rows) + 1, dtype=np.int64)
        indices, values = np.empty(room, np.int32), np.empty(room, np.float32)
        blocks = [
            (
                *_pattern(counts),
                counts.matrix.data,
                np.fromiter(map(known.get, counts.terms, repeat(-1)), np.int32, len(counts.terms)),
            )
            for counts, known in zip(kinds, self._places, strict=False)
        ]
        both = blocks[0], blocks[-1]  # One signature serves either number of blocks.
        _fill_tf_idf(both, len(blocks), rows, self.idf, starts, indices, values)
        size = int(starts[-1])
        pointers = starts.astype(np.int32) if size < 2**31 else starts
        return sparse.csr_array((values[:size], indices[:size], pointers), (len(rows), len(self)))

    def telling_words(self, weights: Floats, most: int) -> list[str]:
        """The words that favour a class most, given each term's weight for it.

        A word is credited with its n-grams' weights too, and counts for more the commoner it is.
        """
        grams, totals = self._places[1], weights[: len(self.words)] * self.idf[: len(self.words)]
        scaled = (weights * self.idf).tolist()
        for place, word in enumerate(self.words):
            if " " not in word:
                totals[place] += 0.5 * sum(scaled[grams[g]] for g in grams_of(word) if g in grams)
        totals *= np.exp(-0.25 * self.idf[: len(self.words)])
        best = np.argsort(-totals, kind="stable")[:most]
        return [self.words[place] for place in best if totals[place] > 0]

    def check(self, schema: Schema) -> None:
        require(
            0 <= self.column < len(schema)
            and (schema.categorical & schema.is_text)[self.column]
            and self.idf.shape == (len(self.words) + len(self.grams),)
            and ((self.idf > 0) & (self.idf < 100)).all(),
            "a vocabulary does not match its column",
        )

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        return (
            {word: place for place, word in enumerate(self.words)},
            {gram: place for place, gram in enumerate(self.grams, len(self.words))},
        )


def _commonest(counts: TermCounts, rows: Ints) -> tuple[tuple[str, ...], Ints]:
    """The terms that most of `rows` hold, and how many hold each."""
    held = np.zeros(len(counts.terms), dtype=np.int64)
    _count_holders(*_pattern(counts), rows, held)
    kept = np.flatnonzero(held >= _FEWEST_ROWS)
    kept = np.sort(kept[np.argsort(-held[kept], kind="stable")[:MOST_TERMS]])
    return tuple(map(counts.terms.__getitem__, kept.tolist())), held[kept]


def _pattern(counts: TermCounts) -> tuple[Ints, Ints32]:
    return counts.matrix.indptr.astype(np.int64), counts.matrix.indices.astype(np.int32, copy=False)


@borrowing_kernel
def _count_holders(starts: Ints, terms: Ints32, rows: Ints, held: Ints) -> None:
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            held[terms[entry]] += 1


@borrowing_kernel
def _fill_tf_idf(
    blocks: Any,
    n_blocks: int,
    rows: Ints,
    idf: Floats,
    starts: Ints,
    indices: Ints32,
    values: Floats32,
) -> None:
    """Write a CSR matrix. A block is the CSR arrays of counts, and each term's place or -1."""
    size = 0
    for row in range(len(rows)):
        for block in range(n_blocks):
            pointers, terms, counts, places = blocks[block]
            first, squares = size, 0.0
            for entry in range(pointers[rows[row]], pointers[rows[row] + 1]):
                place = places[terms[entry]]
                if place >= 0:
                    value = idf[place] * (1.0 + np.log(counts[entry]) if counts[entry] > 1 else 1.0)
                    indices[size], values[size] = place, value
                    squares += value * value
                    size += 1
            factor = 1 / np.sqrt(n_blocks * squares)
            for entry in range(first, size):
                values[entry] *= factor
        starts[row + 1] = size
