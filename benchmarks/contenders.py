"""Each piece of work in the speed benchmark, and how each library is asked to do it."""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

TABLES = ("letter", "spambase", "satellite", "shuttle", "adult", "fashion", "splice", "amazon")
TEXTS = ("midwest_survey", "clothing_reviews", "banking77")
WITH_FLIGHTS = (*TABLES, "flights")
GRID_TABLES = ("spambase", "satellite", "letter")
CORES = 2


@dataclass(frozen=True)
class Work:
    title: str
    target: float
    tables: tuple
    contenders: dict
    splits_on_codes: bool = False


def make(path, **settings):
    """Return a builder, so that a process imports only the library it measures."""
    module, _, name = path.rpartition(".")
    return lambda: getattr(import_module(module), name)(**settings)


def alike(name, modules, **settings):
    """Contenders that share a class name and its settings."""
    modules = {"foldwise": "foldwise"} | modules
    return {who: make(f"{module}.{name}", **settings) for who, module in modules.items()}


def search(name, module, grid, **settings):
    def builder(search_module, estimator):
        return lambda: import_module(search_module).GridSearchCV(
            estimator(), grid, cv=5, n_jobs=CORES
        )

    return {
        "foldwise": builder("foldwise", make(f"foldwise.{name}", **settings)),
        "scikit-learn": builder("sklearn.model_selection", make(f"{module}.{name}", **settings)),
    }


class FaissNeighbours:
    """A majority vote over faiss's exact flat index."""

    def __init__(self, n_neighbors=5):
        self.n_neighbors = n_neighbors

    def fit(self, X, y):
        self.index = import_module("faiss").IndexFlatL2(X.shape[1])
        self.index.add(X.astype(np.float32))
        self.y = y
        return self

    def predict(self, X):
        nearest = self.y[self.index.search(X.astype(np.float32), self.n_neighbors)[1]]
        return (nearest[:, :, None] == np.arange(self.y.max() + 1)).sum(axis=1).argmax(axis=1)


BOOSTERS = {
    "foldwise": make("foldwise.GradientBoostingClassifier", n_estimators=100, max_leaf_nodes=31),
    "LightGBM": make("lightgbm.LGBMClassifier", n_estimators=100, num_leaves=31, verbose=-1),
    "XGBoost": make(
        "xgboost.XGBClassifier",
        n_estimators=100,
        max_leaves=31,
        max_depth=0,
        grow_policy="lossguide",
        learning_rate=0.1,
    ),
    "scikit-learn": make(
        "sklearn.ensemble.HistGradientBoostingClassifier",
        max_iter=100,
        max_leaf_nodes=31,
        early_stopping=False,
    ),
}

WORK = {
    "svm": Work(
        "RBF SVM, C = 10",
        4,
        TABLES,
        alike("SVC", {"intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}, C=10),
    ),
    "forest": Work(
        "Forest, 100 trees",
        3,
        WITH_FLIGHTS,
        alike(
            "RandomForestClassifier",
            {"intelex": "sklearnex.ensemble", "scikit-learn": "sklearn.ensemble"},
            n_estimators=100,
            n_jobs=CORES,
            random_state=0,
        ),
        splits_on_codes=True,
    ),
    "knn": Work(
        "Exact 5-NN",
        2,
        TABLES,
        alike(
            "KNeighborsClassifier",
            {"scikit-learn": "sklearn.neighbors", "intelex": "sklearnex.neighbors"},
            n_neighbors=5,
            n_jobs=CORES,
        )
        | {"faiss": FaissNeighbours},
    ),
    "tree": Work(
        "One full tree",
        3,
        WITH_FLIGHTS,
        alike("DecisionTreeClassifier", {"scikit-learn": "sklearn.tree"}, random_state=0),
        splits_on_codes=True,
    ),
    "adaboost": Work(
        "AdaBoost, 200 stumps",
        20,
        WITH_FLIGHTS,
        alike(
            "AdaBoostClassifier",
            {"scikit-learn": "sklearn.ensemble"},
            n_estimators=200,
            random_state=0,
        ),
        splits_on_codes=True,
    ),
    "boosting": Work(
        "Gradient boosting, 100 rounds", 2.5, WITH_FLIGHTS, BOOSTERS, splits_on_codes=True
    ),
    "linear-svm": Work(
        "Linear SVM",
        1.5,
        WITH_FLIGHTS,
        alike("LinearSVC", {"scikit-learn": "sklearn.svm"}, random_state=0),
    ),
    "logistic-text": Work(
        "Logistic regression on text, C = 10",
        3,
        TEXTS,
        alike("LogisticRegression", {"scikit-learn": "sklearn.linear_model"}, C=10, max_iter=1000),
    ),
    "linear-svm-text": Work(
        "Linear SVM on text",
        3,
        TEXTS,
        alike("LinearSVC", {"scikit-learn": "sklearn.svm"}, random_state=0),
    ),
    "perceptron": Work(
        "Perceptron, 20 epochs",
        1.5,
        WITH_FLIGHTS,
        alike(
            "Perceptron",
            {"scikit-learn": "sklearn.linear_model"},
            max_iter=20,
            tol=None,
            n_jobs=CORES,
            random_state=0,
        ),
    ),
    "bayes": Work(
        "Naive Bayes",
        1.5,
        WITH_FLIGHTS,
        {
            "foldwise": make("foldwise.NaiveBayes"),
            "scikit-learn": make("sklearn.naive_bayes.GaussianNB"),
        },
    ),
    "svm-grid": Work(
        "Grid: SVM, 4 C x 5 gamma",
        20,
        GRID_TABLES,
        search(
            "SVC", "sklearn.svm", {"C": [0.1, 1, 10, 100], "gamma": [0.003, 0.01, 0.03, 0.1, 0.3]}
        ),
    ),
    "knn-grid": Work(
        "Grid: k-NN, 25 k x 2 weightings",
        50,
        GRID_TABLES,
        search(
            "KNeighborsClassifier",
            "sklearn.neighbors",
            {"n_neighbors": list(range(1, 26)), "weights": ["uniform", "distance"]},
        ),
    ),
    "forest-grid": Work(
        "Grid: forest, 3 sizes x 4 depths",
        30,
        GRID_TABLES,
        search(
            "RandomForestClassifier",
            "sklearn.ensemble",
            {"n_estimators": [50, 100, 200], "max_depth": [5, 10, 20, None]},
            random_state=0,
        ),
    ),
}
