"""The polynomial kernel's feature space, written out."""

from dataclasses import KW_ONLY
from itertools import combinations_with_replacement
from math import comb, factorial, prod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.classifiers.parameters import with_parameters
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats
from foldwise.runtime.memory import require_memory

_RULES = {"degree": rules.whole(1, 100), "gamma": rules.POSITIVE, "coef0": rules.NON_NEGATIVE}
_MOST_FEATURES = 1_000_000


@with_parameters
class PolynomialMap(TransformerMixin, BaseEstimator):
    """Features whose dot product is the kernel ``(gamma x.x' + coef0) ** degree``.

    A linear learner on these features agrees with the kernel learner on the original columns.

    Parameters
    ----------
    degree : int, default=2
    gamma : float, default=1.0
    coef0 : float, default=0.0
        With 0 there is a feature for each product of exactly `degree` columns; otherwise for
        each product of up to that many. No real features give a negative `coef0`.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features, n_features_in_)
        The exponent of each column in each feature.
    weights_ : ndarray of shape (n_output_features,)
        The factor on each feature's product.

    Notes
    -----
    Unlike scikit-learn's `PolynomialFeatures`, it weights each product. It takes complete numbers
    only, and refuses to make more than a million features.

    Examples
    --------
    >>> PolynomialMap(degree=2).fit_transform([[1.0, 3.0]]).round(3)
    array([[1.   , 4.243, 9.   ]])
    """

    degree: int = 2
    _: KW_ONLY
    gamma: float = 1.0
    coef0: float = 0.0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the number of columns."""
        for name, rule in _RULES.items():
            rule.check(f"PolynomialMap's {name}", getattr(self, name))
        n_columns = validate_data(self, X).shape[1]
        # Factor 0 is the constant, and factor c is column c - 1.
        factors = range(0 if self.coef0 else 1, n_columns + 1)
        n_features = comb(len(factors) + self.degree - 1, self.degree)
        if n_features > _MOST_FEATURES:
            raise ValueError(
                f"Degree {self.degree} on {n_columns:,} columns gives more than {_MOST_FEATURES:,} "
                "features. Lower the degree, or use kernel='poly', which never writes them out."
            )
        terms = list(combinations_with_replacement(factors, self.degree))
        self._terms = np.array(terms)
        orderings = [
            factorial(self.degree) / prod(factorial(term.count(factor)) for factor in set(term))
            for term in terms
        ]
        squares = np.where(self._terms == 0, float(self.coef0), float(self.gamma))
        self.weights_ = np.sqrt(np.array(orderings) * squares.prod(axis=1))
        return self

    def transform(self, X: Any) -> Floats:
        """Return each row's features."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        require_memory(
            16 * len(X) * len(self._terms),
            f"Mapping {len(X):,} rows to {len(self._terms):,} features",
            "Lower the degree, or use kernel='poly', which never writes them out.",
        )
        factors = np.hstack([np.ones((len(X), 1)), X])
        features = np.tile(self.weights_, (len(X), 1))
        for columns in self._terms.T:
            features *= factors[:, columns]
        return features

    @property
    def powers_(self) -> np.ndarray:
        check_is_fitted(self)
        return np.array(
            [np.bincount(t, minlength=self.n_features_in_ + 1)[1:] for t in self._terms]
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as ``x0^2`` and ``x0 x1``."""
        columns = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = []
        for term in self._terms.tolist():
            powers = {columns[factor - 1]: term.count(factor) for factor in term if factor}
            parts = [name if power == 1 else f"{name}^{power}" for name, power in powers.items()]
            names.append(" ".join(parts) or "1")
        return np.array(names, dtype=object)
