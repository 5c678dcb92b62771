"""held_out.csv: each row's held-out answer, with the labels most worth checking first."""

import csv
from pathlib import Path

import numpy as np
import polars as pl

from foldwise.evaluation.metrics.predictions import row_positions
from foldwise.io.writers import is_formula
from foldwise.study.results.outcome import Outcome


def write_held_out(outcome: Outcome, path: Path) -> None:
    """Rows are numbered as in the report: as in their file, or else from 1."""
    said, numbers = outcome.held_out[0], outcome.problem.origin.row_numbers
    rows, probabilities = row_positions(said), np.asarray(said.probabilities)
    names = [str(label).encode(errors="backslashreplace").decode() for label in said.classes]
    text = pl.Series(names)
    text = ("'" + text).zip_with(is_formula(text), text)  # A spreadsheet then shows it as text.
    frame = pl.DataFrame(
        {
            "row": numbers.at(rows) if numbers else rows + 1,
            "truth": text.gather(said.truth),
            "prediction": text.gather(said.predicted),
        }
    )
    order = np.lexsort((rows, probabilities[np.arange(len(said)), said.truth]))
    with path.open("w", encoding="utf-8", newline="") as file:
        header = [*frame.columns, *(f"p_{name}" for name in names)]
        csv.writer(file, lineterminator="\n").writerow(header)
    with path.open("ab") as file:
        frame = frame.hstack(pl.DataFrame(probabilities.astype(np.float32), orient="row"))
        frame[order].write_csv(file, include_header=False)
