"""What the linear estimators show of their form."""

from typing import Any

import numpy as np

from foldwise.classifiers.base import Classifier, MarginMixin
from foldwise.classifiers.form import two_sided
from foldwise.classifiers.linear.form import Linear, missing_weights, public_features
from foldwise.runtime.arrays import Floats


class LinearClassifier(MarginMixin, Classifier[Linear]):
    """An estimator with a Linear form, and a record that has `n_iter`."""

    @property
    def coef_(self) -> Floats:
        return self._public_weights()[:, 1:][:, public_features(self._fitted.schema)]

    @property
    def missing_coef_(self) -> Floats:
        return missing_weights(self._public_weights()[:, 1:], self._fitted.form.encoding)

    @property
    def intercept_(self) -> Floats:
        return self._public_weights()[:, 0]

    @property
    def coef_names_(self) -> np.ndarray:
        fitted = self._fitted
        names = fitted.form.encoding.feature_names(fitted.schema)
        return np.array(names[public_features(fitted.schema)], dtype=object)

    @property
    def n_iter_(self) -> Any:
        return self._fitted.record.n_iter

    def _public_weights(self) -> Floats:
        fitted = self._fitted
        weights = fitted.form.in_original_units(fitted.form.weights)
        if len(fitted.present) == len(fitted.classes):
            return weights
        widened = np.zeros((len(fitted.classes), weights.shape[1]))
        widened[:, 0] = -np.inf
        widened[fitted.present] = weights if len(weights) > 1 else two_sided(weights[0]).T
        return widened
