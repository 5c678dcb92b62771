"""Time each method's opening grid, and refit the constants of its cost model.

python benchmarks/cost_models.py [TABLE ...]

Planning works well while measured over expected seconds stays between about 0.3 and 3. The
constants are the keyword defaults of `cost_model` in each file of `study/methods/`.
"""

import sys
import time
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import least_squares

import datasets
import harness
from foldwise.evaluation.resampling.design import Scheme, draw_design
from foldwise.runtime.threads import serial_blas
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.objective import Objective
from foldwise.study.planning import plan
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import build_problem
from foldwise.study.tuning.tasks import Context, Task, run_task

TABLES = ("credit_g", "vehicle", "soybean", "splice", "spambase", "letter", "shuttle", "adult")
ONE_SPLIT = Scheme("holdout", 1)
LONGEST_SECONDS = 0.5
RIDGE = 0.2  # Holds a constant that these tables say little about near its present value.


def timings(table):
    """Yield (grid, shape, CPU seconds) for each method."""
    problem = build_problem(*datasets.frame(table))
    shape, fits = Shape.of(problem), draw_design(problem, ONE_SPLIT, 0).fits
    context = Context(problem, fits, Objective.of(problem), 0)
    for learner in LEARNERS.values():
        grid = plan.within(plan.alternatives(learner, shape)[0], shape, ONE_SPLIT, LONGEST_SECONDS)
        started = time.process_time()
        if isinstance(failure := run_task(context, Task(grid, 0)), str):
            raise RuntimeError(f"{learner.name} failed on {table}: {failure}")
        yield grid, shape, time.process_time() - started


def ratios(cost_model, measured):
    found = []
    for grid, shape, seconds in measured:
        grid = replace(grid, learner=replace(grid.learner, cost_model=cost_model))
        found.append(seconds / plan.tuning_seconds(grid, shape, ONE_SPLIT))
    return np.array(found)


def refitted(cost_model, measured):
    """The constants with the least squared error in the logarithm of the seconds."""
    names, values = zip(*cost_model.__kwdefaults__.items(), strict=True)

    def constants(logs):
        return dict(zip(names, np.exp(logs) * values, strict=True))

    def errors(logs):
        return [*np.log(ratios(partial(cost_model, **constants(logs)), measured)), *RIDGE * logs]

    return constants(least_squares(errors, np.zeros(len(names))).x)


def main():
    warnings.simplefilter("ignore")
    by_model, rows = defaultdict(list), []
    with serial_blas:
        list(timings("iris")), list(timings("golf"))  # Load the kernels.
        for table in sys.argv[1:] or TABLES:
            for timing in timings(table):
                by_model[timing[0].learner.cost_model].append(timing)
    for model, measured in by_model.items():
        constants = refitted(model, measured)
        spans = [ratios(each, measured) for each in (model, partial(model, **constants))]
        rows.append(
            [
                model.__module__.rpartition(".")[2],
                *(f"{span.min():.1f} to {span.max():.1f}" for span in spans),
                ", ".join(f"{name}={value:.2g}" for name, value in constants.items()),
            ]
        )
    harness.print_table(["Cost model", "Measured over expected", "Refitted", "Constants"], rows)


if __name__ == "__main__":
    main()
