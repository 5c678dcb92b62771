"""Telling copied rows from different cases that happen to be alike.

Chance repeats the commonest combinations of values, gives them near twins that differ in one
column, and need not repeat the label. Copying takes unusual rows as often as any, label and all.
So the evidence is the share of unusual rows that recur.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foldwise.data.labels import Labels
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.messages import Finding, counted, listed

Hashes = NDArray[np.uint64]

_FEWEST_COPIES, _FEWEST_COPIES_OF_FEW = 3, 10
# Shares of unusual rows that recur. Copies hide at most about twice their share of the mistakes.
_NOTICEABLE, _FLATTERING, _OVERSAMPLED = 0.01, 0.05, 0.1
# Equal rows may differ in label this often, as a share of what chance would give.
_CLASHES, _CLASHES_IF_TOLD_APART = 0.5, 0.1
_COARSE = 0.05  # A column whose values are shared by fewer rows is too fine to match by chance.
_MOST_EXPECTED = 0.6  # How often independent columns would give an unusual row.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_REMEDY = (
    "Copies fall in different folds and flatter the score; if they are the same case recorded "
    "again, remove them."
)


def copies(
    columns: Sequence[Floats],
    labels: Labels,
    has_identifier: bool,
    groups: Ints | None,
    times: Floats | None,
) -> list[Finding]:
    """Copies in the whole table, and in any class that has more than its share of them."""
    hashes = np.zeros(len(labels), np.uint64)
    for at, column in enumerate(columns):
        hashes += _hashed(column, at)
    kept = np.arange(len(labels))
    if groups is not None:  # Copies within a group stay in one fold.
        keys = hashes + _hashed(groups, -1) + _hashed(labels.codes, -2)
        kept = np.unique(keys, return_index=True)[1]
    rows = _DistinctRows.of(hashes, labels, kept)
    if times is not None:
        dated = _DistinctRows.of(hashes + _hashed(times, len(columns)), labels, kept)
        found = _findings(dated, [*columns, times], labels, _CLASHES)
        if found or np.median(rows.repeats) > 1:  # Where most rows keep recurring, so will new.
            return found
    is_told_apart = has_identifier or groups is not None or times is not None
    return _findings(rows, columns, labels, _CLASHES_IF_TOLD_APART if is_told_apart else _CLASHES)


@dataclass(frozen=True)
class _DistinctRows:
    """Each different row and label, by the position where it first occurs.

    `hashes` are of the columns alone. `repeats` counts the later rows that are equal, and `clashes`
    the rows that differ only in label.
    """

    firsts: Ints
    hashes: Hashes
    codes: Ints
    repeats: Ints
    clashes: Ints

    @classmethod
    def of(cls, hashes: Hashes, labels: Labels, kept: Ints) -> "_DistinctRows":
        keys = (hashes + _hashed(labels.codes, -2))[kept]
        _, places, counts = np.unique(keys, return_index=True, return_counts=True)
        firsts = kept[places]
        clashes = _n_equal(hashes[kept])[places] - counts if counts.max() > 1 else counts - 1
        return cls(firsts, hashes[firsts], labels.codes[firsts], counts - 1, clashes)

    def unusual(self, columns: Sequence[Floats]) -> tuple[Bools, Bools]:
        """The less likely half of each class; and those of them that have no near twin."""
        sizes, of_class = np.bincount(self.codes)[self.codes], _hashed(self.codes, -2)
        log_expected, has_twin = np.log(sizes), np.zeros(len(sizes), bool)
        n_same = _n_equal(self.hashes)
        for at, column in enumerate(columns):
            cells = _hashed(column[self.firsts], at)
            log_expected += np.log(_n_equal(cells + of_class) / sizes)
            if np.mean(_n_equal(cells) > n_same) >= _COARSE:
                has_twin |= _n_equal(self.hashes - cells) > n_same
        is_rare = log_expected < np.log(_MOST_EXPECTED)
        for code in np.unique(self.codes):
            members = self.codes == code
            is_rare[members] &= log_expected[members] <= np.median(log_expected[members])
        return is_rare, is_rare & ~has_twin

    def share_copied(self, chosen: Bools, tolerance: float) -> float:
        """The share of `chosen` that recur; or 0, if few do or their labels do not recur too."""
        repeats, clashes = self.repeats[chosen], self.clashes[chosen]
        # A tiny class has few rows to copy, but each of them many times.
        is_many = np.count_nonzero(repeats) >= _FEWEST_COPIES
        if not (is_many or (repeats.all() and repeats.sum() >= _FEWEST_COPIES_OF_FEW)):
            return 0.0
        # Each distinct row has one vote, since a row of blanks may recur hundreds of times.
        n_equal, sizes = repeats + clashes, np.bincount(self.codes, 1 + self.repeats)
        by_chance = np.sum(1 - sizes[self.codes[chosen][n_equal > 0]] / sizes.sum())
        if np.sum(clashes / np.maximum(n_equal, 1)) > tolerance * by_chance:
            return 0.0
        return float(np.mean(repeats > 0))


def _findings(
    rows: _DistinctRows, columns: Sequence[Floats], labels: Labels, tolerance: float
) -> list[Finding]:
    n_rows, counts = len(labels), labels.counts
    repeats = np.bincount(rows.codes, rows.repeats, labels.n_classes).astype(np.int64)
    total, findings = int(repeats.sum()), []
    is_suspect = repeats >= np.maximum(_FEWEST_COPIES, _OVERSAMPLED * counts)
    if total < _NOTICEABLE * n_rows and not is_suspect.any():
        return []
    is_rare, is_unusual = rows.unusual(columns)
    share = min(rows.share_copied(is_unusual, tolerance), total / n_rows)
    found = (
        f"{total:,} of {n_rows:,} rows are duplicates of an earlier one, in the label and every "
        "column used."
    )
    if share >= _FLATTERING:
        findings.append(Finding("duplicate_rows", None, f"{found} {_REMEDY}"))
        is_suspect &= repeats * (n_rows - counts) > 2 * (total - repeats) * counts
        is_suspect &= 4 * repeats >= counts  # With fewer, the first warning has said it all.
    copied = [
        f"{repeats[code]:,} of the {counts[code]:,} rows of class {listed([labels.classes[code]])}"
        for code in np.flatnonzero(is_suspect).tolist()
        if _is_oversampled(rows, code, is_rare, is_unusual, tolerance)
    ]
    if copied:
        named = ", ".join(copied[:5])
        if len(copied) > 5:
            named += f" (and likewise in {counted(len(copied) - 5, 'more class', 'more classes')})"
        message = f"{named} are copies of an earlier one, as after oversampling. {_REMEDY}"
        findings.append(Finding("copies_in_class", None, message))
    if not findings and share >= _NOTICEABLE:
        message = f"{found} Some look like copies, but too few to move the score much."
        findings.append(Finding("few_duplicates", None, message))
    return findings


def _is_oversampled(
    rows: _DistinctRows, code: int, is_rare: Bools, is_unusual: Bools, tolerance: float
) -> bool:
    members = rows.codes == code
    if rows.share_copied(members & is_unusual, tolerance) >= _OVERSAMPLED:
        return True
    # With coarse columns every row has a near twin, but chance still favours the largest class.
    largest = rows.codes == np.bincount(rows.codes).argmax()
    in_largest = np.count_nonzero(rows.repeats[largest & is_rare]) / (largest.sum() / 2)
    return rows.share_copied(members & is_rare, tolerance) > max(0.5, 3 * in_largest)


def _hashed(values: Floats | Ints, salt: int) -> Hashes:
    """Hashes of one column's cells. A row's is their sum, so a column can be taken out again."""
    cells = (values + 0.0).view(np.uint64)  # Adding zero turns -0 into 0.
    hashes = cells + np.uint64((salt + 3) * int(_SCRAMBLE) % 2**64)
    for _ in range(2):
        hashes ^= hashes >> np.uint64(32)
        hashes *= _SCRAMBLE
    return hashes ^ (hashes >> np.uint64(32))


def _n_equal(keys: Hashes) -> Ints:
    """For each key, how often it occurs."""
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[places]
