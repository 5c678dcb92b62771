"""A table with text as one sparse matrix, for linear methods and naive Bayes."""

from typing import Any

import numpy as np
from scipy import sparse

from foldwise.data.encoding import Encoding
from foldwise.data.table import Schema, Table
from foldwise.features.vocabulary import Vocabulary
from foldwise.runtime.arrays import Ints
from foldwise.runtime.stored import require, stored

_FARTHEST = 5.0  # In standard deviations.


@stored("SparseTerms")
class SparseTerms:
    """The other columns as `encoding` gives them, times `scale`, and then each text's terms.

    Naive Bayes counts, so nothing may be negative: a standardised number's feature holds how far
    it lies above the mean, and a further one, after all the encoding's, how far below.
    """

    encoding: Encoding
    scale: float
    vocabularies: tuple[Vocabulary, ...]

    @property
    def other_sources(self) -> Ints:
        """For each feature before the terms, which of the other columns it comes from."""
        return np.concatenate([self.encoding.sources, self.encoding.numeric])

    def matrix(self, others: Table, given: Table) -> Any:
        """`given` holds the texts, and `others` the columns that go through the encoding."""
        parts = [vocabulary.matrix(given) for vocabulary in self.vocabularies]
        if len(others.schema):
            encoded = self.encoding.csr(others)
            encoded.data = self.scale * encoded.data.clip(-_FARTHEST, _FARTHEST)
            below = -encoded[:, : len(self.encoding.numeric)]
            parts = [encoded.maximum(0), below.maximum(0), *parts]
        return sparse.hstack(parts, format="csr", dtype=np.float64)

    def check(self, others: Schema, given: Schema) -> None:
        self.encoding.check(others)
        for vocabulary in self.vocabularies:
            vocabulary.check(given)
        require(self.vocabularies and 0 < self.scale <= 1, "its sparse columns are out of range")
