"""Foldwise: from a labelled table to a classifier you can defend.

Public are the names in `__all__` here and in `foldwise.metrics`, `foldwise.plots` and
`foldwise.vision`. Each loads on first use, so that `foldwise --help` starts at once.
"""

from importlib import import_module
from typing import Any

from foldwise.runtime.version import VERSION as __version__

_HOMES = {
    "AdaBoostClassifier": "classifiers.adaboost",
    "AdditiveClassifier": "classifiers.additive.estimator",
    "CascadeClassifier": "classifiers.cascade",
    "DecisionTreeClassifier": "classifiers.trees.tree",
    "GradientBoostingClassifier": "classifiers.boosting.estimator",
    "KNeighborsClassifier": "classifiers.neighbours.estimator",
    "KernelPerceptron": "classifiers.kernel.perceptron",
    "LinearSVC": "classifiers.linear.svm",
    "LogisticRegression": "classifiers.linear.logistic",
    "NaiveBayes": "classifiers.bayes.estimator",
    "Perceptron": "classifiers.linear.perceptron",
    "PolynomialMap": "classifiers.kernel.polynomial",
    "RandomForestClassifier": "classifiers.trees.forest",
    "SVC": "classifiers.kernel.svm",
    "BiasVariance": "evaluation.diagnostics.bias_variance",
    "ComplexityCurve": "evaluation.diagnostics.complexity",
    "Contributions": "explanation.contributions",
    "DataWarning": "runtime.messages",
    "Diagnosis": "evaluation.diagnostics.diagnosis",
    "Estimate": "evaluation.inference.intervals",
    "Evaluation": "evaluation.resampling.result",
    "GridSearchCV": "evaluation.resampling.search",
    "LearningCurve": "evaluation.diagnostics.learning",
    "AutoClassifier": "auto",
    "Method": "study.methods.custom",
    "Model": "model.model",
    "OddsRatios": "explanation.odds_result",
    "Study": "api",
    "bias_variance": "evaluation.diagnostics.bias_variance",
    "check_data": "data.screening",
    "compare": "api",
    "complexity_curve": "evaluation.diagnostics.complexity",
    "contributions": "explanation.contributions",
    "evaluate": "evaluation.resampling.evaluate",
    "explain": "explanation.one_row",
    "export_onnx": "export.onnx",
    "fit": "api",
    "learning_curve": "evaluation.diagnostics.learning",
    "load": "export.model_file",
    "odds_ratios": "explanation.odds",
    "read_table": "data.files",
    "reasons": "explanation.reasons",
    "save": "export.model_file",
}
_SUBMODULES = ("metrics", "plots", "vision")

__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"foldwise.{name}")
    if name in _HOMES:
        return getattr(import_module(f"foldwise.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'foldwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
