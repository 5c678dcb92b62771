"""Whether a time budget holds, outputs included, on tables of awkward shapes.

python benchmarks/overrun.py
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import foldwise as fw
import harness

# Rows, columns, classes and the budget in seconds.
CASES = [(20_000, 20, 500, 20), (5_000, 2_500, 2, 10), (5_000, 2_500, 10, 10), (200_000, 50, 2, 10)]


def table(n_rows, n_columns, n_classes):
    random = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = random.normal(size=(n_rows, n_columns))
    X[:, :20] += random.normal(0, 0.8 if n_classes > 2 else 0.3, (n_classes, 20))[y]
    return X, y


def measured(n_rows, n_columns, n_classes, budget):
    X, y = table(n_rows, n_columns, n_classes)
    with tempfile.TemporaryDirectory() as out:
        started = time.monotonic()
        study = fw.compare(X, y, budget=budget, out=out, progress=False)
        seconds, size = time.monotonic() - started, Path(out, "model.fw").stat().st_size
    shape = f"{n_rows:,} x {n_columns:,}, {n_classes} classes"
    return [
        shape,
        budget,
        f"{seconds:.1f}",
        f"{size / 1e6:.1f}",
        study.winner,
        f"{study.estimate.value:.3f}",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for n_classes in (2, 3):  # Load the kernels.
        measured(300, 30, n_classes, 5)
    header = ["Table", "Budget, s", "Took, s", "Model, MB", "Winner", "Accuracy"]
    harness.print_table(header, [measured(*case) for case in CASES])
