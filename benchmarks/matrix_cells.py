"""The matrix's jobs, read off the public API. A job gives a cell for each of its operations."""

import hashlib
import re
from collections import defaultdict
from itertools import product, zip_longest
from typing import NamedTuple

import foldwise
from foldwise.classifiers.base import Classifier

INPUTS = ("float64", "float32", "pandas", "polars", "sparse")
FILES = ("csv", "parquet")
SHAPES = ("tiny", "tall", "wide", "classes")
COMMANDS = ("fit", "predict", "score", "validate", "compare")
DEFAULT, MISSING, WEIGHTS = "default", "missing values", "row weights"

# What has no effect, only spells another choice, or takes other input than a table.
_SAME_WORK = re.compile(
    r"(algorithm|solver|dual|decision_function_shape|gamma)=.*|metric=(euclidean|cityblock|l1|l2)"
    r"|kernel=precomputed|criterion=log_loss|min_samples_leaf=auto"
)
_FLAGS = ("scale", "probability", "average")


class Job(NamedTuple):
    subject: str
    option: str
    input: str
    shape: str

    def __str__(self):
        return "/".join(self)


def estimators():
    found = {name: getattr(foldwise, name) for name in foldwise.__all__}
    return {n: k for n, k in found.items() if isinstance(k, type) and issubclass(k, Classifier)}


def options(kind):
    """Every word that a parameter's rule allows, and the flags that change the work."""
    defaults, found = kind().get_params(), [DEFAULT, MISSING, WEIGHTS]
    for name, rule in kind._rules.items():
        words = re.findall(r"'(\w+)'", rule.description)
        found += [f"{name}={word}" for word in words if name in defaults and word != defaults[name]]
    found += [f"{name}=True" for name in _FLAGS if defaults.get(name) is False]
    if "class_weight" in defaults:
        found.append("class_weight=balanced")
    return [option for option in dict.fromkeys(found) if not _SAME_WORK.fullmatch(option)]


def all_jobs():
    axes = [(name, options(kind), INPUTS, SHAPES) for name, kind in estimators().items()]
    axes += [
        ("measures", foldwise.metrics.NAMES, INPUTS[:-1], ("tiny", "tall", "classes")),
        ("contributions", estimators(), INPUTS, SHAPES),
        ("validate", [DEFAULT], INPUTS[:-1], SHAPES),
        ("commands", COMMANDS, FILES, SHAPES),
    ]
    jobs = (Job(subject, *rest) for subject, *others in axes for rest in product(*others))
    return [job for job in jobs if _makes_sense(job)]


def drawn(jobs, seed):
    """The jobs in the order of a seed, with the subjects taking turns.

    A job's place comes from its name, so a version with other options draws nearly the same.
    """

    def luck(thing):
        return hashlib.sha256(f"{seed} {thing}".encode()).digest()

    by_subject = defaultdict(list)
    for job in sorted(jobs, key=luck):
        by_subject[job.subject].append(job)
    turns = zip_longest(*(by_subject[subject] for subject in sorted(by_subject, key=luck)))
    return [job for turn in turns for job in turn if job]


def _makes_sense(job):
    if job.shape == "classes" and "CascadeClassifier" in job:  # It takes two classes.
        return False
    if job.option == "compare":  # study.py times larger ones.
        return job.shape == "tiny"
    return not (job.input == "sparse" and job.option == MISSING)
