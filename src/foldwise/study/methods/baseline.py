"""The baseline in a study."""

from foldwise.classifiers.baseline import Baseline
from foldwise.study.methods.bayes import cost_model
from foldwise.study.methods.learner import Learner

LEARNER = Learner(
    "baseline", "the baseline", Baseline(), lambda _: [[{}]], cost_model, is_essential=True
)
