"""The methods that a study compares. A new one is a file here and a line in `NAMES`."""

BASELINE = "baseline"
BLEND = "blend"
SCORECARD = "scorecard"  # Only `foldwise.scorecard` runs it, on columns as they are.

# Simplest first: of candidates that tie, the earlier wins.
NAMES = (
    BASELINE,
    "bayes",
    "logistic",
    "linear-svm",
    "perceptron",
    "tree",
    "additive",
    "kernel-ridge",
    "knn",
    "svm",
    "kernel-perceptron",
    "adaboost",
    "forest",
    "boosting",
)
