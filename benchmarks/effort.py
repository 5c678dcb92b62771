"""Measured seconds of each method's opening grid, over those that `study/effort.py` expects.

python benchmarks/effort.py [TABLE ...]

Planning works well while these ratios stay between about 0.3 and 3.
"""

import sys
import time
import warnings

import datasets
import harness
from foldwise.runtime.threads import serial_blas
from foldwise.study import plan
from foldwise.study.design import Scheme, drawn
from foldwise.study.goal import Goal
from foldwise.study.methods import METHODS
from foldwise.study.problem import posed
from foldwise.study.shape import Shape
from foldwise.study.tasks import Context, Task, run_task

TABLES = (
    "iris",
    "credit_g",
    "vehicle",
    "soybean",
    "splice",
    "spambase",
    "letter",
    "shuttle",
    "adult",
)
ONE_SPLIT = Scheme("holdout", 1)
LONGEST_SECONDS = 0.5


def ratios(table):
    problem = posed(*datasets.frame(table))
    shape, fits = Shape.of(problem), drawn(problem, ONE_SPLIT, 0).fits
    context = Context(problem.table, problem.labels, fits, Goal.of(problem.labels.classes), 0)
    for name in METHODS:
        grid = plan.within(plan.alternatives(name, shape)[0], shape, ONE_SPLIT, LONGEST_SECONDS)
        started = time.process_time()
        result = run_task(context, Task(grid, 0))
        seconds = time.process_time() - started
        expected = plan.tuning_seconds(grid, shape, ONE_SPLIT)
        yield result if isinstance(result, str) else f"{seconds / expected:.1f} ({seconds:.2g} s)"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = sys.argv[1:] or TABLES
    with serial_blas:
        list(ratios("iris")), list(ratios("golf"))  # Load the kernels.
        columns = [list(ratios(table)) for table in tables]
    harness.print_table(["Method", *tables], zip(METHODS, *columns, strict=True))
