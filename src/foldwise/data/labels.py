"""Class labels as codes, with row weights."""

import re
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from foldwise.data.category_codes import category_codes
from foldwise.data.class_limits import FEW_CLASSES
from foldwise.data.spelling import is_missing
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import DataWarning, counted, listed, suggestion, warn

_NUMERAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_TRUTH_VALUES = {"false": 0, "true": 1}


@dataclass(frozen=True, eq=False)
class Labels:
    """Each row's class and weight.

    `codes` are positions in `classes`, which are sorted unless a study has an order for them.
    `positions` are the rows' places in the caller's X, or None for all of X in order.
    """

    classes: np.ndarray
    codes: Ints
    weights: Floats
    positions: Ints | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.classes, self.codes, self.weights, self.positions)

    @property
    def rows(self) -> Ints:
        return np.arange(len(self)) if self.positions is None else self.positions

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=self.n_classes)

    @property
    def class_totals(self) -> Floats:
        return np.bincount(self.codes, self.weights, self.n_classes).astype(np.float64)

    def by_class(self, amounts: Floats) -> Any:
        """A sparse (classes, rows) matrix, whose product with rows adds them up by class."""
        starts = np.arange(len(self) + 1)
        return sparse.csc_array((amounts, self.codes, starts), (self.n_classes, len(self)))

    def take(self, rows: Ints | slice) -> "Labels":
        return Labels(self.classes, self.codes[rows], self.weights[rows], self.rows[rows])

    def reordered(self, old_codes: Ints) -> "Labels":
        """The same labels, with the classes in the order of `old_codes`."""
        codes = np.argsort(old_codes)[self.codes]
        return replace(self, classes=self.classes[old_codes], codes=codes)

    def reweighted(self, class_weight: Any) -> "Labels":
        """Multiply in None, "balanced" or a mapping of class to weight."""
        if class_weight is None:
            return self
        if isinstance(class_weight, Mapping):
            factors = per_class(class_weight, self.classes, "class_weight", default=1.0)
        else:
            totals = self.class_totals
            shares = totals * np.count_nonzero(totals) / totals.sum()
            factors = np.divide(1.0, shares, out=np.zeros_like(shares), where=shares > 0)
        return replace(self, weights=self.weights * factors[self.codes])

    def without_absent_classes(self) -> tuple["Labels", Ints]:
        """Return labels over the classes that occur, and those classes' old codes."""
        occurs = self.counts > 0
        present = np.flatnonzero(occurs)
        if occurs.all():
            return self, present
        codes = (np.cumsum(occurs) - 1)[self.codes]
        return replace(self, classes=self.classes[present], codes=codes), present


def as_labels(y: Any, n_rows: int, sample_weight: Any = None, classes: Any = None) -> Labels:
    """Check and encode `y`. `classes` fixes the classes and their order, as a model has them."""
    if isinstance(y, Labels):
        return y
    found, codes = coded_labels(y)
    if len(codes) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {counted(n_rows, 'row')} and y has "
            f"{counted(len(codes), 'label')}. Give one label for each row."
        )
    if classes is not None:
        known = label_values(classes)
        codes = np.array([class_code(label, known, "y") for label in found], dtype=np.int64)[codes]
        found = known
    return Labels(found, codes, _checked_weights(sample_weight, n_rows))


def coded_labels(y: Any) -> tuple[np.ndarray, Ints]:
    """`distinct_labels` of any kind of `y`."""
    if not isinstance(y, np.ndarray) and nw.dependencies.is_into_series(y):
        coded = category_codes(nw.from_native(y, series_only=True))
        if coded and coded[0].dtype == object and coded[1].min(initial=0) >= 0:
            with suppress(ValueError):  # The other way says which rows are at fault.
                classes, places = distinct_labels(coded[0])
                return classes, places.take(coded[1])
    return distinct_labels(label_values(y))


def label_values(y: Any) -> np.ndarray:
    """`y` as a flat array, with each label as it was given."""
    if y is None:
        raise ValueError("Classification requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError(
            f"y takes a label for each row, not a column's name. Pass X[{y!r}] as y, and leave "
            "that column out of X."
        )
    if not isinstance(y, np.ndarray) and nw.dependencies.is_into_series(y):
        series = nw.from_native(y, series_only=True)
        is_zoned = getattr(series.dtype, "time_zone", None)  # NumPy's moments have no zone.
        y = np.array(series.to_list(), dtype=object) if is_zoned else series.to_numpy()
    elif isinstance(y, list | tuple) and len({isinstance(label, str) for label in y}) > 1:
        y = np.array(y, dtype=object)  # Or NumPy would merge 1 and "1".
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c":
        return y
    from sklearn.utils import column_or_1d  # Slow to import, and a file's labels never need it.

    return column_or_1d(y, warn=True)


def distinct_labels(values: np.ndarray) -> tuple[np.ndarray, Ints]:
    """Return the sorted classes and each row's code, refusing missing and continuous labels."""
    if values.dtype.kind == "O":
        objects = values.tolist()
        try:
            distinct = _in_order(set(objects))
        except TypeError:
            raise ValueError("Unknown label type: each label must be one plain value.") from None
        code_of = {label: code for code, label in enumerate(distinct)}
        classes = np.fromiter(distinct, dtype=object, count=len(distinct))
        codes = np.fromiter(map(code_of.__getitem__, objects), np.int64, len(objects))
    elif values.dtype.kind in "iu" and len(values) and 0 <= values.min() <= values.max() < 2**16:
        codes = values.astype(np.int64)
        occurs = np.bincount(codes) > 0  # Counting beats sorting.
        classes = np.flatnonzero(occurs).astype(values.dtype)
        codes = codes if occurs.all() else (np.cumsum(occurs) - 1)[codes]
    else:
        classes, codes = np.unique(values, return_inverse=True)
    _refuse_unusable(classes, codes)
    return classes, codes.astype(np.int64, copy=False)


def require_two_classes(labels: Labels, target: str | None = None) -> None:
    present = labels.classes[labels.counts > 0]
    if len(present) < 2:
        raise ValueError(
            f"{f'Column {target!r}' if target else 'The target'} holds one class, "
            f"{listed(present)}, so there is nothing to tell apart. Choose another target, or add "
            "rows of a second class."
        )


def require_two_weighted_classes(given: Labels, kept: Labels) -> None:
    """`kept` is what remains of `given` without its rows of weight zero, or its absent classes."""
    if kept.n_classes < 2:
        require_two_classes(given)
        raise ValueError(
            "At most one class has a weight above zero, so there is nothing to tell apart. Give a "
            "second class some weight in sample_weight or class_weight."
        )


def class_code(label: Any, classes: np.ndarray, option: str) -> int:
    """Find a class by its value, or else by its spelling, as a command line gives it."""
    [code] = matching_codes([label], classes)
    if code < 0:
        raise ValueError(
            f"{option} names {str(label)!r}, which is not a class. {suggestion(label, classes)}"
        )
    return int(code)


def matching_codes(labels: Iterable[Any], classes: np.ndarray) -> Ints:
    """Each label's class, or -1. Failing its value, 1 finds "1" or "+1", and True finds "TRUE"."""
    labels = list(labels)
    codes = np.full(len(labels), -1)
    for key in (_itself, str, label_meaning):
        code_of: dict[Hashable, int] = {}
        for code, known in enumerate(classes):
            code_of[key(known)] = -1 if key(known) in code_of else code  # -1: it could be either.
        for at in np.flatnonzero(codes < 0):
            codes[at] = code_of.get(key(labels[at]), -1)
        if (codes >= 0).all():
            break
    return codes


def accuracy(classes: np.ndarray, predicted: Ints, y: Any, sample_weight: Any) -> float:
    """The share of predicted codes that match `y`, whose labels may be of another type."""
    labels = as_labels(y, len(predicted), sample_weight)
    codes = matching_codes(labels.classes, classes)
    if (codes < 0).all():
        warn(
            f"None of the labels {listed(labels.classes)} is among the classes {listed(classes)}, "
            "so every row counts as wrong. Give the labels as they were in training.",
            DataWarning,
            stacklevel=3,
        )
    return float(np.average(codes[labels.codes] == predicted, weights=labels.weights))


def default_positive(classes: np.ndarray) -> int:
    """The last class, but the greatest where all are numbers written as text: +1, not -1."""
    are_numerals = all(isinstance(label, str) and _NUMERAL.fullmatch(label) for label in classes)
    if not are_numerals or list(classes) != sorted(classes):  # Another order is the user's own.
        return len(classes) - 1
    return max(range(len(classes)), key=lambda code: (Decimal(classes[code]), code))


def per_class(
    amounts: Mapping[Any, Any], classes: np.ndarray, option: str, default: float
) -> Floats:
    """Spread a mapping of class to a non-negative amount over all the classes."""
    spread = np.full(len(classes), default)
    known = {*classes.tolist(), *map(str, classes)}
    covers_all = sum(label in known for label in amounts) >= len(classes)
    for label, amount in amounts.items():
        if covers_all and label not in known:  # A fold may lack a class; that is no typo.
            continue
        if not isinstance(amount, int | float | np.number) or not 0 <= amount < np.inf:
            raise ValueError(f"{option} gives {amount!r} for {label!r}. Use a number of 0 or more.")
        spread[class_code(label, classes, option)] = amount
    return spread


def _itself(label: Any) -> Hashable:
    return label if isinstance(label, Hashable) else None


def label_meaning(label: Any) -> Hashable:
    """The number, truth value or moment that a label spells, or else its text."""
    text = str(label).strip()
    if _NUMERAL.fullmatch(text):
        return Decimal(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return _TRUTH_VALUES.get(text.casefold(), text)


def _in_order(labels: set[Any]) -> list[Any]:
    """Labels of one type keep its own order, as in scikit-learn: (2, 10] comes before (10, 20]."""
    if len(set(map(type, labels))) == 1:
        with suppress(TypeError):
            return sorted(labels)
    return sorted(labels, key=_label_order)


def _label_order(label: Any) -> tuple[bool, Any]:
    is_number = isinstance(label, int | float | np.number | np.bool_)
    return (not is_number, label if is_number else str(label))


def _refuse_unusable(classes: np.ndarray, codes: Ints) -> None:
    labels = classes.tolist()
    missing = [
        code
        for code, label in enumerate(labels)
        if not isinstance(label, str) and is_missing(label)
    ]
    if missing:
        rows = np.flatnonzero(np.isin(codes, missing))
        raise ValueError(
            f"Input y contains NaN or None in {counted(len(rows), 'row')}, first in row "
            f"{rows[0] + 1:,}. Label those rows, or leave them out."
        )
    floats = [label for label in labels if isinstance(label, float)]
    if any(np.isinf(label) for label in floats):
        raise ValueError("Input y contains infinity. Label those rows, or leave them out.")
    # A few fractional labels that each recur, such as half-star ratings, are classes.
    if any(not label.is_integer() for label in floats) and len(labels) > min(
        FEW_CLASSES, len(codes) / 2
    ):
        raise ValueError(
            f"Unknown label type: continuous. The target has {len(labels):,} different numbers, "
            f"such as {listed(floats[:3])}. Group them into classes, or use a regression tool."
        )


def _checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}. Give one weight for each row.")
    if not np.all((weights >= 0) & np.isfinite(weights)):
        raise ValueError("sample_weight holds a negative or non-finite value. Use 0 or more.")
    if not weights.any():
        raise ValueError("Every sample weight is zero. Give at least one row a non-zero weight.")
    return weights


def _unpickled(classes: np.ndarray, *arrays: Any) -> Labels:
    # Arrays can arrive read-only, for which every kernel would be compiled again.
    given = (array for array in arrays if array is not None)
    return Labels(classes, *(np.require(array, requirements=["C", "W"]) for array in given))
