"""Time each measure on a million rows, interval included, beside scikit-learn's bare value."""

import timeit

import numpy as np
from sklearn import metrics as theirs

from foldwise.metrics import score

N_ROWS = 1_000_000


def main():
    random = np.random.default_rng(0)
    y, weights = (random.random(N_ROWS) < 0.3).astype(int), random.random(N_ROWS)
    p = 1 / (1 + np.exp(-random.normal(1.5 * y - 1)))
    called = (p > 0.5).astype(int)
    many, columns = random.integers(10, size=N_ROWS), random.dirichlet(np.ones(10), N_ROWS)

    def of_chances(name, **more):
        return lambda: score(y, probabilities=p, **more)[name]

    def of_labels(name):
        return lambda: score(y, called)[name]

    work = {
        "ROC AUC": (of_chances("roc_auc"), lambda: theirs.roc_auc_score(y, p)),
        "ROC AUC, weighted": (
            of_chances("roc_auc", sample_weight=weights),
            lambda: theirs.roc_auc_score(y, p, sample_weight=weights),
        ),
        "average precision": (
            of_chances("average_precision"),
            lambda: theirs.average_precision_score(y, p),
        ),
        "KS": (of_chances("ks"), lambda: np.subtract(*theirs.roc_curve(y, p)[1::-1]).max()),
        "log loss": (of_chances("log_loss"), lambda: theirs.log_loss(y, p)),
        "Brier score": (of_chances("brier"), lambda: theirs.brier_score_loss(y, p)),
        "accuracy": (of_labels("accuracy"), lambda: theirs.accuracy_score(y, called)),
        "F1": (of_labels("f1"), lambda: theirs.f1_score(y, called)),
        "top-2 of 10 classes": (
            lambda: score(many, probabilities=columns)["top_k_accuracy"],
            lambda: theirs.top_k_accuracy_score(many, columns),
        ),
    }
    for title, pair in work.items():
        np.testing.assert_allclose(*(each() for each in pair))
        ours, peer = (min(timeit.repeat(each, number=1, repeat=2)) for each in pair)
        print(f"{title:22} {1000 * ours:5.0f} ms against {1000 * peer:5.0f}: {peer / ours:.1f}x")


if __name__ == "__main__":
    main()
