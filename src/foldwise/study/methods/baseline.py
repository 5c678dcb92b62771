"""The baseline in a study."""

from foldwise.classifiers.baseline import Baseline
from foldwise.study.methods.bayes import cost_model
from foldwise.study.methods.learner import Grids, Learner
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    return [[{}]]


LEARNER = Learner("baseline", "the baseline", Baseline(), grids, cost_model, is_essential=True)
