"""Warnings about the rows: their order, their repeats and their classes."""

from collections.abc import Iterable

import numpy as np
from scipy.special import chdtrc

from foldwise.data.labels import Labels
from foldwise.data.spelling import lookalikes
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, counted, listed

_FEWEST_FOR_ORDER = 30
_STRETCHES = 10
_BY_CHANCE = 1e-6
_FEWEST_FOR_FOLDS = 5
_FEWEST_TO_MEASURE = 20
_FEWEST_COPIES = 3
_COPIES_FLATTER = (
    "Copies fall in different folds and flatter the score; if they are the same case recorded "
    "again, remove them."
)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def ordered_labels(labels: Labels) -> list[Finding]:
    codes, n_rows, shares = labels.codes, len(labels), labels.counts / len(labels)
    n_classes = np.count_nonzero(shares)
    if n_rows < _FEWEST_FOR_ORDER or n_classes < 2:
        return []
    n_changes = np.count_nonzero(codes[1:] != codes[:-1])
    alike, by_chance = 1 - n_changes / (n_rows - 1), shares @ shares
    excess = (alike - by_chance) / (1 - by_chance)
    if excess > max(0.2, 5 / np.sqrt(n_rows)):
        found = (
            "the rows are sorted by class"
            if n_changes == n_classes - 1
            else f"{alike:.0%} of rows have the label of the row above, against {by_chance:.0%} "
            "by chance"
        )
    elif _shares_move(labels):
        found = "the classes' shares change from the first rows to the last"
    else:
        return []
    message = (
        f"Labels follow row order: {found}. That is harmless if the rows were merely sorted. If "
        "their order is time or batches, shuffled folds will flatter the score: name such a column "
        "with --time or --group."
    )
    return [Finding("row_order", None, message)]


def _shares_move(labels: Labels) -> bool:
    """Pearson's test over stretches of rows, with an effect large enough to matter."""
    n_rows, common = len(labels), labels.counts >= 5 * _STRETCHES
    counts = np.zeros((_STRETCHES, labels.n_classes))
    np.add.at(counts, (np.arange(n_rows) * _STRETCHES // n_rows, labels.codes), 1)
    expected = np.outer(counts.sum(axis=1), labels.counts[common]) / n_rows
    statistic = ((counts[:, common] - expected) ** 2 / expected).sum()
    freedom = (_STRETCHES - 1) * max(int(common.sum()) - 1, 1)
    return bool(chdtrc(freedom, statistic) < _BY_CHANCE and statistic > 0.04 * n_rows)


def duplicates(table: Table, labels: Labels, used: list[int]) -> list[Finding]:
    """Copies in the whole table, and in any class that has more than its share of them."""
    n_rows, counts = len(table), labels.counts
    repeats = _repeats((table.values[:, at] for at in used), labels)
    total, findings = int(repeats.sum()), []
    is_suspect = repeats >= np.maximum(_FEWEST_COPIES, 0.1 * counts)
    if total >= max(2, 0.01 * n_rows) and _beyond_chance(total, table, labels, used, slice(None)):
        message = (
            f"{total:,} of {n_rows:,} rows are duplicates of an earlier one, in the label and "
            f"every column used. {_COPIES_FLATTER}"
        )
        findings.append(Finding("duplicate_rows", None, message))
        is_suspect &= repeats * (n_rows - counts) > 2 * (total - repeats) * counts
        is_suspect &= 4 * repeats >= counts  # With fewer, the first warning has said it all.
    copied = [
        f"{repeats[code]:,} of the {counts[code]:,} rows of class {listed([labels.classes[code]])}"
        for code in np.flatnonzero(is_suspect)
        if _beyond_chance(repeats[code], table, labels, used, np.flatnonzero(labels.codes == code))
    ]
    if copied:
        more = f" (and likewise in {counted(len(copied) - 5, 'more class', 'more classes')})"
        message = (
            f"{', '.join(copied[:5])}{more * (len(copied) > 5)} are copies of an earlier one, as "
            f"after oversampling. {_COPIES_FLATTER}"
        )
        findings.append(Finding("copies_in_class", None, message))
    return findings


def _repeats(columns: Iterable[Floats], labels: Labels) -> Ints:
    """For each class, how many of its rows equal an earlier one."""
    hashes = labels.codes.astype(np.uint64) * _SCRAMBLE
    for column in columns:
        hashes ^= (column + 0.0).view(np.uint64)  # Adding zero turns -0 into 0.
        hashes ^= hashes >> np.uint64(32)
        hashes *= _SCRAMBLE
    firsts = np.unique(hashes, return_index=True)[1]
    return labels.counts - np.bincount(labels.codes[firsts], minlength=labels.n_classes)


def _beyond_chance(
    n_repeats: int, table: Table, labels: Labels, used: list[int], rows: Ints | slice
) -> bool:
    """A few coarse columns repeat by chance; mismatching the columns shows how often."""
    random = np.random.default_rng(0)
    shuffled = (random.permutation(table.values[rows, at]) for at in used)
    by_chance = _repeats(shuffled, labels.take(rows)).sum()
    return bool(n_repeats > 2 * by_chance + 2 * by_chance**0.5)


def mixed_spellings(labels: Labels) -> list[Finding]:
    advice = "count as different classes. If they are one, spell them the same."
    return [
        Finding("mixed_spelling", None, f"The labels {listed(alike)} {advice}")
        for alike in lookalikes(map(str, labels.classes))[:3]
    ]


def rare_classes(labels: Labels) -> list[Finding]:
    counts = labels.counts
    is_small = (counts < _FEWEST_TO_MEASURE) & (3 * counts < len(labels) / labels.n_classes)
    rare = np.flatnonzero((counts > 0) & (is_small | (counts < _FEWEST_FOR_FOLDS)))
    if not len(rare):
        return []
    rare = rare[np.argsort(counts[rare], kind="stable")]
    named = [f"{listed([labels.classes[at]])} ({counted(counts[at], 'row')})" for at in rare[:8]]
    more = f" and {len(rare) - len(named):,} more" * (len(rare) > len(named))
    message = (
        f"Too few rows to learn or measure well: class {', '.join(named)}{more}. Add rows, or "
        "merge rare classes into others."
    )
    return [Finding("rare_class", None, message)]


def imbalance(labels: Labels) -> list[Finding]:
    counts = labels.counts[labels.counts > 0]
    share = counts.max() / len(labels)
    if len(counts) < 2 or not (share >= 0.8 or (share >= 0.6 and counts.max() > 10 * counts.min())):
        return []
    commonest = listed([labels.classes[labels.counts.argmax()]])
    message = (
        f"The classes are imbalanced: always answering {commonest} is right in {share:.1%} of "
        "rows, so accuracy can mislead. Consider --metric balanced_accuracy, or --cost."
    )
    return [Finding("imbalance", None, message)]
