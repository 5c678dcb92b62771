"""The matrix's made-up tables: the same rows for every contender, in each kind of input."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from matrix_cells import MISSING
from scipy import sparse

SIZES = {  # Rows, columns and classes.
    "tiny": (500, 20, 2),
    "tall": (2_000_000, 28, 2),
    "wide": (5_000, 2_000, 2),
    "classes": (20_000, 28, 100),
}
MILLION = 1_000_000
_MOST_NEW_CELLS = 30_000_000  # A million wide rows would take 16 GB.
_MOST_KERNEL_ROWS = 20_000  # Every library's time grows with their square.
_VOCABULARY, _MOST_TERMS = 20_000, 100
_LEVELS = list("abcdefgh")


class Rows(NamedTuple):
    X: Any
    y: np.ndarray

    def head(self, n):
        return Rows(self.X[:n], self.y[:n])


def made_up(job, scale):
    """Training rows and new rows, as arrays or sparse matrices. `scale` shrinks large tables."""
    n_rows, width, n_classes = SIZES[job.shape]
    if {"SVC", "KernelPerceptron"} & set(job):
        n_rows = min(n_rows, _MOST_KERNEL_ROWS)
    n_rows = max(int(n_rows * scale), min(n_rows, 2000))
    is_sparse = job.input == "sparse"
    width = min(width, _MOST_TERMS) if is_sparse else width
    n_new = max(int(min(MILLION, _MOST_NEW_CELLS // width) * scale), 2000)
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=n_rows + n_new)
    X = (_texts if is_sparse else _clusters)(random, y, width, n_classes)
    if job.option == MISSING:
        X[random.integers(20, size=X.shape, dtype=np.uint8) == 0] = np.nan
    if job.option == "distribution=multinomial":
        X = abs(X)
    return Rows(X[:n_rows], y[:n_rows]), Rows(X[n_rows:], y[n_rows:])


def as_input(rows, kind):
    """In a frame, every fourth column is a category."""
    if kind == "sparse":
        return rows
    if kind.startswith("float"):
        return Rows(rows.X.astype(kind), rows.y)
    columns = {}
    for at, cells in enumerate(rows.X.T.astype(np.float64, order="C")):
        if at % 4 == 3:
            codes = np.nan_to_num(np.clip(2 * cells + 4, 0, 7), nan=-1).astype(np.int8)
            cells = pd.Categorical.from_codes(codes, _LEVELS)
        columns[f"c{at}"] = cells
    frame = pd.DataFrame(columns)
    return Rows(frame if kind == "pandas" else pl.from_pandas(frame), rows.y)


def _clusters(random, y, width, n_classes):
    """Two overlapping clusters for each class, which differ in the first 20 columns."""
    centres = random.normal(size=(n_classes, 2, 20)) * (0.45 if n_classes == 2 else 0.9)
    X = random.standard_normal((len(y), width), dtype=np.float32)
    X[:, :20] += centres.astype(np.float32)[y, random.integers(2, size=len(y))]
    return X


def _texts(random, y, n_terms, n_classes):
    """Rows like TF-IDF. Each has a term from each of some bands, which grow ever wider."""
    sizes = np.geomspace(1, 1000, n_terms)
    sizes = (3 + sizes * _VOCABULARY / sizes.sum()).astype(np.int32)
    luck = random.random((len(y), n_terms), dtype=np.float32)
    favoured = random.random((n_classes, n_terms), dtype=np.float32)
    is_topical = random.integers(3, size=luck.shape, dtype=np.uint8) == 0
    places = np.where(is_topical, 0.9 * favoured[y] + 0.1 * luck, luck) * sizes.astype(np.float32)
    terms = np.minimum(places.astype(np.int32), sizes - 1) + (sizes.cumsum(dtype=np.int32) - sizes)
    values = (1 + random.random(luck.shape, dtype=np.float32)) * np.log(sizes)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    starts = np.arange(len(y) + 1, dtype=np.int32) * n_terms
    return sparse.csr_matrix((values.ravel(), terms.ravel(), starts), (len(y), sizes.sum()))
