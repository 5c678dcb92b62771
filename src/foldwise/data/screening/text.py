"""Whether a column's strings are better read as words than as categories or identifiers."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from foldwise.runtime.arrays import Ints

_SAMPLE_LEVELS = 2_000
_SAMPLE_CHARACTERS = 500
_WORDS_IN_PROSE = 5
_WORDS_IN_PHRASES = 1.5
_FEWEST_PHRASES = 50
_FEWEST_WORDS = 20
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese, where two characters stand for a word.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]{1,2}"
)
_SIGNS = "\"'()[],.;:!?"


def is_prose(levels: Sequence[str], counts: Ints, seldom_repeats: bool) -> bool:
    """Sentences, many of which occur once. `counts` are the rows of each level that occurs."""
    sample = _sample(levels)
    if np.mean([len(_pieces(level)) for level in sample]) < _WORDS_IN_PROSE:
        return False
    # A questionnaire's answers are sentences too, but they recur.
    are_sentences = np.mean([level.endswith((".", "!", "?")) for level in sample]) > 0.5
    return bool(seldom_repeats or (are_sentences and 3 * (counts == 1).sum() >= len(counts)))


def are_phrases(levels: Sequence[str], counts: Ints) -> bool:
    """Short strings such as titles and typed answers: many are rare, but their words recur."""
    if len(counts) < _FEWEST_PHRASES or 4 * (counts == 1).sum() < len(counts):
        return False
    sample = _sample(levels)
    words = Counter(word for level in sample for word in _words(level))
    shared = [count for count in words.values() if count > 1]
    return (
        words.total() >= _WORDS_IN_PHRASES * len(sample)
        and len(shared) >= _FEWEST_WORDS
        and 2 * sum(shared) >= words.total()
    )


def _sample(levels: Sequence[str]) -> Sequence[str]:
    return levels[:: len(levels) // _SAMPLE_LEVELS + 1]


def _pieces(level: str) -> list[str]:
    return _UNSPACED.sub(r" \g<0> ", level[:_SAMPLE_CHARACTERS]).split()


def _words(level: str) -> set[str]:
    """Its different words. A piece with a digit is a code."""
    return {
        piece.strip(_SIGNS).casefold()
        for piece in _pieces(level)
        if any(map(str.isalpha, piece)) and not any(map(str.isdigit, piece))
    }
