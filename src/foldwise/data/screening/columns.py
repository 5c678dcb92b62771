"""Telling features from columns that only name or annotate the rows."""

import re
from collections.abc import Mapping
from typing import Literal

import numpy as np

from foldwise.data.labels import Labels
from foldwise.data.options import option_separator
from foldwise.data.screening.text import are_phrases, is_prose
from foldwise.data.spelling import lookalikes
from foldwise.data.table import Column, Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, Message, Setting, counted, listed

Role = Literal["feature", "text", "options", "empty", "constant", "identifier", "free_text"]
"""A "text" is read as words, and "free_text" has too few different sentences for that. The cells
of "options" list a few recurring options each."""

_FEWEST_ROWS = 20  # In fewer, any column may hold each value once.
_FEWEST_SUBJECTS = 10
_SHARED_LABELS = 0.25  # As Cohen's kappa, between rows with one identifier.
_SAMPLE_LEVELS = 200
_FIGURE = re.compile(r"[-+$€£]?\d*[.,]\d+|0\d+|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([T ].*)?")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_IDENTIFIERS = frozenset({"id", "uuid", "guid", "uid", "rowid", "userid"})
_SERIALS = frozenset({"number", "num", "no", "nr", "key", "index", "idx", "row", "unnamed", "#"})
_SUBJECTS = frozenset(
    {"subject", "patient", "participant", "person", "speaker", "user", "customer"}
)
_OF_PEOPLE = _SUBJECTS | {"first", "last", "full", "given", "family", "passenger", "employee"}

USED_ROLES = ("feature", "text", "options")


def roles_of(table: Table, text: Mapping[str, bool]) -> list[Role]:
    """`text` overrules the guess of whether a column is text."""
    values = table.values
    low, high, n_missing = np.fmin.reduce(values), np.fmax.reduce(values), np.isnan(values).sum(0)
    roles: list[Role] = []
    for at, column in enumerate(table.schema.columns):
        if n_missing[at] == len(table):
            roles.append("empty")
        elif low[at] == high[at] and not n_missing[at]:  # With gaps, it says yes or no.
            roles.append("constant")
        elif text.get(column.name):
            roles.append("text")
        elif column.is_row_index:
            roles.append("identifier")
        elif column.kind == "categorical":
            roles.append(_role_of_strings(column, values[:, at], column.name not in text))
        elif column.kind == "numeric" and table.schema.named and 10 * n_missing[at] < len(table):
            filled = values[~np.isnan(values[:, at]), at] if n_missing[at] else values[:, at]
            is_serial = _is_serial(column.name, filled, float(high[at]) - float(low[at]))
            roles.append("identifier" if is_serial else "feature")
        else:
            roles.append("feature")
    if not {*USED_ROLES} & {*roles}:  # With nothing else, row numbers or a few sentences must do.
        for at, column in enumerate(table.schema.columns):
            if (roles[at], column.kind) == ("identifier", "numeric"):
                roles[at] = "feature"
            elif roles[at] == "free_text":
                roles[at] = "text"
    return roles


def set_aside(table: Table, roles: list[Role], used: list[int]) -> list[Finding]:
    findings, kept = [], set(used)
    for at, (column, role) in enumerate(zip(table.schema.columns, roles, strict=True)):
        if at in kept:
            continue
        if role in ("empty", "constant"):
            reason = "it is empty." if role == "empty" else "it has the same value in every row."
        else:
            counts = _counts(table.values[:, at])
            looks = "an identifier, with" if role == "identifier" else "free text, with only"
            reason = Message(
                f"it looks like {looks} {len(counts):,} different values in "
                f"{counted(int(counts.sum()), 'row')}. ",
                _remedy(column),
            )
        findings.append(
            Finding(role, column.name, Message(f"Column {column.name!r} is set aside: ", reason))
        )
    return findings


def _remedy(column: Column) -> str:
    sample = column.levels[:: len(column.levels) // _SAMPLE_LEVELS + 1]
    if 2 * sum(bool(_FIGURE.fullmatch(level)) for level in sample) > len(sample):
        kinds = Setting("kinds", ("numeric", "date"), column.name)
        return Message("If it holds numbers or dates as text, convert it, or use ", kinds, ".")
    use, text = (Setting(name, column=column.name) for name in ("use", "text"))
    by_words = ("; from its words and spelling, with ", text) if column.levels else ()
    return Message("To learn from it anyway, name it with ", use, *by_words, ".")


def mixed_spellings(table: Table, used: list[int]) -> list[Finding]:
    findings = []
    for column in (table.schema.columns[at] for at in used):
        for alike in lookalikes(column.levels)[:1]:
            message = (
                f"Column {column.name!r} holds {listed(alike)}, which count as different "
                "categories. If they are one, spell them the same."
            )
            findings.append(Finding("mixed_spelling", column.name, message))
    return findings


def repeated_subjects(table: Table, labels: Labels | None) -> list[Finding]:
    """Only the user knows whether a repeated identifier is the same subject, so this only asks."""
    findings = []
    for at, column in enumerate(table.schema.columns):
        words = _words(column.name)
        if _names_identifier(words) or (words and words[0] in _SUBJECTS and _is_bare(words)):
            counts = _counts(table.values[:, at])
            n_shared = int(counts[counts > 1].sum())
            if len(counts) >= _FEWEST_SUBJECTS and 20 * n_shared >= counts.sum():
                message = Message(
                    f"Column {column.name!r} looks like an identifier, and {n_shared:,} of "
                    f"{len(table):,} rows share theirs with another. If those are the same "
                    "subject, name it with ",
                    Setting("groups", column=column.name),
                    ", or the score will flatter the model on new subjects.",
                )
                is_subject = (
                    labels is None
                    or not _SUBJECTS.isdisjoint(words)
                    or _share_labels(table.values[:, at], labels)
                )
                kind = "repeated_identifier" if is_subject else "repeated_key"
                findings.append(Finding(kind, column.name, message))
    return findings


def _share_labels(keys: Floats, labels: Labels) -> bool:
    """Whether rows with the same key have the same label much more often than chance gives."""
    rows = np.random.default_rng(0).permutation(len(keys))  # A file may be sorted by class.
    rows = rows[np.argsort(keys[rows], kind="stable")]
    is_pair = keys[rows[1:]] == keys[rows[:-1]]
    alike = np.mean((labels.codes[rows[1:]] == labels.codes[rows[:-1]])[is_pair])
    by_chance = np.sum((labels.counts / len(labels)) ** 2)
    return bool(alike - by_chance >= _SHARED_LABELS * (1 - by_chance))


def _role_of_strings(column: Column, codes: Floats, may_be_text: bool) -> Role:
    if len(column.levels) < _FEWEST_SUBJECTS:
        return "feature"
    if may_be_text and option_separator(column.levels):
        return "options"
    counts = _counts(codes)
    n_filled, n_single = counts.sum(), (counts == 1).sum()
    seldom_repeats = n_single == len(codes) or (
        n_filled >= _FEWEST_ROWS and 2 * len(counts) > n_filled and len(counts) >= _FEWEST_ROWS
    )
    if may_be_text and (
        is_prose(column.levels, counts, seldom_repeats)
        or (not _names_someone(_words(column.name)) and are_phrases(column.levels, counts))
    ):
        return "text" if len(counts) >= _FEWEST_ROWS else "free_text"
    return "identifier" if seldom_repeats else "feature"


def _is_serial(name: str, values: Floats, span: float) -> bool:
    """Whether whole numbers count the rows, or are named and distributed like keys."""
    n_rows, words = len(values), _words(name)
    is_key, is_numbered = _names_identifier(words), bool(words) and words[-1] in _SERIALS
    if n_rows < (_FEWEST_SUBJECTS if is_key else _FEWEST_ROWS):
        return False
    if not (is_key or is_numbered or n_rows - 1 <= span < 2 * n_rows) or (values % 1).any():
        return False
    share_distinct = len(_counts(values)) / n_rows
    counts_up = np.mean(values[1:] == values[:-1] + 1) > 0.9
    if is_key:
        return share_distinct > 0.5
    if is_numbered:
        return bool(share_distinct > 0.95 or (counts_up and share_distinct > 0.25))
    # Shuffled row numbers are still each number once, from 0 or 1.
    return share_distinct == 1 and bool(
        counts_up or (span == n_rows - 1 and 0 <= values.min() <= 1)
    )


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _names_identifier(words: list[str]) -> bool:
    return bool(words) and (words[0] in _IDENTIFIERS or words[-1] in _IDENTIFIERS)


def _names_someone(words: list[str]) -> bool:
    """True of "name", "patient" and "customer name", but not of "product name"."""
    return _names_identifier(words) or (bool(words) and {*words} <= {*_OF_PEOPLE, "name"})


def _is_bare(words: list[str]) -> bool:
    """True of "patient" and "patient number", but not of "patient age"."""
    return all(word in _SERIALS or word in ("name", "code") for word in words[1:])


def _counts(values: Floats) -> Ints:
    return np.unique(values[~np.isnan(values)], return_counts=True)[1]
