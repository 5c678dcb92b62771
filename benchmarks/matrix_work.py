"""One contender's part in one job. Each function yields (operation, figures) as it measures them.

A bare `yield` says that preparation is over, and restarts the clock of the cut-off.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import matrix_script
import numpy as np
import pandas as pd
import polars as pl
from matrix_cells import MISSING, WEIGHTS
from matrix_tables import MILLION, Rows, as_input
from sklearn import metrics
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import foldwise
import harness
from contenders import BOOSTERS, OURS, SKLEARN, build, peers_of

SCRIPT = "a script"
BOOSTING = "GradientBoostingClassifier"
_TREES = ("DecisionTreeClassifier", "RandomForestClassifier", "AdaBoostClassifier", BOOSTING)
_SETTINGS = {
    "RandomForestClassifier": {"n_estimators": 30},
    "KernelRidgeClassifier": {"n_landmarks": 300},
    "Perceptron": {"max_iter": 20, "tol": None},
    "penalty=elasticnet": {"l1_ratio": 0.5},
}
_LARGE_SETTINGS = {  # Or no library would finish.
    "DecisionTreeClassifier": {"max_depth": 12},
    "RandomForestClassifier": {"n_estimators": 8, "max_depth": 12},
    "AdaBoostClassifier": {"n_estimators": 10},
    "AdditiveClassifier": {"max_iter": 20},
    "KernelRidgeClassifier": {"n_landmarks": 100},
    BOOSTING: {"n_estimators": 20},
}
_REPEAT_WITHIN, _LONGEST_BATCH = 0.2, 2.0
_WARM_UP_ROWS, _FEW_ROWS, _MOST_MODEL_ROWS = 600, 2000, 20_000
# A child would count its parent's memory, so each reports its own peak.
_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"

_measured = partial(harness.measured, repeat_within=_REPEAT_WITHIN, most_repeats=50)


def plan(job):
    """The function that does a job, its operations, and its peers."""
    if job.subject == "measures":
        return _measure, ["score"], [SKLEARN]
    if job.subject == "contributions":
        peers = BOOSTERS[:2] if job.option == BOOSTING else [SKLEARN]
        return _contributions, ["explain 1,000"], peers
    if job.subject == "validate":
        return _validate, ["validate"], [SCRIPT]
    if job.subject == "commands":
        return _command, ["command"], [] if job.option == "compare" else [SCRIPT]
    return _estimator, ["fit", "predict one", "predict a million"], peers_of(job.subject)


def _estimator(job, who, training, new):
    training, new = as_input(training, job.input), as_input(new, job.input)
    fit = partial(_fitting, job.subject, job, who)
    fit(training.head(_WARM_UP_ROWS))().predict(new.X[:_WARM_UP_ROWS])
    yield
    model, fitting = _measured(fit(training))
    yield
    predicted, batch = _by_the_row(model.predict, new, MILLION)
    judged = min(len(predicted), 20_000)
    accuracy = float(np.mean(np.ravel(predicted)[:judged] == new.y[:judged]))
    quality = {"accuracy": accuracy, "judged": judged}
    yield "fit", fitting | quality
    yield "predict a million", batch | quality
    last = model[-1] if isinstance(model, Pipeline) else model
    if who == SKLEARN and hasattr(
        last, "n_jobs"
    ):  # Starting its threads would be most of the time.
        last.n_jobs = 1
    yield "predict one", _measured(partial(model.predict, new.X[:1]))[1] | quality


def _fitting(name, job, who, rows):
    """A call that fits the contender, behind any preparation that it cannot do without."""
    settings = _SETTINGS.get(name, {}) | _SETTINGS.get(job.option, {})
    if job.shape != "tiny":
        settings |= _LARGE_SETTINGS.get(name, {})
    if "=" in job.option:
        key, word = job.option.split("=")
        settings[key] = word == "True" or word
    if who != OURS and name == "KernelRidgeClassifier" and job.input == "sparse":
        settings["gamma"] = 1.0  # For rows of length 1. Ours finds its own.
    if who != OURS and name == BOOSTING and "max_features" in settings:
        width = rows.X.shape[1]
        settings["max_features"] = getattr(np, settings["max_features"])(width) / width
    steps = []
    if who != OURS and settings.pop("scale", False):
        steps.append(StandardScaler(with_mean=job.input != "sparse"))
    model, given = build(who, name, settings), {}
    if isinstance(model, Pipeline):
        *more, model = dict(model.steps).values()
        steps += more
    if job.option == WEIGHTS and has_fit_parameter(model, "sample_weight"):
        given["sample_weight"] = 1.0 + np.arange(len(rows.y)) % 3
    categories = list(rows.X.columns[3::4]) if hasattr(rows.X, "columns") else []
    if who in ("LightGBM", "CatBoost") and job.input == "polars":  # They fail on its categories.
        steps.append(FunctionTransformer(pl.DataFrame.to_pandas))
    if who == "CatBoost":
        given["cat_features"] = categories
    if who != OURS and name != BOOSTING:  # These take categories and missing values as they come.
        if job.option == MISSING and not get_tags(model).input_tags.allow_nan:
            steps.insert(0, SimpleImputer(add_indicator=True))
        if categories:
            coder = OrdinalEncoder() if name in _TREES else OneHotEncoder(sparse_output=False)
            steps.insert(0, ColumnTransformer([("", coder, categories)], remainder="passthrough"))
    if steps:
        model = make_pipeline(*steps, model)
        given = {f"{model.steps[-1][0]}__{key}": value for key, value in given.items()}
    return partial(model.fit, *rows, **given)


def _by_the_row(work, rows, wanted):
    """The seconds for `wanted` rows: in proportion to those of fewer, if they would take long."""
    n, most = wanted // 10_000 or 1, min(wanted, len(rows.y))
    while True:
        part = partial(work, rows.X[:n])
        result, cost = harness.measured(part, _REPEAT_WITHIN, 7 if n == most else 1)
        affordable = int(n * _LONGEST_BATCH / cost["seconds"])
        if n == most or (affordable < 2 * n and n > wanted // 10_000):
            return result, cost | {"seconds": cost["seconds"] * wanted / n, "rows": n}
        n = min(most, 30 * n, max(affordable, 2 * n))


def _contributions(job, who, training, new):
    training, new = (as_input(r.head(_MOST_MODEL_ROWS), job.input) for r in (training, new))
    if who == SKLEARN and job.option not in (*_TREES[:2], "LogisticRegression", "LinearSVC"):
        raise LookupError("shap has no exact values for this method.")
    explain = _explainer(who, _fitting(job.option, job, who, training)(), training)
    yield
    explain(new.X[:1])
    yield "explain 1,000", _by_the_row(explain, new, 1000)[1]


def _explainer(who, model, training):
    if who == OURS:
        return partial(foldwise.contributions, model)
    if who == "LightGBM":
        return partial(model.predict, pred_contrib=True)
    if who == "XGBoost":
        from xgboost import DMatrix

        booster = model.get_booster()
        return lambda X: booster.predict(DMatrix(X, enable_categorical=True), pred_contribs=True)
    import shap

    coded, last = (
        (model[:-1].transform, model[-1]) if isinstance(model, Pipeline) else (None, model)
    )
    coded = coded or (lambda X: X.toarray() if hasattr(X, "toarray") else X)
    if hasattr(last, "coef_"):
        values = shap.LinearExplainer(last, coded(training.X[:100])).shap_values
    else:
        values = partial(shap.TreeExplainer(last).shap_values, check_additivity=False)
    return lambda X: values(coded(X))


def _measure(job, who, training, new):
    y = (new.head(100_000) if job.shape == "classes" else training).y
    logits = np.random.default_rng(0).standard_normal((len(y), y.max() + 1))
    logits[np.arange(len(y)), y] += 2
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    chances = chances.astype(np.float32 if job.input == "float32" else np.float64)
    classes, labels = np.arange(y.max() + 1), [y, chances.argmax(axis=1)]
    if job.input in ("pandas", "polars"):
        classes = np.array([f"class {code:03}" for code in classes], dtype=object)
        labels = [pd.Series(pd.Categorical.from_codes(codes, classes)) for codes in labels]
        labels = labels if job.input == "pandas" else [*map(pl.from_pandas, labels)]
    work = (_our_measure if who == OURS else _their_measure)(job.option, classes, *labels, chances)
    yield
    value, cost = _measured(work)
    yield "score", cost | {"value": float(value)}


def _our_measure(name, classes, truth, predicted, chances):
    extra = {
        "weighted_accuracy": {"class_weights": {classes[0]: 2}},
        "cost": {"costs": {classes[0]: 2}},
    }.get(name, {"order": list(classes)} if "kappa" in name or "distance" in name else {})
    if np.isnan(foldwise.metrics.score(truth[:2000], predicted[:2000], **extra)[name]):
        return lambda: foldwise.metrics.score(truth, probabilities=chances, **extra)[name]
    return lambda: foldwise.metrics.score(truth, predicted, **extra)[name]


def _their_measure(name, classes, truth, predicted, chances):
    base, _, average = name.rpartition("_")
    if average not in ("macro", "weighted"):
        base, average = name, "macro" if len(classes) > 2 else None
    if name == "quadratic_weighted_kappa":
        return partial(metrics.cohen_kappa_score, truth, predicted, weights="quadratic")
    function = getattr(metrics, f"{base}_score", None) or getattr(metrics, base)
    positive = {"pos_label": classes[-1]} if len(classes) == 2 else {}
    if base in ("precision", "recall", "f1"):
        given = {"average": average} if average else positive
        return partial(function, truth, predicted, **given)
    ranks = chances[:, 1] if positive else chances
    given = {
        "roc_auc": {"average": average, "multi_class": "ovr"},
        "average_precision": {"average": average, **positive},
        "brier_score_loss": positive,
        "log_loss": {},
        "top_k_accuracy": {},
    }.get(base)
    if given is None:
        return partial(function, truth, predicted)
    return partial(function, truth, ranks, **given)


def _validate(job, who, training, new):
    new = new.head({"tiny": 500, "classes": 100_000}.get(job.shape, MILLION))
    kind = "pandas" if who != OURS and job.input == "polars" else job.input  # Not timed.
    training, new = (as_input(rows, kind) for rows in (training.head(_FEW_ROWS), new))
    if who == OURS:
        model = foldwise.fit(*training, "boosting", {"n_estimators": matrix_script.ROUNDS})
        validate = partial(foldwise.validate, model)
    else:
        validate = partial(matrix_script.validate, *matrix_script.fit(*training))
    validate(*new.head(2000))
    yield
    yield "validate", _measured(partial(validate, *new))[1]


def _command(job, who, training, new):
    """Whole processes. Their memory is the peak, with the interpreter's own."""
    if job.option not in ("fit", "compare"):
        training = training.head(_FEW_ROWS)
    new = new.head({"tiny": 500, "classes": 100_000}.get(job.shape, MILLION))
    with tempfile.TemporaryDirectory() as folder:
        run = partial(_run, who, folder)
        if job.option in ("fit", "compare"):
            data = _written(training, Path(folder, f"rows.{job.input}"))
        else:
            run("fit", _written(training, Path(folder, "training.parquet")))
            data = _written(new, Path(folder, f"rows.{job.input}"))
        yield
        peak, cost = harness.measured(partial(run, job.option, data), 3, 2)
        yield "command", cost | {"megabytes": peak}


def _written(rows, path):
    table = as_input(Rows(rows.X.astype(float).round(4), rows.y), "polars").X
    table = table.with_columns(target=rows.y)
    (table.write_csv if path.suffix == ".csv" else table.write_parquet)(path)
    return str(path)


def _run(who, folder, command, data):
    if who == OURS:
        rounds = ["--method", "boosting", "--set", f"n_estimators={matrix_script.ROUNDS}"]
        arguments = {
            "fit": [data, "--target", "target", *rounds, "--out", "model.fw"],
            "compare": [data, "--target", "target", "--out", tempfile.mkdtemp(dir=folder)],
            "predict": ["model.fw", data, "--out", "out.csv"],
            "validate": ["model.fw", data, "--out", "validation"],
        }.get(command, ["model.fw", data])
        code = "from foldwise.cli import main; main()"
    else:
        arguments = [folder, data]
        code = f"import runpy; runpy.run_path({matrix_script.__file__!r}, run_name='__main__')"
    line = [sys.executable, "-c", _PEAK + code, command, *arguments]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.strip()[-300:])
    return int(done.stdout.partition("VmHWM:")[2].split()[0]) / 1024
