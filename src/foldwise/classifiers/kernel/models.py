"""Trained coefficients over all the training rows, and the scores of many such models at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.classifiers.kernel.form import Expansion, Rule, class_scores, weighted_sums
from foldwise.classifiers.kernel.gram import Gram
from foldwise.classifiers.kernel.training import Training
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Models:
    """Models that share a kernel: arrays as in `Expansion`, behind an axis with one entry each."""

    gram: Gram
    coefficients: Floats
    intercepts: Floats

    @cached_property
    def support(self) -> Ints:
        """The rows that any of the models uses."""
        return np.flatnonzero(self.coefficients.any(axis=(0, 1)))

    def expansion(self, training: Training, rule: Rule) -> Expansion:
        """The last model as a form."""
        kept = self.coefficients[-1].take(self.support, axis=1)
        return Expansion(
            self.gram.kernel, training.basis(self.support), kept, self.intercepts[-1], rule
        )


def stacked_scores(
    groups: Sequence[Models], training: Training, test: Table, rule: Rule, n_threads: int
) -> Floats:
    """(models, classes, rows) from one matrix of products, in the precision of training."""
    support = np.flatnonzero(np.concatenate([m.coefficients for m in groups]).any(axis=(0, 1)))
    basis = training.basis(support)
    starts = basis.starts.tolist()
    with np.errstate(over="ignore"):
        factors = [
            (models.coefficients.take(support, axis=2) * models.gram.unit).astype(np.float32)
            for models in groups
        ]

    def score(products: Any) -> Floats:
        values, scores = np.empty(products.shape, dtype=np.float32), []
        for models, coefficients in zip(groups, factors, strict=True):
            models.gram.kernel.fill_single(values, products, models.gram.unit)
            outputs = weighted_sums(values, coefficients, models.intercepts, starts, rule)
            scores.append(class_scores(outputs, len(basis.counts), rule))
        return np.concatenate(scores)

    # The largest gamma needs the most precision.
    gram = max((models.gram for models in groups), key=lambda gram: gram.kernel.gamma)
    vectors = gram.points[support] if training.given is None else None
    return basis.reduce_products(gram.kernel, test, score, n_threads, vectors)
