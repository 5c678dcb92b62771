"""The scorecard in a study. It is no entry of `NAMES`: only `foldwise.scorecard` runs it."""

from foldwise.classifiers.base import Setting
from foldwise.classifiers.scorecard.estimator import ScorecardClassifier
from foldwise.model.calibration import Calibration
from foldwise.study.methods.learner import NS, Cost, Grids, Learner
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    return [[{}]]


def cost_model(shape: Shape, setting: Setting) -> Cost:
    return Cost(NS * shape.columns * (1e6 + 150 * shape.rows), 20 * NS * shape.columns)


LEARNER = Learner(
    "scorecard",
    "a scorecard",
    ScorecardClassifier(),
    grids,
    cost_model,
    calibrate=Calibration.identity,  # The probability must follow from the points.
    is_custom=True,  # So that its bins are never drawn from a sample.
)
