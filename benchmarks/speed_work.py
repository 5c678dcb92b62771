"""Each piece of work in speed.py, with its tables and its peers."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module

from contenders import CORES, OURS, SKLEARN, build

TABLES = ("letter", "spambase", "satellite", "shuttle", "adult", "fashion", "splice", "amazon")
TEXTS = ("midwest_survey", "clothing_reviews", "banking77")
WITH_FLIGHTS = (*TABLES, "flights")
GRID_TABLES = ("spambase", "satellite", "letter")


@dataclass(frozen=True)
class Work:
    title: str
    tables: tuple
    contenders: dict
    splits_on_codes: bool = False


def alike(name, peers=(SKLEARN,), **settings):
    """Builders, so that a process imports only the library it measures."""
    return {who: partial(build, who, name, settings) for who in (OURS, *peers)}


def search(name, grid):
    def builder(who, module):
        settings = {} if who == OURS or name == "SVC" else {"n_jobs": 1}  # The search has the jobs.
        return lambda: import_module(module).GridSearchCV(
            build(who, name, settings), grid, cv=5, n_jobs=CORES
        )

    return {OURS: builder(OURS, "foldwise"), SKLEARN: builder(SKLEARN, "sklearn.model_selection")}


WORK = {
    "svm": Work("RBF SVM, C = 10", TABLES, alike("SVC", ("intelex", SKLEARN), C=10)),
    "forest": Work(
        "Forest, 100 trees",
        WITH_FLIGHTS,
        alike("RandomForestClassifier", ("intelex", SKLEARN), n_estimators=100),
        splits_on_codes=True,
    ),
    "knn": Work("Exact 5-NN", TABLES, alike("KNeighborsClassifier", (SKLEARN, "intelex", "faiss"))),
    "tree": Work(
        "One full tree", WITH_FLIGHTS, alike("DecisionTreeClassifier"), splits_on_codes=True
    ),
    "adaboost": Work(
        "AdaBoost, 200 stumps",
        WITH_FLIGHTS,
        alike("AdaBoostClassifier", n_estimators=200),
        splits_on_codes=True,
    ),
    "boosting": Work(
        "Gradient boosting, 100 rounds",
        WITH_FLIGHTS,
        alike("GradientBoostingClassifier", ("LightGBM", "XGBoost", SKLEARN), n_estimators=100),
        splits_on_codes=True,
    ),
    "linear-svm": Work("Linear SVM", WITH_FLIGHTS, alike("LinearSVC")),
    "logistic-text": Work(
        "Logistic regression on text, C = 10",
        TEXTS,
        alike("LogisticRegression", C=10, max_iter=1000),
    ),
    "linear-svm-text": Work("Linear SVM on text", TEXTS, alike("LinearSVC")),
    "perceptron": Work(
        "Perceptron, 20 epochs", WITH_FLIGHTS, alike("Perceptron", max_iter=20, tol=None)
    ),
    "bayes": Work("Naive Bayes", WITH_FLIGHTS, alike("NaiveBayes")),
    "svm-grid": Work(
        "Grid: SVM, 4 C x 5 gamma",
        GRID_TABLES,
        search("SVC", {"C": [0.1, 1, 10, 100], "gamma": [0.003, 0.01, 0.03, 0.1, 0.3]}),
    ),
    "knn-grid": Work(
        "Grid: k-NN, 25 k x 2 weightings",
        GRID_TABLES,
        search(
            "KNeighborsClassifier",
            {"n_neighbors": list(range(1, 26)), "weights": ["uniform", "distance"]},
        ),
    ),
    "forest-grid": Work(
        "Grid: forest, 3 sizes x 4 depths",
        GRID_TABLES,
        search(
            "RandomForestClassifier",
            {"n_estimators": [50, 100, 200], "max_depth": [5, 10, 20, None]},
        ),
    ),
}
