"""How time and memory grow with ten times the rows or columns, and the latency of one row.

python benchmarks/growth.py [METHOD ...]
"""

import json
import sys
import time
import timeit

import numpy as np

import foldwise
import harness

COLUMNS = 20
# The estimator, its settings, and the smaller number of rows.
METHODS = {
    "bayes": ("NaiveBayes", {}, 300_000),
    "perceptron": ("Perceptron", {"max_iter": 5, "tol": None}, 300_000),
    "logistic": ("LogisticRegression", {}, 300_000),
    "linear-svm": ("LinearSVC", {}, 300_000),
    "tree": ("DecisionTreeClassifier", {}, 300_000),
    "forest": ("RandomForestClassifier", {"n_estimators": 4}, 300_000),
    "adaboost": ("AdaBoostClassifier", {"n_estimators": 20}, 300_000),
    "boosting": ("GradientBoostingClassifier", {"n_estimators": 20}, 300_000),
    "knn": ("KNeighborsClassifier", {}, 300_000),
    "svm": ("SVC", {}, 3_000),
    "kernel-perceptron": ("KernelPerceptron", {"max_iter": 5}, 3_000),
}
PREDICTED_ROWS = 1000
ROWS_PAST_16_BITS = 70_000  # Trees compile again for columns with this many distinct values.


def measure(method, n_rows, n_columns):
    name, settings, _ = METHODS[method]
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_columns))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * random.standard_normal(n_rows) > 0
    model = getattr(foldwise, name)(**settings)
    if n_rows > ROWS_PAST_16_BITS:
        model.fit(X[:ROWS_PAST_16_BITS, :3], y[:ROWS_PAST_16_BITS])
    model.fit(X[:3000], y[:3000]).predict(X[:PREDICTED_ROWS])

    harness.reset_peak_memory()
    before, started = harness.megabytes("VmRSS"), time.perf_counter()
    model.fit(X, y).predict(X[:PREDICTED_ROWS])
    seconds, megabytes = time.perf_counter() - started, harness.megabytes("VmHWM") - before
    latency = min(timeit.repeat(lambda: model.predict(X[:1]), number=1, repeat=20))
    return {"seconds": seconds, "megabytes": megabytes, "latency": latency}


def main(methods):
    for method in methods or METHODS:
        n = METHODS[method][2]
        results = [
            harness.in_own_process(__file__, method, str(rows), str(columns), timeout=600)
            for rows, columns in ((n, COLUMNS), (10 * n, COLUMNS), (n, 10 * COLUMNS))
        ]
        cells = [
            r.get("failed") or f"{r['seconds']:.3g} s, {r['megabytes']:,.0f} MB" for r in results
        ]
        latency = f"{1000 * results[0]['latency']:.2f} ms"
        harness.store("growth", method, [method, f"{n:,}", *cells, latency])
    header = [
        "Method",
        "n",
        f"n x {COLUMNS}",
        "10 times the rows",
        "10 times the columns",
        "One row",
    ]
    harness.print_table(header, harness.stored("growth").values())


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(sys.argv[2], *map(int, sys.argv[3:]))))
    else:
        main(sys.argv[1:])
