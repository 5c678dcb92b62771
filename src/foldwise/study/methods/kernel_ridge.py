"""Kernel ridge classification in a study."""

from foldwise.classifiers.base import Setting
from foldwise.classifiers.kernel.ridge import KernelRidgeClassifier, default_landmarks
from foldwise.study.methods.learner import NS, Cost, Grids, Learner, grid
from foldwise.study.planning.shape import Shape


def grids(shape: Shape) -> Grids:
    if shape.rows <= 3000:
        return [grid(gamma_factor=[0.3, 1.2], alpha=[0.4, 0.04])]
    # Many rows support a narrower kernel, and the landmarks are then most of the penalty needed.
    if shape.classes <= 10:
        return [grid(gamma_factor=each, alpha=[0.3]) for each in ([0.5, 2.0], [2.0])]
    # Each class is then rare against the rest, so its margin takes longer to open.
    return [grid(gamma_factor=[1.7], alpha=[0.02], n_passes=[24])]


def cost_model(shape: Shape, setting: Setting, *, value: float = 7, product: float = 0.04) -> Cost:
    n = setting.get("n_landmarks") or default_landmarks(shape.rows, shape.classes)
    per_row = NS * n * (value + 2 * product * (shape.features + shape.n_outputs))
    placing = NS * (8 * shape.rows * shape.features + 4000 * min(shape.rows / 10, n))
    solving = NS * product * n * (n + setting.get("n_passes", 12) * (12 + 2 * shape.n_outputs))
    return Cost(placing + (shape.rows + n) * (per_row + solving), per_row)


LEARNER = Learner(
    "kernel-ridge",
    "kernel ridge classification",
    KernelRidgeClassifier(),
    grids,
    cost_model,
    priority=3,
    cost_per_setting=0.5,
)
