"""From a `cv` argument to splits that keep groups whole and training before testing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from foldwise.classifiers.base import as_seed
from foldwise.data.labels import Labels
from foldwise.data.row_numbers import RowNumbers
from foldwise.data.splits import Split
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.resampling.folds import assign_folds, fold_names
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import DataWarning, Message, Setting, warn

_DEFAULT_FOLDS = 5
_MOST_OWN_SPLITS = 100
_NEVER_TESTED = ("-1", "-1.0")  # As in scikit-learn's PredefinedSplit.
_TIME_STEPS = 100
"""A hold-out in time order is cut at the nearest of this many places."""


@dataclass(frozen=True, eq=False)
class RowMetadata:
    """What splitting needs to know of the rows: their labels, weights, groups and times.

    gap : how long after its row's time a label is known.
    """

    labels: Labels
    groups: Ints | None = None
    times: Floats | None = None
    gap: float = 0.0

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def units(self) -> Ints:
        """What is held out whole: each row's group, or the row."""
        return np.arange(len(self)) if self.groups is None else self.groups

    @cached_property
    def weights(self) -> Floats | None:
        """The rows' weights, or None if each is 1."""
        return None if (self.labels.weights == 1).all() else self.labels.weights

    def predictions(
        self, rows: Ints, predicted: Ints, probabilities: Floats | None = None
    ) -> Predictions:
        """Put answers for `rows` beside their labels and weights."""
        classes, truth = self.labels.classes, self.labels.codes[rows]
        weights = None if self.weights is None else self.weights[rows]
        return Predictions(classes, truth, predicted, None, probabilities, rows, weights)

    def truths(self, rows: Ints) -> Predictions:
        """The labels and weights of `rows`, as perfect answers."""
        return self.predictions(rows, self.labels.codes[rows])

    @property
    def is_constrained(self) -> bool:
        return self.groups is not None or self.times is not None

    def take(self, rows: Ints) -> "RowMetadata":
        """Copies of one row, as in a bootstrap sample, become a group."""
        repeated = self.groups is None and np.bincount(rows).max() > 1
        groups = self.units[rows] if repeated or self.groups is not None else None
        times = None if self.times is None else self.times[rows]
        return RowMetadata(self.labels.take(rows), groups, times, self.gap)

    def split(self, train: Ints, test: Ints) -> Split:
        """In time order, training keeps only the labels that are known before every test row."""
        if self.times is not None:
            train = train[self.times[train] < self.times[test].min() - self.gap]
        return Split(train, test)


@dataclass(frozen=True, eq=False)
class LazySplits(Sequence[Split]):
    """Splits made when asked for, since thousands of them would not fit in memory."""

    n_splits: int
    make: Callable[[int], Split]

    def __len__(self) -> int:
        return self.n_splits

    def __getitem__(self, number: Any) -> Any:
        return self.make(range(self.n_splits)[number])


def seed_of(random_state: Any) -> int:
    rules.SEED.check("random_state", random_state)
    return as_seed(random_state)


def splits_from(cv: Any, rows: RowMetadata, X: Any, seed: int = 0, repeats: int = 1) -> list[Split]:
    """`cv` is None, a count, a scikit-learn splitter, or (train, test) pairs."""
    if cv is None or isinstance(cv, Integral):
        return k_fold(rows, _DEFAULT_FOLDS if cv is None else int(cv), seed, repeats)
    splits = given_splits(_pairs(cv, rows, X), len(rows))
    if all(_holds(split, rows) for split in splits):
        return _trainable([rows.split(split.train, split.test) for split in splits])
    warn(
        f"The splits of {type(cv).__name__} would part a group or train on later rows, so folds "
        "that do neither are used instead. Give cv a number to ask for these.",
        DataWarning,
        stacklevel=4,
    )
    return k_fold(rows, max(2, len(splits)), seed)


def own_splits(
    folds: Any, rows: RowMetadata, X: Any, groups: Any, numbers: RowNumbers | None
) -> list[Split]:
    """A study's splits from a splitter, (train, test) pairs, or each row's fold.

    `X` and `groups` are as the user gave them, so that a splitter splits as it would for her.
    """
    folds = list(folds) if isinstance(folds, Iterator) else folds
    first = folds[0] if isinstance(folds, list | tuple) and folds else None
    if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(first, list | tuple)):
        folds = _of_folds(fold_names(folds, len(rows), numbers), rows.times)
    # A splitter may go by the rows as they are, or take their order for that of time.
    for view in (replace(rows, groups=groups, times=None), rows):
        pairs = islice(_pairs(folds, view, X), _MOST_OWN_SPLITS + 1)
        given = given_splits(pairs, len(rows), "folds")
        splits = [Split(np.unique(split.train), np.unique(split.test)) for split in given]
        is_sound = all(_holds(split, rows) for split in splits)
        if is_sound or rows.times is None or not hasattr(folds, "split"):
            break
    fault: tuple[str | Setting, ...] = ()
    if len(splits) > _MOST_OWN_SPLITS:
        fault = (f"gives more than {_MOST_OWN_SPLITS} splits. Give fewer, and larger ones.",)
    elif any(np.isin(split.test, split.train).any() for split in splits):
        fault = ("trains on rows that it also tests. Keep the two sides of a split apart.",)
    elif not all(_holds(split, replace(rows, times=None)) for split in splits):
        fault = "parts a group, which ", Setting("groups"), " forbids. Leave one of them out."
    elif not is_sound:
        fault = "trains on later rows, which ", Setting("time"), " forbids. Leave one of them out."
    if fault:
        raise ValueError(Message(Setting("fold_column" if numbers else "folds"), " ", *fault))
    return _trainable([rows.split(split.train, split.test) for split in splits])


def _of_folds(names: np.ndarray, times: Floats | None) -> Iterator[Split]:
    """Each fold is tested after training on the others, or in time order on the earlier ones."""
    distinct, folds = np.unique(names, return_inverse=True)
    tested = np.flatnonzero(~np.isin(distinct, _NEVER_TESTED))
    starts = np.full(len(distinct), np.inf)
    if times is not None:
        np.minimum.at(starts, folds, times)
    for fold in tested[np.argsort(starts[tested], kind="stable")]:
        train = np.flatnonzero((folds != fold) & (starts[folds] <= starts[fold]))
        if len(train):
            yield Split(train, np.flatnonzero(folds == fold))


def _pairs(cv: Any, rows: RowMetadata, X: Any) -> Any:
    if not hasattr(cv, "split"):
        return cv
    if rows.times is None:
        return cv.split(X, rows.labels.classes[rows.labels.codes], rows.groups)
    order = np.argsort(rows.times, kind="stable")  # Splitters take the rows' order for time's.
    ordered = rows.take(order)
    pairs = cv.split(order[:, None], ordered.labels.codes, ordered.groups)
    return (Split(np.sort(order[train]), np.sort(order[test])) for train, test in pairs)


def _trainable(splits: list[Split]) -> list[Split]:
    """Those to which a gap has left some training rows."""
    if not (kept := [split for split in splits if len(split.train)]):
        raise ValueError(Message(Setting("gap"), " leaves no rows to train on. Shorten it."))
    return kept


def given_splits(pairs: Any, n_rows: int, name: str = "cv") -> list[Split]:
    """Check (train, test) pairs of positions or masks."""
    everything = np.arange(n_rows)
    try:
        splits = [
            pair if isinstance(pair, Split) else Split(*(everything[np.asarray(p)] for p in pair))
            for pair in pairs
        ]
    except (TypeError, IndexError) as error:
        raise ValueError(
            f"{name} must be a count, a splitter, or (train, test) pairs of row positions: {error}"
        ) from error
    if not splits or not all(len(split.train) and len(split.test) for split in splits):
        raise ValueError(f"{name} gives no split, or one with an empty side. Check the splitter.")
    return splits


def k_fold(rows: RowMetadata, n_folds: int, seed: int, repeats: int = 1) -> list[Split]:
    """In time order there is one block more, which only trains, and each fold follows the last."""
    rules.whole(2).check("cv, as a number of folds,", n_folds)
    forward = rows.times is not None
    splits = []
    for repeat in range(repeats):
        count = min(n_folds + forward, len(rows))
        folds = assign_folds(rows.labels, count, seed + (repeat << 32), rows.groups, rows.times)
        for fold in range(forward, folds.max() + 1):
            train = np.flatnonzero(folds < fold if forward else folds != fold)
            splits.append(rows.split(train, np.flatnonzero(folds == fold)))
    return _trainable(splits)


def holdout(rows: RowMetadata, share: float, seed: int, repeats: int = 1) -> list[Split]:
    """Stratified where the classes allow; with times, the latest rows are held out."""
    from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit

    rules.number(0, 1).check("test_size", share)
    if rows.times is not None:
        blocks = assign_folds(rows.labels, _TIME_STEPS, seed, rows.groups, rows.times)
        earlier = np.cumsum(np.bincount(blocks))[:-1] / len(rows)
        tested = blocks > np.abs(1 - earlier - share).argmin()
        return [rows.split(np.flatnonzero(~tested), np.flatnonzero(tested))]
    n_units = _count_units(rows)
    n_tested = min(int(np.ceil(share * n_units - 1e-9)), n_units - 1)
    counts = rows.labels.counts
    splitter = ShuffleSplit
    if rows.groups is not None:
        splitter = GroupShuffleSplit
    elif counts.min() > 1 and min(n_tested, n_units - n_tested) >= len(counts):
        splitter = StratifiedShuffleSplit
    codes = rows.labels.codes
    pairs = splitter(repeats, test_size=n_tested, random_state=seed).split(
        codes, codes, rows.groups
    )
    return [Split(np.sort(train), np.sort(test)) for train, test in pairs]


def leave_each_out(rows: RowMetadata) -> LazySplits:
    return LazySplits(_count_units(rows), partial(_without_unit, rows.units))


def bootstrap(rows: RowMetadata, seed: int, repeats: int, *, test_all: bool) -> LazySplits:
    """Draw rows, or whole groups, with replacement; test on all rows or on those not drawn."""
    _count_units(rows)
    return LazySplits(repeats, partial(_resampled, rows.units, seed, test_all))


def drawn_with_replacement(units: Ints, random: np.random.Generator) -> Ints:
    """Positions of a bootstrap sample of units numbered from 0. It leaves at least one out."""
    n_units = units.max() + 1
    while True:
        draws = np.bincount(random.integers(n_units, size=n_units), minlength=n_units)
        if not draws.all() or n_units == 1:
            return np.repeat(np.arange(len(units)), draws[units])


def _resampled(units: Ints, seed: int, test_all: bool, number: int) -> Split:
    train = drawn_with_replacement(units, np.random.default_rng([seed, number]))
    return Split(train, np.flatnonzero(test_all | (np.bincount(train, minlength=len(units)) == 0)))


def _without_unit(units: Ints, unit: int) -> Split:
    return Split(np.flatnonzero(units != unit), np.flatnonzero(units == unit))


def _count_units(rows: RowMetadata) -> int:
    if not rows.units.any():
        raise ValueError("Every row is in one group, so none can be held out. Use finer groups.")
    return int(rows.units.max()) + 1


def _holds(split: Split, rows: RowMetadata) -> bool:
    if rows.groups is not None and np.isin(rows.groups[split.test], rows.groups[split.train]).any():
        return False
    if rows.times is None:
        return True
    trained, start = rows.times[split.train], rows.times[split.test].min()
    return bool(trained.min() < start >= trained.max())
