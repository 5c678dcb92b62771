"""A source's rows: all of them if they fit in memory, or else a sample drawn in one pass.

Every row gets a random key, and the rows of the lowest keys are kept, in the source's order. So the
sample is spread evenly over time. A group's rows share a key, and a rare class keeps rows of higher
keys too, which then count for less.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from foldwise.data.class_limits import CLASS_LIMIT
from foldwise.data.table import Column
from foldwise.io.batch import RawBatch, spelt_out
from foldwise.io.context import ReadContext
from foldwise.io.names import find_column
from foldwise.io.options import ReadOptions, Source
from foldwise.io.sources import read_batches, read_whole
from foldwise.runtime.arrays import Bools, Floats, Ints
from foldwise.runtime.memory import TooLargeError, spare_memory
from foldwise.runtime.messages import Finding
from foldwise.runtime.progress import Progress
from foldwise.runtime.urls import is_url
from foldwise.schema.targets import labels_of, refuse_unfit_target

# What a study on two threads takes for each row.
_BYTES_A_CELL, _BYTES_A_CLASS, _BYTES_A_CHARACTER = 72, 224, 6
_SHORT_TEXT, _ROWS_MEASURED = 24, 100
_MOST_CLASSES_COUNTED = 100  # A column of more is seldom a target at all.
_MOST_ROWS = 500_000
_RARE_SHARE = 0.01
_FEWEST_GROUPS = 200
_SECONDS_BETWEEN_LINES = 10


class Sampling(NamedTuple):
    """How to sample a table that does not fit. A study needs twice the memory of one fit."""

    seed: int = 0
    is_for_study: bool = False
    shows_progress: bool = False


@dataclass(frozen=True, eq=False)
class Sample:
    """How some rows stand to the source that they were drawn from.

    n_rows : the source's, with the unlabelled ones.
    classes, counts : the source's labels as text, and how many rows have each.
    codes : each drawn row's place among `classes`.
    weights : how many rows each drawn row stands for.
    is_typical : whether a row would have been drawn whatever its class.
    weight_column, mean_weight : those of the user's own weights.
    findings : what is noticed in later passes over the source.
    """

    source: Source
    options: ReadOptions
    sampling: Sampling
    n_rows: int
    classes: list[str]
    counts: Ints
    codes: Ints
    weights: Floats
    is_typical: Bools
    has_whole_groups: bool
    weight_column: Column | None = None
    mean_weight: float = 1.0
    findings: dict[tuple[str, str | None], Finding] = field(default_factory=dict)

    @property
    def oversampled(self) -> list[str]:
        return sorted(self.classes[code] for code in np.unique(self.codes[~self.is_typical]))


def read_rows(
    source: Source,
    given: ReadContext,
    target: str | int | None,
    group: str | None,
    sampling: Sampling | None,
) -> tuple[RawBatch, ReadContext, Sample | None]:
    """Also return the context of the reading that gave the rows.

    A pipe is never sampled, since it could not be read again.
    """
    path = None if is_url(source) else Path(source).expanduser()
    is_file = path is not None and path.is_file()
    is_pipe = source == "-" or (path is not None and path.exists() and not is_file)
    if sampling is not None and not is_pipe:
        leeway, context = 1 if sampling.is_for_study else 2, given.silent()
        is_small = not (path and is_file) or path.stat().st_size < spare_memory() / 8
        if is_small and (whole := _whole_if_it_fits(source, context, target, leeway)):
            return whole, context, None
        batch, sample, room = _drawn(source, context := given.silent(), target, group, sampling)
        if sample.n_rows > leeway * room:
            return batch, context, sample
    return read_whole(source, given), given, None


def target_name(batch: RawBatch, target: str | int | None, context: ReadContext) -> str | None:
    names = batch.frame.columns
    return batch.target if target is None else find_column(target, names, context.name)


def _whole_if_it_fits(
    source: Source, context: ReadContext, target: str | int | None, leeway: int
) -> RawBatch | None:
    batches: list[RawBatch] = []
    n_rows, room, context.streams = 0, 0.0, False
    with suppress(TooLargeError):
        for batch in read_batches(source, context):
            if not batches:
                name = target_name(batch, target, context)
                n_classes = spelt_out(batch.frame[name]).n_unique() if name else 1
                room = _rows_that_fit(_row_bytes(batch), n_classes)
            batches.append(batch)
            if (n_rows := n_rows + len(batch)) > leeway * room:
                return None
        return _joined(batches)
    return None


def _row_bytes(batch: RawBatch) -> float:
    head = batch.frame.head(_ROWS_MEASURED)
    lengths = (each.str.len_bytes().cast(pl.Int64) for each in head if each.dtype == pl.String)
    long_text = sum(int((each - _SHORT_TEXT).clip(0).sum()) for each in lengths)
    return _BYTES_A_CELL * head.width + _BYTES_A_CHARACTER * long_text / len(head)


def _rows_that_fit(row_bytes: float, n_classes: int) -> float:
    return spare_memory() / (row_bytes + _BYTES_A_CLASS * min(n_classes, _MOST_CLASSES_COUNTED))


def _drawn(
    source: Source,
    context: ReadContext,
    target: str | int | None,
    group: str | None,
    sampling: Sampling,
) -> tuple[RawBatch, Sample, float]:
    """Also return how many of the source's rows would fit."""
    progress, random = Progress(sampling.shows_progress), np.random.default_rng(sampling.seed)
    code_of: dict[str, int] = {}
    by_rows, by_groups, counts = _Reservoir(), _Reservoir(), np.zeros(0, np.int64)
    n_rows, row_bytes, said = 0, 0.0, time.monotonic()
    for batch in read_batches(source, context):
        n_rows, row_bytes = n_rows + len(batch), row_bytes or _row_bytes(batch)
        name = target_name(batch, target, context)
        labels = labels_of(batch, name, context) if name else pl.repeat("", len(batch), eager=True)
        batch, labels = batch.filter(labels.is_not_null()), labels.drop_nulls().cast(pl.String)
        for label in labels.unique(maintain_order=True):
            code_of.setdefault(label, len(code_of))
        if len(code_of) > CLASS_LIMIT:
            refuse_unfit_target(pl.Series(name, list(code_of)), context.name)
        codes = labels.replace_strict(code_of, return_dtype=pl.Int64).to_numpy()
        counts = np.pad(counts, (0, len(code_of) - len(counts)))
        counts += np.bincount(codes, minlength=len(counts))
        room = _rows_that_fit(row_bytes, len(counts))
        size = int(min(room / 4, _MOST_ROWS))
        by_rows.add(batch, random.random(len(batch)), codes, size, len(counts))
        if group is not None:
            names = spelt_out(batch.frame[find_column(group, batch.frame.columns, context.name)])
            by_groups.add(
                batch, names.hash(sampling.seed).to_numpy() / 2**64, codes, size, len(counts)
            )
        if time.monotonic() > said + _SECONDS_BETWEEN_LINES:
            progress.say(f"Drawing a sample: {n_rows:,} rows read.")
            said = time.monotonic()
    if not code_of:
        refuse_unfit_target(labels, context.name)
    for reservoir in (by_rows, by_groups)[: 1 + (group is not None)]:
        reservoir.thin(size)
    # A few large groups are better all seen in part. Folds keep them apart either way.
    has_whole_groups = (
        len(np.unique(by_groups.keys)) >= _FEWEST_GROUPS
        and len(by_groups.keys) > size / 2
        and len(np.unique(by_groups.codes)) == len(counts)
    )
    kept = by_groups if has_whole_groups else by_rows
    is_typical, n_kept = kept.keys < kept.cut, np.bincount(kept.codes, minlength=len(counts))
    is_common = np.bincount(kept.codes, ~is_typical, len(counts)) == 0
    weights = counts / n_kept
    weights[is_common] = counts[is_common].sum() / max(n_kept[is_common].sum(), 1)
    of_source = source, context.options, sampling, n_rows, list(code_of), counts
    sample = Sample(*of_source, kept.codes, weights[kept.codes], is_typical, has_whole_groups)
    return _joined(kept.batches), sample, room


class _Reservoir:
    """The rows whose `keys` are under the `cut`, or under their class's higher one."""

    def __init__(self) -> None:
        self.batches: list[RawBatch] = []
        self.keys, self.codes = np.empty(0), np.empty(0, np.int64)
        self.cut, self._class_cuts = np.inf, np.empty(0)

    def add(self, batch: RawBatch, keys: Floats, codes: Ints, size: int, n_classes: int) -> None:
        n_new = n_classes - len(self._class_cuts)
        self._class_cuts = np.append(self._class_cuts, np.full(n_new, np.inf))
        is_kept = keys < self._class_cuts[codes]
        self.batches.append(_own_rows(batch, is_kept))
        self.keys = np.append(self.keys, keys[is_kept])
        self.codes = np.append(self.codes, codes[is_kept])
        if len(self.keys) > 1.5 * size:
            self.thin(size)

    def thin(self, size: int) -> None:
        """Keep `size` rows, and enough more of each class to make it a hundredth of that."""
        keys, codes, cuts = self.keys, self.codes, self._class_cuts
        if len(keys) > size:
            self.cut = min(self.cut, np.partition(keys, size)[size])
        fewest = max(int(size * min(_RARE_SHARE, 0.25 / len(cuts))), 2)
        counts = np.bincount(codes, minlength=len(cuts))
        has_more = counts > fewest
        first_spare = np.lexsort((keys, codes))[(np.cumsum(counts) - counts + fewest)[has_more]]
        cuts[has_more] = np.maximum(keys[first_spare], self.cut)
        is_kept = keys < cuts[codes]
        parts = np.split(is_kept, np.cumsum([len(batch) for batch in self.batches]))
        for place, batch in enumerate(self.batches):
            self.batches[place] = _own_rows(batch, parts[place])
        self.keys, self.codes = keys[is_kept], codes[is_kept]


def _own_rows(batch: RawBatch, is_kept: Bools) -> RawBatch:
    """Some rows, whose long cells do not keep all the others' text in memory."""
    batch = batch.filter(pl.Series(is_kept))
    return replace(batch, frame=batch.frame.with_columns(pl.col(pl.String) + ""))


def _joined(batches: Sequence[RawBatch]) -> RawBatch:
    """Delimited text gives its first batch as text, and later ones as numbers where it can."""
    first, *rest = batches
    if not rest:
        return first
    frame = pl.concat((batch.frame for batch in rest), how="vertical_relaxed")
    top = first.frame
    with suppress(pl.exceptions.InvalidOperationError):
        top = pl.DataFrame([own.cast(later.dtype) for own, later in zip(top, frame, strict=True)])
    frame = pl.concat([top, frame], how="vertical_relaxed")
    return replace(first, frame=frame, lines=pl.concat(batch.lines for batch in batches))
