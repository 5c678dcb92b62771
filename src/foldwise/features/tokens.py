"""Counting the words and character n-grams of texts, in any script.

Counting learns nothing, so a column is counted once and every fold reads the same counts. Terms
are in sorted order, which leaves no trace of the other rows in a fold's vocabulary.
"""

import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, takewhile
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from foldwise.data.table import Column, Table
from foldwise.runtime.arrays import Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.threads import checkpoint

MOST_CHARACTERS = 20_000
"""A cell is read this far. Saved models depend on this and on every rule below."""
_BYTES_A_CHARACTER = 40
_GRAM_LENGTHS = (3, 4)
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"

_counted: WeakKeyDictionary[Column, dict[str, "TermCounts"]] = WeakKeyDictionary()
_counting = threading.RLock()


@dataclass(frozen=True, eq=False)
class TermCounts:
    """How often each term occurs in each text: a CSR matrix with a last, empty row for missing."""

    terms: list[str]
    matrix: Any


def word_counts(column: Column) -> TermCounts:
    """The words in a column's levels, and then the pairs of neighbouring words."""
    return _once(column, "words", lambda: _count_words([*column.levels, ""]))


def gram_counts(column: Column) -> TermCounts:
    """The character n-grams of the words in a column's levels."""
    return _once(column, "grams", lambda: _count_grams(word_counts(column)))


def text_rows(table: Table, position: int) -> Ints:
    """Each row's line in its column's `TermCounts`."""
    missing = len(table.schema.columns[position].levels)
    return np.nan_to_num(table.values[:, position], nan=missing).astype(np.int64)


def words_of(text: str) -> list[str]:
    """Runs of letters and digits, without case. An ideograph, emoji or other sign stands alone."""
    return _word_pattern().findall(unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold())


@cache
def _word_pattern() -> re.Pattern[str]:
    # \w lacks the combining marks, which are the vowels of Hindi and Thai.
    marks = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"[^\W_{_IDEOGRAPHS}]+(?:[{marks}]+[^\W_{_IDEOGRAPHS}]*)*|\S")


def _once(column: Column, kind: str, build: Callable[[], TermCounts]) -> TermCounts:
    with _counting:
        known = _counted.setdefault(column, {})
        if kind not in known:
            known[kind] = build()
        return known[kind]


def _count_words(texts: Sequence[str]) -> TermCounts:
    n_characters = sum(min(len(text), MOST_CHARACTERS) for text in texts)
    require_memory(
        _BYTES_A_CHARACTER * n_characters,
        f"Counting the words in {n_characters:,} characters of text",
        "Use fewer rows, or leave the column out.",
    )
    words, ids, owners = _numbered(map(words_of, texts))
    follows = owners[1:] == owners[:-1]
    pairs, pair_ids = np.unique((ids[:-1] * len(words) + ids[1:])[follows], return_inverse=True)
    firsts, seconds = (half.tolist() for half in np.divmod(pairs, max(len(words), 1)))
    terms = words + [f"{words[a]} {words[b]}" for a, b in zip(firsts, seconds, strict=True)]
    phrases = _tally(
        np.concatenate([owners, owners[1:][follows]]),
        np.concatenate([ids, len(words) + pair_ids]),
        (len(texts), len(terms)),
    )
    return TermCounts(terms, phrases)


def _count_grams(counts: TermCounts) -> TermCounts:
    """Each different word is cut into n-grams once, and a product adds them up for the texts."""
    words = takewhile(lambda term: " " not in term, counts.terms)
    grams, ids, owners = _numbered(map(grams_of, words))
    matrix = counts.matrix @ _tally(owners, ids, (len(counts.terms), len(grams)))
    matrix.sort_indices()
    return TermCounts(grams, matrix)


def grams_of(word: str) -> list[str]:
    """A word's character n-grams, with a space to mark either end."""
    if len(word) == 1:
        return []
    padded = f" {word} "
    return [padded[at : at + n] for n in _GRAM_LENGTHS for at in range(len(padded) - n + 1)]


def _numbered(lists: Iterable[list[str]]) -> tuple[list[str], Ints, Ints]:
    """The sorted different items; and for every item, its place among them and its list."""
    number_of: dict[str, int] = defaultdict(count().__next__)
    numbers: list[int] = []
    lengths = []
    for items in lists:
        checkpoint()
        numbers += map(number_of.__getitem__, items)
        lengths.append(len(items))
    distinct = sorted(number_of)
    places = np.argsort(np.array([number_of[item] for item in distinct], dtype=np.int64))
    owners = np.repeat(np.arange(len(lengths)), np.array(lengths, dtype=np.int64))
    return distinct, places[np.array(numbers, dtype=np.int64)], owners


def _tally(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    cells = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), dtype=np.float32), cells), shape=shape)
