"""When a fitted model is, in part, a copy of training rows."""

from typing import Any

import numpy as np

from foldwise.classifiers.bayes.estimator import NaiveBayes
from foldwise.classifiers.kernel.perceptron import KernelPerceptron
from foldwise.classifiers.kernel.svm import SVC
from foldwise.classifiers.neighbours.estimator import KNeighborsClassifier
from foldwise.data.labels import Labels
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import Message, Setting, counted, listed

ROW_KEEPERS = (KNeighborsClassifier, SVC, KernelPerceptron)


def keeps_rows(estimator: Any, labels: Labels) -> bool:
    """Whether it would hold some of these rows.

    Naive Bayes does where a class has two: a mean and a deviation then give both values.
    """
    is_bayes = isinstance(estimator, NaiveBayes)
    return isinstance(estimator, ROW_KEEPERS) or (is_bayes and len(_of_classes(labels, 2)) > 0)


def rows_to_learn(estimator: Any, labels: Labels) -> Ints:
    """The rows to fit on, for a model that is to hold no more of them than its method must.

    Whatever a model learns of a class of one row describes that row, be it means, weights or the
    tests that box it in. No held-out row could show that to help, so such a class is left out,
    as long as two others remain.
    """
    rows, lone = np.arange(len(labels)), _of_classes(labels, 1)
    n_others = np.count_nonzero(labels.class_totals) - len(lone)
    if isinstance(estimator, ROW_KEEPERS) or n_others < 2:
        return rows
    return np.delete(rows, lone)


def count_kept_rows(predictor: Predictor, labels: Labels | None = None) -> int:
    """How many training rows it holds: neighbours, support vectors, or tiny classes of `labels`."""
    rows = [np.empty(0, np.int64)]
    for member in predictor.members:
        if isinstance(member.estimator, ROW_KEEPERS):
            rows.append(getattr(member.form, "basis", member.form).rows)
        elif labels is not None and isinstance(member.estimator, NaiveBayes):
            tiny = np.concatenate([_of_classes(labels, 1), _of_classes(labels, 2)])
            rows.append(tiny[np.isin(labels.codes[tiny], member.estimator._fitted.present)])
    return len(np.unique(np.concatenate(rows)))


def privacy_notices(predictor: Predictor, labels: Labels, subject: str = "The model") -> list[str]:
    """Sentences on the rows that a model holds, and on the classes left out to hold none."""
    sentences, unlearnt = [], set(labels.codes[_of_classes(labels, 1)].tolist())
    if n_rows := count_kept_rows(predictor, labels):
        held = counted(n_rows, "training row")
        sentences.append(f"{subject} holds {held}: share it as you would the data.")
    for member in predictor.members:
        unlearnt -= unlearnt if member.form is None else {*member.estimator._fitted.present}
    if unlearnt:
        sentences.append(
            Message(
                f"{subject} has not learnt {listed(labels.classes[sorted(unlearnt)])}: to learn a "
                "class from one row is to keep that row. Add rows, or compare with ",
                Setting("keep_rows", (True,)),
                ".",
            )
        )
    return sentences


def _of_classes(labels: Labels, size: int) -> Ints:
    """The rows of the classes that have just so many, not counting those of no weight."""
    rows = np.flatnonzero(labels.weights)
    codes = labels.codes[rows]
    return rows[np.bincount(codes)[codes] == size]
