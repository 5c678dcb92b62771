"""The methods whose fitted model is, in part, a copy of training rows."""

from typing import Any

import numpy as np

from foldwise.classifiers.kernel.perceptron import KernelPerceptron
from foldwise.classifiers.kernel.svm import SVC
from foldwise.classifiers.neighbours.estimator import KNeighborsClassifier
from foldwise.model.predictor import Predictor
from foldwise.runtime.messages import counted


def keeps_rows(estimator: Any) -> bool:
    return isinstance(estimator, KNeighborsClassifier | SVC | KernelPerceptron)


def count_kept_rows(predictor: Predictor) -> int:
    """How many different training rows the members hold, as neighbours or support vectors."""
    forms = [m.form for m in predictor.members if keeps_rows(m.estimator)]
    rows = [getattr(form, "basis", form).rows for form in forms]
    return len(np.unique(np.concatenate(rows))) if rows else 0


def rows_notice(predictor: Predictor, subject: str = "The model") -> str | None:
    """A sentence on the rows that a model holds, if it holds any."""
    if n_rows := count_kept_rows(predictor):
        return f"{subject} holds {counted(n_rows, 'training row')}: share it as you would the data."
    return None
