"""The averaged kernel perceptron in a study."""

from foldwise.classifiers.kernel.perceptron import KernelPerceptron
from foldwise.study.methods.learner import Learner, grid
from foldwise.study.methods.svm import cost_model

LEARNER = Learner(
    "kernel-perceptron",
    "an averaged kernel perceptron",
    KernelPerceptron(),
    lambda _: [grid(gamma_factor=[0.3, 1.0, 3.0])],
    cost_model,
    fixed={"scale": True, "average": True, "max_iter": 10},
    cost_per_setting=0.8,
)
