"""Whether new texts use the words that a model learnt."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.data.table import Table
from foldwise.features.text_score import TextScore
from foldwise.features.tokens import text_rows, word_counts
from foldwise.features.vocabulary import Vocabulary
from foldwise.monitoring.changes import Shares
from foldwise.monitoring.summary import ColumnSummary
from foldwise.runtime.arrays import Bools, Ints
from foldwise.runtime.messages import listed

if TYPE_CHECKING:
    from foldwise.model.predictor import Member


class WordCounts:
    """For one text column: the rows that hold each learnt word, and those of mostly other words."""

    def __init__(self, vocabulary: Vocabulary, n_trained: int) -> None:
        self._column = vocabulary.column
        self._words = _single_words(vocabulary.words)
        self._place_of = {word: place for place, word in enumerate(self._words)}
        idf = vocabulary.idf[: len(self._words)]
        self._trained = np.round((1 + n_trained) / np.exp(idf - 1) - 1)
        self._holders = np.zeros(len(self._words))
        self._n_texts = self._n_unfamiliar = 0

    @classmethod
    def of_members(cls, members: Sequence["Member"], n_trained: int) -> dict[int, "WordCounts"]:
        """By column, for those whose words any member reads."""
        found: list[Vocabulary] = []
        for member in members:
            if (derived := member.transformer) is not None:
                found += [step.vocabulary for step in derived.steps if isinstance(step, TextScore)]
                found += derived.terms.vocabularies if derived.terms else ()
        by_column = {vocabulary.column: vocabulary for vocabulary in found}
        return {column: cls(vocabulary, n_trained) for column, vocabulary in by_column.items()}

    def add(self, table: Table) -> None:
        rows, counts, places = self._counted(table)
        is_known = places >= 0
        self._holders[places[is_known]] += (rows @ counts.sign())[is_known]
        self._n_texts += int(rows.sum())
        self._n_unfamiliar += _n_unfamiliar(rows, counts, is_known)

    def unfamiliar_in_training(self, table: Table) -> int:
        """The training texts whose words would be mostly unknown, had each been left out."""
        rows, counts, places = self._counted(table)
        stays_known = np.append(self._trained > self._trained.min(initial=np.inf), False)
        return _n_unfamiliar(rows, counts, stays_known[places])

    def shares(self, trained: ColumnSummary) -> list[Shares]:
        effect, n_missing = trained.design_effects[self._column], trained.n_missing[self._column]
        totals, rows = (trained.n_rows - n_missing, self._n_texts), (self._trained, self._holders)
        each = Shares.of(
            "words", lambda at: f"with the word {listed([self._words[at]])}", rows, totals, effect
        )
        if trained.n_unfamiliar is None:
            return [each]
        unfamiliar = trained.n_unfamiliar[self._column], self._n_unfamiliar
        trait = "whose words are mostly unknown"
        return [each, Shares.of("new_words", lambda _: trait, unfamiliar, totals, effect).rises()]

    def _counted(self, table: Table) -> tuple[Ints, Any, Ints]:
        """The rows that hold each text, a matrix of texts by words, and the words' places or -1."""
        column = table.schema.columns[self._column]
        rows = np.bincount(text_rows(table, self._column), minlength=len(column.levels) + 1)
        rows[-1] = 0  # Missing.
        counts = word_counts(column)
        words = _single_words(counts.terms)
        places = np.fromiter(map(self._place_of.get, words, repeat(-1)), np.int64, len(words))
        return rows, counts.matrix[:, : len(words)], places


def _single_words(terms: Sequence[str]) -> Sequence[str]:
    """They come before the pairs of words."""
    return terms[: bisect_left(terms, True, key=lambda term: " " in term)]


def _n_unfamiliar(rows: Ints, counts: Any, is_known: Bools) -> int:
    return int(rows[counts @ np.where(is_known, 1.0, -1.0) < 0].sum())
