"""The public face of what a study delivers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.classifiers.base import Classifier
from foldwise.data.labels import label_values
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import DataWarning, counted, warn


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted, calibrated classifier, from `compare`, `fit` or `load`.

    It takes rows as they were given in training: frames are matched by column name, arrays by
    position. Unseen categories and values far outside the training range raise a `DataWarning`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns.
    feature_names_in_ : ndarray
        The columns that the model uses.
    estimators_ : list
        The fitted estimators inside: one, or a blend's members.
    """

    _predictor: Predictor

    @property
    def classes_(self) -> np.ndarray:
        return self._predictor.classes

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self._predictor.schema.names, dtype=object)

    @property
    def estimators_(self) -> list[Classifier[Any]]:
        return [member.estimator for member in self._predictor.members]

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class: the most probable, unless costs or a threshold were set."""
        return self.classes_[self._apply(X)[0]]

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's calibrated probability, in the order of `classes_`."""
        return self._apply(X)[1]

    def score(self, X: Any, y: Any) -> float:
        """Return the share of rows that `predict` gets right."""
        return float(np.mean(self.classes_[self._apply(X)[0]] == label_values(y)))

    def __repr__(self) -> str:
        methods = " + ".join(member.method for member in self._predictor.members)
        columns = counted(len(self._predictor.schema), "column")
        return f"<Model: {methods}; {columns}, {len(self.classes_)} classes>"

    def _apply(self, X: Any) -> tuple[Ints, Floats]:
        predictor = self._predictor
        table = predictor.rows(X)
        if predictor.origin.profile is not None:
            for finding in predictor.origin.profile.findings(table, predictor.schema):
                warn(finding.message, DataWarning, stacklevel=3)
        return predictor.apply(table)


def predictor_of(model: Any) -> Predictor:
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Model):
        return model._predictor
    if isinstance(model, Classifier):
        return Predictor.around(model)
    raise ValueError(
        f"This needs a Foldwise classifier of table rows, not a {type(model).__name__}. Use the "
        "model from `compare` or `fit`; a detector goes to `foldwise detector find`."
    )
