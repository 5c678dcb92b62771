"""Smooth losses of the margins, which are (outputs, rows), with their two derivatives."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.jit.compiling import borrowing_vector_kernel

LEAST_EXPONENT = -200.0  # Smaller powers would make subnormal products, which are slow.


@dataclass(frozen=True, eq=False)
class Derivatives:
    """A loss near some margins. `value` is a column, with a row for each separate problem."""

    value: Floats
    slopes: Floats
    curvatures: Floats
    probabilities: Floats | None = None


@dataclass(frozen=True, eq=False)
class Loss:
    """Output j favours class `positives[j]`. Unless `coupled`, each is a problem of its own."""

    coupled: ClassVar[bool] = False

    codes: Ints
    weights: Floats
    positives: Ints

    def at(self, margins: Floats) -> Derivatives:
        raise NotImplementedError

    def slope_changes(self, expansion: Derivatives, margin_changes: Floats) -> Floats:
        """Multiply by a coupled loss's Hessian, overwriting `margin_changes`."""
        raise NotImplementedError

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, codes=self.codes[rows], weights=self.weights[rows])

    def dot(self, left: Floats, right: Floats) -> Floats:
        """A column of inner products, one for each separate problem."""
        products = np.vecdot(left, right)[:, None]
        return products.sum(axis=0, keepdims=True) if self.coupled else products


class SquaredHinge(Loss):
    """The linear SVM's loss: the square of each margin's shortfall from 1."""

    def at(self, margins: Floats) -> Derivatives:
        parts = np.empty((len(margins), 1)), np.empty_like(margins), np.empty_like(margins)
        _squared_hinge(margins, self.codes, self.weights, self.positives, *parts)
        return Derivatives(*parts)


class Binomial(Loss):
    """The log loss of two classes."""

    def at(self, margins: Floats) -> Derivatives:
        signs = 1.0 - 2.0 * self.codes
        wrongness = signs * margins
        odds = np.exp(np.maximum(-np.abs(margins), LEAST_EXPONENT))
        value = (np.log1p(odds) + np.maximum(wrongness, 0.0)) @ self.weights
        likelier = 1 / (1 + odds)
        weighted = self.weights * likelier
        slopes = np.where(wrongness > 0, 1.0, odds) * weighted * signs
        return Derivatives(value[:, None], slopes, weighted * likelier * odds)


class Multinomial(Loss):
    """The log loss of a softmax over many classes."""

    coupled = True

    def at(self, margins: Floats) -> Derivatives:
        truths = self.codes, np.arange(len(self.codes))
        shares = margins - margins.max(axis=0)
        true_margins = shares[truths]
        np.exp(np.maximum(shares, LEAST_EXPONENT, out=shares), out=shares)
        totals = shares.sum(axis=0)
        shares /= totals
        slopes = shares * self.weights
        curvatures = slopes * (1 - shares)
        slopes[truths] -= self.weights
        value = (np.log(totals) - true_margins) @ self.weights
        return Derivatives(np.full((1, 1), value), slopes, curvatures, shares)

    def slope_changes(self, expansion: Derivatives, margin_changes: Floats) -> Floats:
        assert expansion.probabilities is not None
        margin_changes -= np.einsum("kn,kn->n", margin_changes, expansion.probabilities)
        margin_changes *= expansion.probabilities
        margin_changes *= self.weights
        return margin_changes


@borrowing_vector_kernel
def _squared_hinge(
    margins: Floats,
    codes: Ints,
    weights: Floats,
    positives: Ints,
    value: Floats,
    slopes: Floats,
    curvatures: Floats,
) -> None:
    for output in range(len(margins)):
        total, positive = 0.0, positives[output]
        for row in range(len(codes)):
            sign = 1.0 if codes[row] == positive else -1.0
            slack = 1.0 - sign * margins[output, row]
            curvature = 2.0 * weights[row] * (slack > 0)
            total += 0.5 * curvature * slack * slack
            slopes[output, row] = -sign * curvature * slack
            curvatures[output, row] = curvature
        value[output, 0] = total
