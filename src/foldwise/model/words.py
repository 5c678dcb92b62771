"""Whether new texts use the words that a model learnt."""

import numpy as np

from foldwise.data.distribution import Distribution
from foldwise.data.shift import Shares
from foldwise.data.table import Table
from foldwise.features.text_score import TextScore
from foldwise.features.tokens import text_rows, word_counts
from foldwise.features.vocabulary import Vocabulary
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import listed


class WordCounts:
    """For one text column: the rows that hold each learnt word, and those of mostly other words."""

    def __init__(self, vocabulary: Vocabulary, n_trained: int) -> None:
        self._column = vocabulary.column
        singles = [at for at, term in enumerate(vocabulary.words) if " " not in term]
        self._words = [vocabulary.words[at] for at in singles]
        self._trained = np.round((1 + n_trained) / np.exp(vocabulary.idf[singles] - 1) - 1)
        self._holders = np.zeros(len(singles))
        self._n_texts = self._n_unfamiliar = 0

    @classmethod
    def of_model(cls, predictor: Predictor, n_trained: int) -> dict[int, "WordCounts"]:
        """By column, for those whose words any member reads."""
        found: list[Vocabulary] = []
        for member in predictor.members:
            if (derived := member.transformer) is not None:
                found += [step.vocabulary for step in derived.steps if isinstance(step, TextScore)]
                found += derived.terms.vocabularies if derived.terms else ()
        by_column = {vocabulary.column: vocabulary for vocabulary in found}
        return {column: cls(vocabulary, n_trained) for column, vocabulary in by_column.items()}

    def add(self, table: Table) -> None:
        counts = word_counts(table.schema.columns[self._column])
        rows, places = self._found(table)
        is_known, holds = places >= 0, counts.matrix.sign()
        self._holders[places[is_known]] += (rows @ holds)[is_known]
        self._n_texts += int(rows.sum())
        self._n_unfamiliar += self._unfamiliar(table, rows, is_known)

    def unfamiliar_in_training(self, table: Table) -> int:
        """The training texts whose words would be mostly unknown, had each been left out."""
        rows, places = self._found(table)
        is_safe = np.append(self._trained > self._trained.min(initial=np.inf), False)
        return self._unfamiliar(table, rows, is_safe[places])

    def shares(self, trained: Distribution) -> list[Shares]:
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

    def _found(self, table: Table) -> tuple[Ints, Ints]:
        """The rows that hold each text, and each term's place among the learnt words, or -1."""
        column = table.schema.columns[self._column]
        rows = np.bincount(text_rows(table, self._column), minlength=len(column.levels) + 1)
        rows[-1] = 0  # Missing.
        place_of = {word: place for place, word in enumerate(self._words)}
        places = [place_of.get(term, -1) for term in word_counts(column).terms]
        return rows, np.array(places, dtype=np.int64)

    def _unfamiliar(self, table: Table, rows: Ints, is_known: np.ndarray) -> int:
        counts = word_counts(table.schema.columns[self._column])
        is_word = np.array([" " not in term and term[0].isalnum() for term in counts.terms], bool)
        votes = np.where(is_known, 1, -1).astype(np.float32) * is_word
        return int(rows[counts.matrix @ votes < 0].sum())
