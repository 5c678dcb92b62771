"""The words of a text that speak most for a class."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from foldwise.classifiers.bayes.form import Bayes
from foldwise.classifiers.form import two_sided
from foldwise.classifiers.linear.form import Linear
from foldwise.data.table import Table
from foldwise.features.text_score import TextScore
from foldwise.features.tokens import grams_of, words_of
from foldwise.features.vocabulary import Vocabulary
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import checkpoint

_MOST_PHRASES = 3
_LEAST_SHARE = 0.2  # Of the strongest phrase's credit.

Credits = dict[str, float]


class TellingWords:
    """Credits each term of a text with its value times its weight, in every member that has one."""

    def __init__(self, predictor: Predictor) -> None:
        self._weights = [
            (member.weight, vocabulary, weights - weights.mean(axis=0))
            for member in predictor.members
            for vocabulary, weights in _term_weights(member)
        ]

    def overall(self, position: int, code: int, most: int) -> list[str]:
        """The words or pairs of words that favour a class most in a text column at large.

        They are those of the weightiest member.
        """
        readers = [each for each in self._weights if each[1].column == position]
        if not readers:
            return []
        _, vocabulary, weights = max(readers, key=lambda each: each[0])
        ranked = vocabulary.telling_words(weights[code], 5 * most)
        return [phrase for phrase in ranked if _is_wording(phrase)][:most]

    def of(self, table: Table, position: int, codes: Ints) -> list[list[str]]:
        """For each row, the words or pairs of words in a text column that favour its class code.

        No row's text is missing.
        """
        readers = [
            (share, vocabulary, weights, vocabulary.matrix(table))
            for share, vocabulary, weights in self._weights
            if vocabulary.column == position
        ]
        texts, found = table.schema.columns[position].levels, []
        for row, code in enumerate(codes):
            checkpoint()
            phrases: Credits = defaultdict(float)
            grams: Credits = defaultdict(float)
            for share, vocabulary, weights, matrix in readers:
                entries = slice(*matrix.indptr[row : row + 2])
                terms, n_words = matrix.indices[entries], len(vocabulary.words)
                amounts = matrix.data[entries] * weights[code, terms]
                amounts *= share / (np.abs(amounts).sum() or 1)  # Members' scales differ.
                for term, amount in zip(terms.tolist(), amounts.tolist(), strict=True):
                    if term < n_words:
                        phrases[vocabulary.words[term]] += amount
                    else:
                        grams[vocabulary.grams[term - n_words]] += amount
            _credit_words(texts[int(table.values[row, position])], grams, phrases)
            found.append(_strongest(phrases))
        return found


def _term_weights(member: Member) -> Iterator[tuple[Vocabulary, Floats]]:
    """Each text's vocabulary, with its (classes, terms) weights."""
    if member.transformer is None:
        return
    transformer, fitted = member.transformer, member.estimator._fitted
    if transformer.terms is None:
        parts: list[tuple[Vocabulary, np.ndarray, Ints]] = [
            (step.vocabulary, step.weights.T, step.classes)
            for step in transformer.steps
            if isinstance(step, TextScore)
        ]
    else:
        form: Linear | Bayes = fitted.form
        of_outputs = form.log_rates if isinstance(form, Bayes) else form.weights[:, 1:]
        parts = [(*each, fitted.present) for each in transformer.term_weights(of_outputs)]
    for vocabulary, weights, classes in parts:
        if len(weights) == 1:
            weights, classes = two_sided(weights[0]).T, fitted.present
        widened = np.tile(weights.mean(axis=0, dtype=np.float64), (len(fitted.classes), 1))
        widened[classes] = weights
        yield vocabulary, widened


def _credit_words(text: str, grams: Credits, phrases: Credits) -> None:
    """Share each character n-gram's credit among the words that hold it."""
    spelt = {word: [g for g in grams_of(word) if g in grams] for word in words_of(text)}
    holders = Counter(gram for each in spelt.values() for gram in each)
    for word, each in spelt.items():
        phrases[word] += sum(grams[gram] / holders[gram] for gram in each)


def _strongest(phrases: Credits) -> list[str]:
    """No word comes twice, and punctuation is no reason."""
    chosen: list[str] = []
    taken: set[str] = set()
    for phrase in sorted(phrases, key=phrases.__getitem__, reverse=True):
        least = _LEAST_SHARE * phrases[chosen[0]] if chosen else 0
        if phrases[phrase] <= least or len(chosen) == _MOST_PHRASES:
            break
        words = phrase.split(" ")
        if taken.isdisjoint(words) and _is_wording(phrase):
            chosen.append(phrase)
            taken.update(words)
    return chosen


def _is_wording(phrase: str) -> bool:
    return all(unicodedata.category(word[0])[0] != "P" for word in phrase.split(" "))
