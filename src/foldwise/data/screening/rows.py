"""Warnings about the rows: their order and their classes."""

import numpy as np
from scipy.special import chdtrc

from foldwise.data.labels import Labels
from foldwise.data.spelling import lookalikes
from foldwise.runtime.messages import Finding, Message, Setting, counted, listed

_FEWEST_FOR_ORDER = 30
_STRETCHES = 10
_BY_CHANCE = 1e-6
_FEWEST_FOR_FOLDS = 5
_FEWEST_TO_MEASURE = 20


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
    message = Message(
        f"Labels follow row order: {found}. That is harmless if the rows were merely sorted. If "
        "their order is time or batches, shuffled folds will flatter the score: name such a column "
        "with ",
        Setting("time"),
        " or ",
        Setting("groups"),
        ".",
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
    more = f" and {len(rare) - len(named):,} more" if len(rare) > len(named) else ""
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
        "rows, so accuracy can mislead. Unless you name a metric or costs, a study ranks by a "
        "measure that sees the rare rows."
    )
    return [Finding("imbalance", None, message)]
