"""The methods that a study compares. A new method needs one entry here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from foldwise.classifiers.adaboost import AdaBoostClassifier
from foldwise.classifiers.base import Classifier, Setting
from foldwise.classifiers.baseline import Baseline
from foldwise.classifiers.bayes.estimator import NaiveBayes
from foldwise.classifiers.boosting.estimator import GradientBoostingClassifier
from foldwise.classifiers.kernel.perceptron import KernelPerceptron
from foldwise.classifiers.kernel.svm import SVC
from foldwise.classifiers.linear.logistic import LogisticRegression
from foldwise.classifiers.linear.perceptron import Perceptron
from foldwise.classifiers.linear.svm import LinearSVC
from foldwise.classifiers.neighbours.estimator import KNeighborsClassifier
from foldwise.classifiers.trees.forest import RandomForestClassifier
from foldwise.classifiers.trees.tree import DecisionTreeClassifier
from foldwise.runtime.messages import suggestion
from foldwise.study import effort, spaces
from foldwise.study.shape import Shape

BASELINE = "baseline"
BLEND = "blend"


@dataclass(frozen=True)
class Method:
    """`promise` is its claim on time. `each_more` is the cost of a further setting in its sweep.

    A task of fewer seconds than `brief` spends more of them in Python than in kernels.
    """

    title: str
    estimator: type[Classifier[Any]]
    space: Callable[[Shape, int, spaces.Random], spaces.Alternatives]
    effort: Callable[[Shape, Setting], effort.Effort]
    promise: float = 1.0
    each_more: float = 0.0
    fixed: Setting = field(default_factory=dict)
    brief: float = 0.008


_SCALED = {"scale": True}
_LINEAR = {"scale": True, "tol": 1e-2}

# Simplest first: of candidates that tie, the earlier wins.
METHODS = {
    BASELINE: Method("the baseline", Baseline, spaces.baseline, effort.counting),
    "bayes": Method("naive Bayes", NaiveBayes, spaces.bayes, effort.counting, each_more=0.5),
    "logistic": Method(
        "logistic regression", LogisticRegression, spaces.logistic, effort.linear, 2, 0.6, _LINEAR
    ),
    "linear-svm": Method(
        "a linear support vector machine",
        LinearSVC,
        spaces.linear_svm,
        effort.linear,
        1,
        0.6,
        _LINEAR,
    ),
    "perceptron": Method(
        "an averaged perceptron",
        Perceptron,
        spaces.perceptron,
        effort.perceptron,
        fixed={"scale": True, "average": True},
    ),
    "tree": Method("a decision tree", DecisionTreeClassifier, spaces.tree, effort.tree, 1, 0.05),
    "knn": Method(
        "k-nearest neighbours", KNeighborsClassifier, spaces.knn, effort.knn, 2, 0.01, _SCALED
    ),
    "svm": Method(
        "a support vector machine",
        SVC,
        spaces.svm,
        effort.kernel_machine,
        promise=5,
        each_more=0.5,
        fixed={"scale": True, "multiclass": "margin"},
    ),
    "kernel-perceptron": Method(
        "an averaged kernel perceptron",
        KernelPerceptron,
        spaces.kernel_perceptron,
        effort.kernel_machine,
        each_more=0.8,
        fixed={"scale": True, "average": True, "max_iter": 10},
    ),
    "adaboost": Method(
        "AdaBoost", AdaBoostClassifier, spaces.adaboost, effort.adaboost, 1.5, brief=0.08
    ),
    "forest": Method("a random forest", RandomForestClassifier, spaces.forest, effort.forest, 4),
    "boosting": Method(
        "gradient-boosted trees", GradientBoostingClassifier, spaces.boosting, effort.boosting, 8
    ),
}


def method_name(name: object, known: Sequence[str] = (*METHODS,)) -> str:
    spelling = str(name).strip().lower().replace("_", "-")
    if spelling not in known:
        raise ValueError(f"There is no method {str(name)!r}. {suggestion(name, known)}")
    return spelling


def chosen_methods(names: Sequence[str] | str | None) -> list[str]:
    """The baseline always takes part. A blend named with fewer than two others draws on all."""
    everything = [*METHODS, BLEND]
    if names is None:
        return everything
    asked = names.split(",") if isinstance(names, str) else names
    chosen = {method_name(name, everything) for name in asked if name != ""}
    if not chosen:
        raise ValueError(f"No method is named. {suggestion('', everything)}")
    if BLEND in chosen and len(chosen - {BLEND, BASELINE}) < 2:
        return everything
    return [name for name in everything if name in chosen or name == BASELINE]
