"""Learn the portfolio in `study/planning/portfolio.py`, and judge it on tables left out.

python benchmarks/portfolio.py measure [--candidates 42]
python benchmarks/portfolio.py select

`measure` stores each candidate's held-out scores and CPU seconds on each table, and goes on from
where it was stopped. `select` then adds, one at a time, the candidate that lowers the blend's log
loss most for its cost. The arena's test rows are never read.
"""

import argparse
import itertools
import time
import warnings
from functools import cache

import numpy as np
import polars as pl
from arena import ARENA
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import log_softmax, softmax

import harness
from datasets import SHARED
from foldwise.data.splits import Split
from foldwise.evaluation.resampling.folds import assign_folds
from foldwise.model.blend import blend_weights
from foldwise.model.calibration import Calibration
from foldwise.model.softmax_fit import fit_softmax
from foldwise.runtime.threads import serial_blas
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.planning.portfolio import BOTH, EXTRA_TREES, RATIOS, STATISTICS, Entry
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import build_problem
from foldwise.study.tuning.deriving import DerivedSplits
from foldwise.study.tuning.tasks import held_out_gaps

STORE = harness.RESULTS / "portfolio"
WHOLE = ("credit_g", "vehicle", "breast_cancer", "splice", "spambase")
SAMPLED = {"satellite": 3000, "adult": 32_000, "flights": 60_000}
FILES = {
    "telco": ("Telco-Customer-Churn.csv", "Churn"),
    "bank": ("bank-additional-full.csv", "y"),
    "wine_red": ("winequality-red.csv", "quality"),
}
TABLES = (*ARENA, *WHOLE, *SAMPLED, *FILES, "faces")
FOLDS, ENOUGH_HELD_OUT_ROWS = 4, 5000

# The first grids that the portfolio must add to.
OPENINGS = [
    Entry("boosting", (), {"size": 1}),
    *(Entry(name, (), {}) for name in ("logistic", "forest", "additive", "adaboost")),
    Entry("kernel-ridge", (), {}),
]
OTHERS = [
    Entry("logistic", STATISTICS, {}),
    Entry("kernel-ridge", STATISTICS, {}),
    Entry("additive", RATIOS, {}),
    Entry("forest", BOTH, {}),
    Entry("forest", RATIOS, {"criterion": "entropy", "max_features": 0.3}),
    Entry("forest", (), {"criterion": "entropy", "max_features": "log2", "bootstrap": False}),
    Entry("boosting", BOTH, {"size": 1}),
    Entry("boosting", BOTH, {"size": 2.5, "max_features": 0.15}),
    Entry("boosting", BOTH, {"size": 0.3}),
    Entry("boosting", BOTH, {"size": 1.5, "rate": 0.04, "max_features": 0.1, "max_thresholds": 1}),
    Entry("forest", (), {**EXTRA_TREES, "max_features": 0.3}),
    Entry(
        "forest",
        BOTH,
        {**EXTRA_TREES, "criterion": "entropy", "max_features": 0.3, "min_samples_leaf": 2},
    ),
    Entry("forest", BOTH, {**EXTRA_TREES, "criterion": "entropy"}),
    Entry("logistic", BOTH, {}),
    Entry("kernel-ridge", RATIOS, {}),
]
BOOSTING_STYLES = {
    "size": (0.2, 0.4, 0.7, 1, 1.5, 2.5, 4),
    "rate": (0.04, 0.06, 0.1),
    "max_features": (0.05, 0.1, 0.2, 0.3, 0.5, 0.8),
    "max_thresholds": (1, 1, 2, 4, 16, None),
    "max_bins": (32, 63, 63, 255),
    "min_samples_leaf": (1, 2, 5, 10, 25),
    "l2_regularization": (0.0, 0.3, 1.0, 3.0, 10.0),
    "subsample": (1.0, 1.0, 0.8, 0.5),
    "max_depth": (None, None, None, 4, 7),
}

ENTRIES, TABLE_GROUPS, PARTS = 18, 4, 3
RIDGE = 10.0  # As in `blend_weights`.
LARGE_GAIN = 0.02  # No table's gain counts for more, so that no table has an entry to itself.
OVERHEAD = 1.0  # What any member costs to calibrate, refit and explain, in first boosting grids.


def candidates():
    """Yield each candidate's name and entry, without end."""
    yield from ((entry.method, entry) for entry in OPENINGS)
    yield from ((f"other{n}", entry) for n, entry in enumerate(OTHERS))
    random = np.random.default_rng(0)
    for n, columns in enumerate(itertools.cycle([(), RATIOS, BOTH, RATIOS, STATISTICS, BOTH])):
        style = {key: each[random.integers(len(each))] for key, each in BOOSTING_STYLES.items()}
        yield f"b{n:03}", Entry("boosting", columns, style)


def frame(table):
    if table in ARENA:
        rows = pl.scan_parquet(SHARED / "arena" / f"{table}.parquet")
        return rows.filter(is_test=False).drop("is_test").collect()
    if table in FILES:
        name, target = FILES[table]
        path = SHARED / "files" / name
        separator = ";" if ";" in path.read_text()[:200] else ","
        rows = pl.read_csv(path, separator=separator, null_values=" ", infer_schema_length=None)
        return rows.rename({target: "target"})
    if table == "faces":  # The only wide table.
        patches = np.load(SHARED / "faces" / "cbcl_train.npz")
        pixels = np.vstack([patches["faces"], patches["nonfaces"]]).reshape(-1, 19 * 19)
        is_face = pl.Series(np.arange(len(pixels)) < len(patches["faces"]))
        return pl.DataFrame(pixels.astype(float)).with_columns(target=is_face).sample(1500, seed=0)
    rows = pl.read_parquet(SHARED / "tables" / f"{table}.parquet")
    return rows.sample(SAMPLED[table], seed=0) if table in SAMPLED else rows


class Trial:
    """A table's folds, on which candidates are run."""

    def __init__(self, table):
        rows = frame(table)
        self.table, self.problem = table, build_problem(rows.drop("target"), rows["target"])
        self.derived, self.deriving = DerivedSplits(self.problem, 0), {None: 0.0}
        folds = assign_folds(self.problem.labels, FOLDS, 0, None, None)
        used = range(min(int(np.ceil(FOLDS * ENOUGH_HELD_OUT_ROWS / len(rows))), FOLDS))
        self.splits = [Split(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in used]
        held_out = np.concatenate([split.test for split in self.splits])
        self.truth = self.problem.labels.codes[held_out]

    def run(self, name, entry):
        path = STORE / f"{self.table}__{name}.npz"
        if path.exists():
            return
        options = entry.alternatives(LEARNERS[entry.method], Shape.of(self.problem))
        grid = options[len(options) // 2]
        recipe, started = grid.learner.recipe, time.process_time()
        for split in self.splits if recipe else ():
            self.derived.of(recipe, split, None, [{}])
        deriving = self.deriving.setdefault(recipe, time.process_time() - started)
        gaps, started = [], time.process_time()
        for split in self.splits:
            found = dict(held_out_gaps(self.derived, grid, split, 1))
            gaps.append(np.array([found[at] for at in range(len(found))]))
        seconds = np.array([time.process_time() - started, deriving]) / len(self.splits)
        logits = best_logits(np.concatenate(gaps, axis=1), self.truth)
        np.savez(path, logits=logits, truth=self.truth, seconds=seconds)


def best_logits(gaps, truth):
    """The calibrated logits of a grid's best setting."""
    ones = np.ones(len(truth))
    logits = (Calibration.learn(each, truth, ones).logits(each) for each in gaps)
    return min(logits, key=lambda each: log_loss(each, truth)).astype(np.float32)


def log_loss(logits, truth):
    return -log_softmax(logits, axis=1)[np.arange(len(truth)), truth].mean(dtype=float)


def measure(count):
    STORE.mkdir(parents=True, exist_ok=True)
    trials = [Trial(table) for table in TABLES]
    for name, entry in itertools.islice(candidates(), count):
        for trial in trials:
            trial.run(name, entry)
        print(name, f"after {time.process_time():.0f} s", flush=True)


class Blends:
    """The log losses of blends on one table. Each part's weights come from the other parts."""

    def __init__(self, table, names):
        stored = [np.load(STORE / f"{table}__{name}.npz") for name in names]
        self.logits, self.truth = np.array([each["logits"] for each in stored]), stored[0]["truth"]
        seconds = np.array([each["seconds"] for each in stored])
        self.tuning, self.deriving = (seconds / seconds[0, 0]).T
        self.parts = np.arange(len(self.truth)) % PARTS
        equal, ones = np.full(len(names), 1 / len(names)), np.ones(len(self.truth))
        self.centre = fit_softmax(self.logits, self.truth, ones, equal, RIDGE)[0]
        self.quadratics = [self._quadratic(self.parts == part) for part in range(PARTS)]
        self.rough = cache(self._rough)

    def exact(self, members):
        logits, blended = self.logits[list(members)], np.zeros(self.logits.shape[1:])
        for part in range(PARTS):
            rest = self.parts != part
            weights = blend_weights(list(logits[:, rest]), self.truth[rest], np.ones(rest.sum()))
            blended[~rest] = np.tensordot(weights, logits[:, ~rest], 1)
        return log_loss(blended, self.truth)

    def _quadratic(self, rows):
        """These rows' summed loss, its gradient and its Hessian, at the blend of all candidates."""
        logits, truth = self.logits[:, rows].astype(float), self.truth[rows]
        blended = np.tensordot(self.centre, logits, 1)
        shares = softmax(blended, axis=1)
        logits -= (logits * shares).sum(axis=2, keepdims=True)
        scaled = (logits * np.sqrt(shares)).reshape(len(logits), -1)
        gradient = -logits[:, np.arange(len(truth)), truth].sum(axis=1)
        return len(truth) * log_loss(blended, truth), gradient, scaled @ scaled.T

    def _rough(self, members):
        """As `exact`, but to second order, which is a hundred times as quick."""
        members, total = list(members), 0.0
        for part, (loss, gradient, hessian) in enumerate(self.quadratics):
            rest = [each for other, each in enumerate(self.quadratics) if other != part]
            slope, curvature = (sum(each[term] for each in rest) for term in (1, 2))
            pull = (curvature @ self.centre - slope)[members] + RIDGE / len(members)
            root = cholesky(curvature[np.ix_(members, members)] + RIDGE * np.eye(len(members)))
            step = -self.centre
            step[members] += nnls(root, solve_triangular(root, pull, trans="T"))[0]
            total += loss + gradient @ step + step @ hessian @ step / 2
        return total / len(self.truth)


def greedy(tables, entries):
    """The positions of the openings, and then of the chosen entries in their order."""
    chosen = tuple(range(len(OPENINGS)))

    def worth(new):
        gains = np.log([each.rough(chosen) / each.rough((*chosen, new)) for each in tables])
        is_derived = any(entries[at].columns == entries[new].columns for at in chosen)
        costs = [each.tuning[new] + (0 if is_derived else each.deriving[new]) for each in tables]
        return np.tanh(gains / LARGE_GAIN).mean() / (OVERHEAD + np.mean(costs))

    for _ in range(min(ENTRIES, len(entries) - len(OPENINGS))):
        chosen += (max((at for at in range(len(entries)) if at not in chosen), key=worth),)
    return chosen


def select():
    def is_measured(candidate):
        return all((STORE / f"{table}__{candidate[0]}.npz").exists() for table in TABLES)

    names, entries = zip(*itertools.takewhile(is_measured, candidates()), strict=True)
    tables, ratios = [Blends(table, names) for table in TABLES], []
    for group in range(TABLE_GROUPS):
        unseen = tables[group::TABLE_GROUPS]
        chosen = greedy([each for each in tables if each not in unseen], entries)
        for each in unseen:
            losses = [each.exact(chosen[:n]) for n in range(len(OPENINGS), len(chosen) + 1, 2)]
            ratios.append(np.array(losses[1:]) / losses[0])
    print(f"Log loss over the openings' blend, on tables left out, from {len(names)} candidates:\n")
    harness.print_table(
        ["Entries", "Geometric mean", "Median", "Worst"],
        [
            [2 * n, *(f"{x:.4f}" for x in (np.exp(np.log(r).mean()), np.median(r), r.max()))]
            for n, r in enumerate(np.transpose(ratios), 1)
        ],
    )
    for at in greedy(tables, entries)[len(OPENINGS) :]:
        print(f"{entries[at]},")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["measure", "select"])
    parser.add_argument("--candidates", type=int, default=42)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with serial_blas:
        measure(options.candidates) if options.step == "measure" else select()


if __name__ == "__main__":
    main()
