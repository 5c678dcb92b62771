"""Columns that tell the label on their own."""

import numpy as np

from foldwise.data.labels import Labels
from foldwise.data.screening.columns import Role
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, Message, Setting

_SAMPLE_CELLS = 1_500_000
_FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 1_000, 20_000
_FEWEST_MISTAKES = 10
_MOST_BINS = 200

# Shares of the commonest-class rule's mistakes that one column must remove. An honest measurement
# can remove nine tenths, as petal width does for iris; a date or serial number should remove none.
_GIVES_AWAY = 0.95
_SURELY_GIVES_AWAY = 0.9
_BOOKKEEPING = 0.2


def telling_columns(
    table: Table, labels: Labels, roles: list[Role], used: list[int], timed: bool
) -> list[Finding]:
    rows = _sample(len(table), len(used))
    codes = labels.codes[rows]
    baseline = len(rows) - np.bincount(codes).max()
    if baseline < _FEWEST_MISTAKES:
        return []
    findings = []
    for at, values in zip(
        used, table.values[np.ix_(rows, np.array(used, np.int64))].T, strict=True
    ):
        column = table.schema.columns[at]
        mistakes = _mistakes_alone(values, codes, column.kind == "categorical")
        removed = 1 - mistakes / baseline
        surely_removed = removed - 2 * np.sqrt(mistakes + 1) / baseline
        kind, advice = None, ""
        leave_it = Message("leave it out with ", Setting("drop", column=column.name), ".")
        if removed >= _GIVES_AWAY or surely_removed >= _SURELY_GIVES_AWAY:
            kind, advice = "leak", Message("If it is not known before the label is, ", leave_it)
        elif surely_removed >= _BOOKKEEPING and column.kind == "date" and not timed:
            kind = "date_leak"
            advice = Message(
                "Labels follow this date, which may not last. To test on later rows than those "
                "trained on, name it with ",
                Setting("time", column=column.name),
                "; or ",
                leave_it,
            )
        elif surely_removed >= _BOOKKEEPING and roles[at] == "identifier":
            kind, advice = "leak", "It looks like an identifier, so that may not hold for new rows."
        if kind:
            message = Message(
                f"Column {column.name!r} alone predicts {1 - mistakes / len(rows):.0%} of the "
                f"labels, against {1 - baseline / len(rows):.0%} for the commonest class. ",
                advice,
            )
            findings.append((mistakes, Finding(kind, column.name, message)))
    return [finding for _, finding in sorted(findings, key=lambda pair: pair[0])]


def shares_removed_alone(table: Table, labels: Labels) -> Floats:
    """For each column, the share of the commonest-class rule's mistakes that it alone removes."""
    rows = _sample(len(table), len(table.schema))
    codes = labels.codes[rows]
    baseline = len(rows) - np.bincount(codes).max()
    if baseline < _FEWEST_MISTAKES:
        return np.zeros(len(table.schema))
    columns = zip(table.values[rows].T, table.schema.categorical, strict=True)
    return 1 - np.array([_mistakes_alone(cells, codes, kind) for cells, kind in columns]) / baseline


def _sample(n_rows: int, n_columns: int) -> Ints:
    most = np.clip(_SAMPLE_CELLS // max(n_columns, 1), _FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS)
    return np.random.default_rng(0).permutation(n_rows)[:most]  # Order must break no ties.


def _mistakes_alone(values: Floats, codes: Ints, is_categorical: bool) -> int:
    """The leave-one-out mistakes of the best of a few rules that see only `values`."""
    _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_categorical:
        return _mistakes_by_vote(ranks, codes)
    in_order = codes[np.argsort(ranks.astype(np.uint16), kind="stable")]
    by_neighbour = int(np.count_nonzero(in_order[1:] != in_order[:-1]))
    n_bins = min(len(codes) // 10, _MOST_BINS)
    bins = ((np.cumsum(counts) - counts) * n_bins // len(codes))[ranks]
    groupings = [bins, ranks] if len(counts) <= _MOST_BINS else [bins]
    return min(by_neighbour, *(_mistakes_by_vote(groups, codes) for groups in groupings))


def _mistakes_by_vote(groups: Ints, codes: Ints) -> int:
    """How many rows lose the vote of the others in their group. Ties go to the commoner class."""
    totals = np.bincount(codes)
    cells = np.bincount(groups * len(totals) + codes, minlength=(groups.max() + 1) * len(totals))
    counts = cells.reshape(-1, len(totals))
    precedence = np.argsort(np.argsort(totals, kind="stable"))  # Strict, even among equal classes.
    votes = counts * len(totals) + precedence
    runner_up, top = np.partition(votes, -2, axis=1)[:, -2:].T
    return len(codes) - int(counts.max(axis=1)[top - len(totals) > runner_up].sum())
