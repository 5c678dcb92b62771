"""The columns of a scored file: those kept from the input, and the model's answers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.io.names import unused
from foldwise.io.writers import Destination, holds_types, is_sheet, with_native_cells
from foldwise.model.batch import Batch, FileRows, Scored
from foldwise.model.decision import likeliest_codes
from foldwise.schema.kept_numbers import KeptNumbers


def with_kept_columns(rows: FileRows, keeps_all: bool, out: Destination) -> Iterator[Batch]:
    """The file's batches, with all its columns or those asked for `beside` them, fit for `out`."""
    numbers = KeptNumbers(rows.schema)
    for raw, names in rows:
        batch, names = rows.batch(raw), raw.frame.columns if keeps_all else names
        is_native = is_sheet(out) and raw.native is not None
        if holds_types(out) and not is_native:
            kept = {name: numbers.paired(raw, name, rows.context) for name in names}
        else:
            frame = with_native_cells(raw) if is_native else raw.frame
            kept = {name: frame[name] for name in names}
        yield replace(batch, beside=kept)


def answer_columns(
    scored: Scored, classes: np.ndarray, n_top: int | None, least: float | None
) -> dict[str, pl.Series]:
    """`prediction`, then each `p_<class>`, or else the `n_top` likeliest as `class_1`, `p_1`, ...

    A prediction whose probability is under `least` is null.
    """
    spelt = pl.Series(classes if classes.dtype.kind in "biuf" else [*map(str, classes)])
    chances, rows = scored.probabilities, np.arange(len(scored.codes))
    columns = {"prediction": spelt.gather(scored.codes)}
    if least is not None:
        is_sure = pl.Series(chances[rows, scored.codes] >= least)
        columns["prediction"] = pl.select(pl.when(is_sure).then(columns["prediction"])).to_series()
    if n_top is None:
        for label, column in zip(classes, chances.T, strict=True):
            columns[unused(f"p_{label}", columns)] = pl.Series(np.ascontiguousarray(column))
        return columns
    for place, codes in enumerate(likeliest_codes(chances, n_top).T, 1):
        columns[f"class_{place}"] = spelt.gather(np.ascontiguousarray(codes))
        columns[f"p_{place}"] = pl.Series(chances[rows, codes])
    return columns
