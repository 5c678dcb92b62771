"""AdditiveClassifier against InterpretML's EBM, both with their defaults on one thread.

    python benchmarks/additive.py [TABLE ...] [--rows 3000] [--ebm FILE]

Each learns from three quarters of a table, or `--rows` rows if that is fewer, and is scored on the
rest. EBM is slow, so its results are kept in FILE and not measured again.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import foldwise
from datasets import frame
from harness import RESULTS, print_table

TABLES = (
    *("credit_g", "adult", "flights", "house_votes", "breast_cancer", "ionosphere"),
    *("iris", "wine", "vehicle", "sonar", "spambase", "splice"),
)
MOST_TEST_ROWS = 20_000


def split(name, rows):
    X, y = frame(name)
    n_train = min(rows, 3 * len(y) // 4)
    n_test = min(MOST_TEST_ROWS, len(y) - n_train)
    return train_test_split(X, y, train_size=n_train, test_size=n_test, stratify=y, random_state=0)


def measured(model, X_train, X_test, y_train, y_test):
    started = time.process_time()
    model.fit(X_train, y_train)
    seconds = time.process_time() - started
    return {"seconds": seconds, "log_loss": log_loss(y_test, model.predict_proba(X_test))}


def ebm_result(name, rows, path):
    kept, key = json.loads(path.read_text()) if path.exists() else {}, f"{name} {rows}"
    if key not in kept:
        from interpret.glassbox import ExplainableBoostingClassifier

        kept[key] = measured(ExplainableBoostingClassifier(n_jobs=1), *split(name, rows))
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(kept, indent=1))
    return kept[key]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--ebm", type=Path, default=RESULTS / "ebm.json")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    model, lines, ratios = foldwise.AdditiveClassifier(n_jobs=1, random_state=0), [], []
    measured(model, *split("credit_g", 200))  # Compiles.
    for name in asked.tables:
        parts = split(name, asked.rows)
        ours, theirs = measured(model, *parts), ebm_result(name, asked.rows, asked.ebm)
        loss, speed = ours["log_loss"] / theirs["log_loss"], theirs["seconds"] / ours["seconds"]
        ratios.append((loss, speed))
        losses = (f"{each['log_loss']:.4f}" for each in (ours, theirs))
        times = (f"{each['seconds']:.2f}" for each in (ours, theirs))
        lines.append([name, len(parts[0]), *losses, f"{loss - 1:+.1%}", *times, f"{speed:.0f}"])
    loss, speed = np.exp(np.log(ratios).mean(axis=0))
    lines.append(["geometric mean", "", "", "", f"{loss - 1:+.1%}", "", "", f"{speed:.0f}"])
    header = ["Table", "Rows", "Log loss", "EBM's", "Excess", "CPU s", "EBM's", "Times as fast"]
    print_table(header, lines)


if __name__ == "__main__":
    main()
