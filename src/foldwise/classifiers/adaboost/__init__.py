"""AdaBoost: the SAMME loop, the trees it boosts, and the estimator over them."""

from foldwise.classifiers.adaboost.estimator import AdaBoostClassifier

__all__ = ["AdaBoostClassifier"]
