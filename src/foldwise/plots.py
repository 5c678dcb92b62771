"""Pictures of studies, of predictions, and of how each method works.

Each function draws on the Matplotlib axes `ax`, or on a new figure, and returns the axes. One with
several panels takes an array of axes, and returns the figure. Save either as SVG, PDF or PNG:
``plots.roc(study).figure.savefig("roc.pdf")``.

Names are drawn as they are spelt, never as mathematics. Scripts that Matplotlib's font lacks, such
as Chinese, need an installed font that has them; in the report, the browser supplies it.
"""

from foldwise.report.pictures.densities import bayes_densities
from foldwise.report.pictures.fit import bias_variance, complexity_curve, learning_curve
from foldwise.report.pictures.margins import perceptron_steps, quadratic_map, svm_margin
from foldwise.report.pictures.neighbourhoods import neighbours
from foldwise.report.pictures.quality import (
    calibration,
    contingency,
    precision_recall,
    roc,
    threshold_cost,
)
from foldwise.report.pictures.regions import decision_boundaries, decision_regions
from foldwise.report.pictures.shapes import shapes
from foldwise.report.pictures.study import importance, ranking, tuning
from foldwise.report.pictures.trees import boosting_rounds, tree, tree_splits

__all__ = [
    "bayes_densities",
    "bias_variance",
    "boosting_rounds",
    "calibration",
    "complexity_curve",
    "contingency",
    "decision_boundaries",
    "decision_regions",
    "importance",
    "learning_curve",
    "neighbours",
    "perceptron_steps",
    "precision_recall",
    "quadratic_map",
    "ranking",
    "roc",
    "shapes",
    "svm_margin",
    "threshold_cost",
    "tree",
    "tree_splits",
    "tuning",
]
