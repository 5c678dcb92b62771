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
        "incomplete": np.where(np.arange(rows) % 7, X[:, 1], np.nan),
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
    for name in ("forest", "boosting", "additive", "logistic", "bayes", "kernel-ridge", "svm"):
        for X, y in (_numbers(), _mixed()):
            foldwise.reasons(foldwise.fit(X, y, name, n_jobs=1), X[:2])


def _texts() -> None:
    words = np.random.default_rng(0).choice([f"word{n}" for n in range(300)], (120, 8))
    for classes in (2, 3):
        y = np.arange(len(words)) % classes
        X = pl.DataFrame(
            {"text": [" ".join([*row, f"kind{c}"]) for row, c in zip(words, y, strict=True)]}
        )
        for name in ("logistic", "linear-svm", "bayes", "boosting"):
            foldwise.reasons(_study(X, y, name, text=["text"]), X[:2])


def _fit(estimator: Any, *tables: tuple[Any, np.ndarray]) -> None:
    for X, y in tables:
        estimator.fit(X, y).predict(X[:2000])


def _sparse(rows: int, columns: int, density: float, classes: int) -> tuple[Any, np.ndarray]:
    X = sparse.random_array((rows, columns), density=density, format="csr", rng=0)
    return X, np.arange(rows) % classes


def _linear_models() -> None:
    """The solver depends on the table's shape and size."""
    dense = [_numbers(3000, 40, classes) for classes in (2, 3)]
    wide = [_sparse(200, 600, 0.005, classes) for classes in (2, 3)]
    long = [_sparse(rows, 300, 0.1, 5) for rows in (3000, 9000)]
    for model in (foldwise.LogisticRegression, foldwise.LinearSVC):
        _fit(model(), *dense, *wide)
        _fit(model(tol=1e-9, max_iter=3), *wide, *long)
    X, y = long[0]
    _fit(foldwise.LinearSVC(loss="hinge", max_iter=3), *dense, *wide, (X[:, ::-1], y))
    _fit(foldwise.Perceptron(max_iter=2), *dense, *wide)
    for distribution in ("gaussian", "multinomial"):
        arrays = ((X.toarray().astype(dtype), y) for dtype in (np.float64, np.float32))
        _fit(foldwise.NaiveBayes(distribution=distribution), (X, y), *arrays)


def _large_tables() -> None:
    X, y = _numbers(300, 40, 2)
    tables = (X, y), (X > 2, y), (X[:, :1] > 0, y)
    _fit(foldwise.KNeighborsClassifier(), *tables, _numbers(6000, 2))
    _fit(foldwise.SVC(), *tables)
    _fit(foldwise.AdditiveClassifier(max_iter=2), *tables)
    _fit(foldwise.GradientBoostingClassifier(n_estimators=2), *tables)
    X, y = _numbers(70_000, 1)
    foldwise.GradientBoostingClassifier().fit(X[:300], y[:300]).predict(X)
    _fit(foldwise.AdaBoostClassifier(n_estimators=2), (X, y), (X.round(), y))


def _other_inputs() -> None:
    """Sparse and float32 rows, many classes, and tables large enough for float32 steps."""
    few, many = _sparse(200, 600, 0.01, 3), _numbers(1000, 4, 40)
    for metric in ("euclidean", "chebyshev"):
        _fit(foldwise.KNeighborsClassifier(metric=metric), few)
    _fit(foldwise.SVC(), few)
    _fit(foldwise.KernelRidgeClassifier(), few, many)
    for X, y in (_numbers(1000, 300, 2), many):
        _fit(foldwise.LogisticRegression(), (X, y), (X.astype(np.float32), y))


def _options() -> None:
    X, y = _numbers(classes=2)
    _fit(foldwise.DecisionTreeClassifier(monotonic_cst=[1, 0, 0, 0]), (X, y))
    foldwise.DecisionTreeClassifier().fit(X, y).tree_.value.sum()
    _fit(foldwise.CascadeClassifier(), (X, y))
    foldwise.scorecard(X, y, against=None, folds=2, n_jobs=1, progress=False).model.points(X)
    for kernel in ("linear", "poly", "sigmoid"):
        _fit(foldwise.SVC(kernel=kernel), _numbers())
    for metric in ("manhattan", "chebyshev"):
        _fit(foldwise.KNeighborsClassifier(metric=metric), _numbers())
    for model in (foldwise.NaiveBayes(), foldwise.KNeighborsClassifier()):
        foldwise.evaluate(model, X, y, cv="loo")


def _detector() -> None:
    random = np.random.default_rng(0)
    scene, patches = random.integers(256, size=(60, 60)), random.integers(100, size=(30, 12, 12))
    patches[:, :6] += 150
    detector = foldwise.vision.HaarDetector(n_samples=60, n_features=50, random_state=0)
    detector.fit(list(patches), backgrounds=[scene]).detect(scene)
    detector.decision_function(list(patches))


EXAMPLES: dict[str, Callable[[], None]] = {
    **{name: partial(_method, name) for name in reversed(NAMES)},
    "linear models": _linear_models,
    "large tables": _large_tables,
    "other inputs": _other_inputs,
    "explanations": _explanations,
    "texts": _texts,
    "detector": _detector,
    "options": _options,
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
