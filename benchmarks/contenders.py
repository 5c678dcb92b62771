"""How each library is asked to do the work of one of Foldwise's estimators.

Settings have Foldwise's names. A peer that lacks one raises, and so does not count.
"""

from functools import partial
from importlib import import_module
from inspect import signature

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

CORES = 2
OURS, SKLEARN, LIBLINEAR = "foldwise", "scikit-learn", "scikit-learn's liblinear"
BOOSTERS = ("LightGBM", "XGBoost", "CatBoost", SKLEARN)
MODULES = ("ensemble", "linear_model", "neighbors", "svm", "tree", "naive_bayes")
_LEAVES = 31
_PEERS = {
    "GradientBoostingClassifier": BOOSTERS,
    "KNeighborsClassifier": ("faiss", "intelex", SKLEARN),
    "LogisticRegression": ("intelex", SKLEARN, LIBLINEAR),
    "RandomForestClassifier": ("intelex", SKLEARN),
    "SVC": ("intelex", SKLEARN),
}


def peers_of(name):
    """Any estimator meets scikit-learn's of the same name, if there is one."""
    return _PEERS.get(name, (SKLEARN,))


def build(who, name, settings):
    """An unfitted estimator, seeded, on all the cores."""
    if who == OURS:
        return _made(getattr(import_module("foldwise"), name), **settings)
    if who == "faiss":
        return FaissNeighbours(**settings)
    return _COUNTERPARTS.get(name, partial(_namesake, name))(who, **settings)


def _made(kind, **settings):
    usual = {"random_state": 0, "n_jobs": CORES}
    return kind(**{k: v for k, v in usual.items() if k in signature(kind).parameters} | settings)


def _namesake(name, who, **settings):
    for module in MODULES:
        if hasattr(import_module(f"sklearn.{module}"), name):
            package = "sklearnex" if who == "intelex" else "sklearn"
            return _made(getattr(import_module(f"{package}.{module}"), name), **settings)
    raise LookupError(f"{who} has no {name}.")


def _booster(who, n_estimators=100, class_weight=None, max_features=1.0):
    """`max_features` is the share of the columns that each split sees."""
    if who == "LightGBM":
        kind = import_module("lightgbm").LGBMClassifier
        return kind(
            n_estimators=n_estimators,
            num_leaves=_LEAVES,
            class_weight=class_weight,
            feature_fraction_bynode=max_features,
            verbose=-1,
        )
    if who == SKLEARN:
        settings = {"max_iter": n_estimators, "early_stopping": False, "class_weight": class_weight}
        return _namesake(
            "HistGradientBoostingClassifier",
            who,
            max_leaf_nodes=_LEAVES,
            max_features=max_features,
            **settings,
        )
    alike = {"n_estimators": n_estimators, "learning_rate": 0.1}
    if who == "CatBoost":
        quiet = {"verbose": 0, "allow_writing_files": False}
        weights = class_weight and class_weight.title()
        kind = import_module("catboost").CatBoostClassifier
        return kind(
            depth=_LEAVES.bit_length(),
            auto_class_weights=weights,
            rsm=max_features,
            **alike,
            **quiet,
        )
    if class_weight:
        raise ValueError("XGBoost has no class weights.")
    by_leaf = {"max_leaves": _LEAVES, "max_depth": 0, "grow_policy": "lossguide"}
    return import_module("xgboost").XGBClassifier(
        enable_categorical=True, colsample_bynode=max_features, **alike, **by_leaf
    )


def _logistic(who, penalty="l2", **settings):
    settings = {"l1_ratio": float(penalty == "l1")} | settings
    solver = "liblinear" if who == LIBLINEAR else "lbfgs" if penalty == "l2" else "saga"
    return _namesake("LogisticRegression", who, solver=solver, **settings)


def _bayes(who, distribution="gaussian", **settings):
    return _namesake(f"{distribution.title()}NB", who, **settings)


def _kernel_ridge(who, n_landmarks, gamma=None, **settings):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline

    return make_pipeline(
        Nystroem(gamma=gamma, n_components=n_landmarks, random_state=0),
        _namesake("RidgeClassifier", who, alpha=0.1, **settings),
    )


_COUNTERPARTS = {
    "GradientBoostingClassifier": _booster,
    "KernelRidgeClassifier": _kernel_ridge,
    "LogisticRegression": _logistic,
    "NaiveBayes": _bayes,
}


class FaissNeighbours(ClassifierMixin, BaseEstimator):
    """A majority vote over faiss's exact flat index."""

    def __init__(self, n_neighbors=5, metric="euclidean"):
        self.n_neighbors, self.metric = n_neighbors, metric

    def fit(self, X, y):
        faiss = import_module("faiss")
        names = {"euclidean": "L2", "manhattan": "L1", "chebyshev": "Linf"}
        name = (names | {"cosine": "INNER_PRODUCT"})[self.metric]
        self.index_ = faiss.IndexFlat(X.shape[1], getattr(faiss, f"METRIC_{name}"))
        self.index_.add(self._points(X))
        self.y_, self.classes_ = y, np.arange(y.max() + 1)
        return self

    def predict(self, X):
        nearest = self.y_[self.index_.search(self._points(X), self.n_neighbors)[1]]
        return (nearest[:, :, None] == self.classes_).sum(axis=1).argmax(axis=1)

    def _points(self, X):
        X = np.asarray(X, dtype=np.float32)
        return X / np.linalg.norm(X, axis=1, keepdims=True) if self.metric == "cosine" else X
