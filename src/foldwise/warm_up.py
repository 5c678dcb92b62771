"""Small made-up jobs that between them call every kernel, and so fill the cache.

As a program it reads their names from standard input, and answers each with a line that is empty
unless the job failed.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

import foldwise
from foldwise.runtime.jit import cache
from foldwise.runtime.messages import quiet_warnings
from foldwise.study.methods import NAMES


def _numbers(rows: int = 90, columns: int = 4, classes: int = 3) -> tuple[np.ndarray, np.ndarray]:
    y = np.arange(rows) % classes
    return np.random.default_rng(0).normal(size=(rows, columns)) + y[:, None], y


def _mixed(rows: int = 90, classes: int = 2) -> tuple[pl.DataFrame, np.ndarray]:
    X, y = _numbers(rows, 4, classes)
    columns = {
        "number": X[:, 0],
        "gaps": np.where(np.arange(rows) % 7, X[:, 1], np.nan),
        "flag": (X[:, 2] > 0).astype(float),
        "kind": np.array(list("abcde"))[X[:, 3].astype(int) % 5],
    }
    return pl.DataFrame(columns), y


def _study(X: Any, y: np.ndarray, *methods: str, **options: Any) -> Any:
    study = foldwise.compare(X, y, methods, folds=2, n_jobs=1, progress=False, **options)
    for name, why in study._outcome.failures.items():
        raise RuntimeError(f"{name} failed: {why}")
    return study.model


def _method(name: str) -> None:
    for X, y in (_numbers(), _mixed()):
        _study(X, y, name).predict(X)


def _explanations() -> None:
    for name in ("forest", "boosting", "additive", "logistic", "bayes", "svm"):
        for X, y in (_numbers(), _mixed()):
            foldwise.reasons(foldwise.fit(X, y, name, n_jobs=1), X[:2])


EXAMPLES: dict[str, Callable[[], None]] = {
    **{name: partial(_method, name) for name in reversed(NAMES)},
    "explanations": _explanations,
}


def main() -> None:
    for line in sys.stdin:
        name = line.strip()
        try:
            with quiet_warnings():
                EXAMPLES[name]()
            cache.write(cache.marker_name(name), b"")
            print(flush=True)
        except Exception as error:
            print(ascii(error), flush=True)


if __name__ == "__main__":
    main()
