"""The columns of a scored file: those kept from the input, and the model's answers."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from foldwise.io.names import unused
from foldwise.io.writers import holds_types, is_sheet, with_native_cells
from foldwise.model.batch import Batch, FileRows, Scored
from foldwise.model.conformal import spelt_sets
from foldwise.schema.kept_numbers import KeptNumbers


def with_kept_columns(rows: FileRows, keeps_all: bool, out: Path | None) -> Iterator[Batch]:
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


def scored_frame(
    scored: Scored, classes: np.ndarray, cutoff: float | None, further: dict[str, pl.Series]
) -> pl.DataFrame:
    """The kept columns, `prediction`, each `p_<class>`, `set` by a `cutoff`, and any `further`."""
    spelt = classes if classes.dtype.kind in "biuf" else [str(label) for label in classes]
    columns = {"prediction": pl.Series(spelt).gather(scored.codes)}
    for label, column in zip(classes, scored.probabilities.T, strict=True):
        columns[unused(f"p_{label}", columns)] = pl.Series(np.ascontiguousarray(column))
    if cutoff is not None:
        columns["set"] = spelt_sets(scored.probabilities >= cutoff, classes)
    columns |= further
    kept: dict[str, pl.Series] = {}
    for name, values in scored.batch.beside.items():
        kept[unused(name, kept, columns)] = values
    return pl.DataFrame(kept | columns)
