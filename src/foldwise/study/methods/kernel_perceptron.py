"""The averaged kernel perceptron in a study."""

from foldwise.classifiers.kernel.perceptron import KernelPerceptron
from foldwise.study.methods.learner import Grids, Learner, grid
from foldwise.study.methods.svm import cost_model
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    return [grid(gamma_factor=each) for each in ([0.3, 1.0, 3.0], [1.5])]


LEARNER = Learner(
    "kernel-perceptron",
    "an averaged kernel perceptron",
    KernelPerceptron(),
    grids,
    cost_model,
    fixed={"scale": True, "average": True, "max_iter": 10},
    cost_per_setting=0.8,
)
