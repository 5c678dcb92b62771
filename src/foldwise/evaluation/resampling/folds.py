"""Dealing rows into folds: by class, by whole groups, or in time order."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from foldwise.data.labels import Labels
from foldwise.data.row_numbers import RowNumbers
from foldwise.data.spelling import is_missing
from foldwise.data.splits import stratified_folds
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Message, Setting, counted
from foldwise.schema.cells import RawColumn, series_cells
from foldwise.schema.frames import as_instants, memory_context
from foldwise.schema.infer import infer

_SPAN = re.compile(r"0|(\d+\.?\d*) ?(s|seconds?|min|minutes?|h|hours?|d|days?|w|weeks?)")
_DAYS_IN = {"s": 1 / 86_400, "m": 1 / 1_440, "h": 1 / 24, "d": 1, "w": 7}


def assign_folds(
    labels: Labels,
    n_folds: int,
    seed: int,
    groups: Ints | None = None,
    times: Floats | None = None,
) -> Ints:
    """Return each row's fold, from 0. No fold is empty, so there may be fewer than asked.

    A group is never parted. With `times`, folds are blocks in time order and equal times are never
    parted. With both, groups are ordered by their first time, so a long-lived group can reach past
    the start of a later fold: `RowMetadata.split` keeps those rows from training.
    """
    random = np.random.default_rng(seed)
    if groups is not None:
        distinct, groups = np.unique(groups, return_inverse=True)
        _require_two(len(distinct), "Every row is in one group", "Group by something finer.")
    if times is not None:
        return _time_blocks(times, groups, n_folds)
    if groups is not None:
        return _group_folds(labels, groups, n_folds, random)
    _require_two(len(labels), "There is only one row", "Add more rows.")
    return stratified_folds(labels.codes, n_folds, random)


def group_codes(groups: Any, n_rows: int, numbers: RowNumbers | None = None) -> Ints | None:
    """Number the user's groups from 0, in order of first appearance. None stays None."""
    if groups is None:
        return None
    cells = one_per_row(groups, n_rows, "groups")
    if cells.dtype.kind == "O":
        objects = cells.tolist()
        code_of = {group: code for code, group in enumerate(dict.fromkeys(objects))}
        codes = np.fromiter(map(code_of.__getitem__, objects), np.int64, n_rows)
        _refuse_missing(
            np.array([is_missing(group) for group in code_of])[codes], "group", groups, numbers
        )
        return codes
    _refuse_missing(cells != cells, "group", groups, numbers)
    _, firsts, codes = np.unique(cells, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]


def time_values(time: Any, n_rows: int, numbers: RowNumbers | None = None) -> Floats | None:
    """Read numbers, dates or ISO text as numbers in time order. None stays None."""
    if time is None:
        return None
    values = as_instants(one_per_row(time, n_rows, "time"))
    _refuse_missing(~np.isfinite(values), "time", time, numbers)
    return values


def gap_length(gap: Any, time: Any, n_rows: int) -> tuple[float, str | float]:
    """A gap in the units of `time_values`, and as it would be typed."""
    cells = one_per_row(time, n_rows, "time")
    if infer(RawColumn("time", cells, memory_context())).column.kind == "numeric":
        with suppress(TypeError, ValueError):
            if not isinstance(gap, bool | np.timedelta64) and 0 <= float(gap) < np.inf:
                return float(gap), float(gap)
        wanted = "The time is a number, so ", " must be a number of 0 or more in the same unit"
    else:
        days = -1.0
        if isinstance(gap, timedelta | np.timedelta64):
            with suppress(TypeError):  # Months and years have no one length.
                days = float(np.timedelta64(gap) / np.timedelta64(1, "D"))
        elif found := _SPAN.fullmatch(str(gap).strip().lower()):
            days = float(found[1] or 0) * _DAYS_IN[(found[2] or "d")[0]]
        if days >= 0:
            return days, f"{np.format_float_positional(days, trim='-')}d"
        wanted = "The time is a date, so ", " must be a length such as 30d, 2w, 12h or 15min"
    raise ValueError(Message(wanted[0], Setting("gap"), f"{wanted[1]}, not {gap!r}."))


def fold_names(folds: Any, n_rows: int, numbers: RowNumbers | None = None) -> np.ndarray:
    """Each row's fold as text."""
    names = one_per_row(folds, n_rows, "folds")
    _refuse_missing(np.array([*map(is_missing, names.tolist())]), "fold", folds, numbers)
    return names.astype(str)


def _group_folds(labels: Labels, groups: Ints, n_folds: int, random: np.random.Generator) -> Ints:
    """Large groups first, each to the fold that has least of the class that marks it most."""
    sizes = np.bincount(groups)
    pairs, rows = np.unique(groups * labels.n_classes + labels.codes, return_counts=True)
    owners, codes = np.divmod(pairs, labels.n_classes)
    by_share = np.lexsort((rows / labels.counts[codes], owners))
    marks = codes[by_share[np.cumsum(np.bincount(owners)) - 1]]
    order = np.argsort(-sizes * random.uniform(1, 2, len(sizes)))  # Jittered, so repeats differ.

    totals = [0] * n_folds
    loads = [[0] * n_folds for _ in range(labels.n_classes)]
    folds = np.empty(len(sizes), dtype=np.int64)
    for group, size, mark in zip(
        *(a.tolist() for a in (order, sizes[order], marks[order])), strict=True
    ):
        fold = min(zip(loads[mark], totals, range(n_folds), strict=True))[2]
        loads[mark][fold] += size
        totals[fold] += size
        folds[group] = fold
    return folds[groups]


def _time_blocks(times: Floats, groups: Ints | None, n_folds: int) -> Ints:
    cause, remedy = "Every row has the same time", "Give a finer time, or leave it out."
    if groups is not None:
        starts = np.full(groups.max() + 1, np.inf)
        np.minimum.at(starts, groups, times)
        times = starts[groups]
        cause, remedy = "Every group starts at the same time", "Use the groups or the time alone."
    _, moments, sizes = np.unique(times, return_inverse=True, return_counts=True)
    _require_two(len(sizes), cause, remedy)
    done = np.concatenate([[0], np.cumsum(sizes)])
    cuts = [0]
    for left in range(min(n_folds, len(sizes)), 1, -1):
        aim = done[cuts[-1]] + (len(times) - done[cuts[-1]]) / left
        nearest = int(np.abs(done - aim).argmin())
        cuts.append(min(max(nearest, cuts[-1] + 1), len(sizes) - left + 1))
    return np.searchsorted(cuts[1:], moments, side="right")


def _require_two(count: int, cause: str, remedy: str) -> None:
    if count < 2:
        raise ValueError(f"{cause}, so no rows can be held out. {remedy}")


def one_per_row(values: Any, n_rows: int, option: str) -> np.ndarray:
    if isinstance(values, str):
        raise ValueError(f"{option} takes a value for each row, not a name. Pass X[{values!r}].")
    if nw.dependencies.is_into_series(values):
        values = series_cells(nw.from_native(values, series_only=True))
    cells = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{option} has shape {cells.shape}, and X has {counted(n_rows, 'row')}. "
            "Give one value for each row."
        )
    return cells.ravel()


def _refuse_missing(
    missing: np.ndarray, noun: str, column: Any, numbers: RowNumbers | None
) -> None:
    """With `numbers`, the column is a file's, and has a name."""
    if missing.any():
        first = int(missing.argmax())
        subject = f"{noun} in {column.name!r}" if numbers else noun
        place = f"{numbers.unit} {numbers.at(first):,}" if numbers else f"row {first + 1:,}"
        raise ValueError(
            f"The {subject} is missing in {counted(int(missing.sum()), 'row')}, first in {place}. "
            "Fill it in, or leave those rows out."
        )
