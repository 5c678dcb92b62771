"""Reading and scoring clean CSV files, against Polars and against a script of other libraries.

python benchmarks/reading.py [read | predict] [--cpu] [ROWSxCOLUMNS ...]

A table's columns are by turns measurements, counts, measurements and categories. `read` times
`read_table` and `polars.read_csv` in one process, best of five. `predict` times whole processes,
CSV to CSV, best of two: `foldwise predict` with boosted trees, and a script that reads with pandas,
predicts with as many LightGBM trees of as many leaves, and writes with Polars. `--cpu` counts
processor time in place of the clock's, for a machine that is busy.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

import foldwise
import harness

SHAPES = [
    "1000x10",
    "100000x10",
    "2000000x10",
    "10000000x10",
    "10000000x1",
    "100000x100",
    "20000x1000",
]
N_TREES, N_LEAVES, TRAINING_ROWS = 100, 31, 20_000
LEVELS = ["north", "south", "east", "west", "New York"]
RIVAL = """
import sys, lightgbm, numpy as np, pandas as pd, polars as pl
model, source, out = sys.argv[1:]
booster, rows = lightgbm.Booster(model_file=model), pd.read_csv(source)
for name in rows.select_dtypes(exclude="number"):
    rows[name] = rows[name].astype("category")
p = booster.predict(rows)
labels = pl.Series(["no", "yes"]).gather((p > 0.5).astype(np.uint8))
pl.DataFrame({"prediction": labels, "p_no": 1 - p, "p_yes": p}).write_csv(out)
"""
# A forked child would count its parent's memory, so each reports its own peak.
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
OURS = "from foldwise.cli import main; main()"


def table(n_rows, n_columns):
    random = np.random.default_rng(0)
    kinds = [
        lambda: random.standard_normal(n_rows).round(4),
        lambda: random.integers(3000, size=n_rows),
        lambda: random.uniform(0, 500, n_rows).round(2),
        lambda: pl.Series(LEVELS).gather(random.integers(len(LEVELS), size=n_rows)),
    ]
    return pl.DataFrame({f"c{at}": kinds[at % len(kinds)]() for at in range(n_columns)})


def seconds(work, repeats, is_cpu):
    def now():
        children = os.times()[2:4]
        return time.process_time() + sum(children) if is_cpu else time.perf_counter()

    taken = []
    for _ in range(repeats):
        started = now()
        work()
        taken.append(now() - started)
    return min(taken)


def reading(path, n_columns, is_cpu):
    assert foldwise.read_table(path).equals(pl.read_csv(path))
    ours = seconds(lambda: foldwise.read_table(path), 5, is_cpu)
    theirs = seconds(lambda: pl.read_csv(path), 5, is_cpu)
    return [f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.1f}"]


def predicting(path, n_columns, is_cpu):
    X, folder = table(TRAINING_ROWS, n_columns), path.parent
    noise = np.random.default_rng(1).logistic(size=len(X))
    y = np.where(X["c0"].to_numpy() + np.sin(X[:, min(2, n_columns - 1)] / 50) > noise, "yes", "no")
    settings = {"n_estimators": N_TREES, "max_leaf_nodes": N_LEAVES}
    foldwise.save(foldwise.fit(X, y, "boosting", settings), folder / "model.fw")
    rival = lightgbm.LGBMClassifier(n_estimators=N_TREES, num_leaves=N_LEAVES, verbose=-1)
    rival.fit(X.cast({pl.String: pl.Categorical}).to_pandas(), y)
    rival.booster_.save_model(folder / "model.txt")

    def measured(code, *arguments):
        command, printed = [sys.executable, "-c", PEAK + code, *arguments], []
        run = {"capture_output": True, "text": True, "check": True}
        taken = seconds(lambda: printed.append(subprocess.run(command, **run).stdout), 2, is_cpu)
        return taken, int(printed[-1].partition("VmHWM:")[2].split()[0]) / 1024

    ours = measured(OURS, "predict", folder / "model.fw", path, "--out", folder / "ours.csv")
    theirs = measured(RIVAL, folder / "model.txt", path, folder / "theirs.csv")
    both = (f"{taken:.2f} s, {megabytes:,.0f} MB" for taken, megabytes in (ours, theirs))
    return [*both, f"{theirs[0] / ours[0]:.2f}"]


WORK = {
    "read": (reading, ["`read_table`, s", "Polars, s", "Ours over theirs"]),
    "predict": (predicting, ["`foldwise predict`", "The script", "Theirs over ours"]),
}


def main(arguments):
    shapes = [each for each in arguments if each[0].isdigit()] or SHAPES
    for name in [each for each in arguments if each in WORK] or WORK:
        (measure, headings), rows = WORK[name], []
        for shape in shapes:
            n_rows, n_columns = map(int, shape.split("x"))
            with tempfile.TemporaryDirectory() as folder:
                table(n_rows, n_columns).write_csv(path := Path(folder, "rows.csv"))
                size = f"{path.stat().st_size / 1e6:,.1f}"
                figures = measure(path, n_columns, "--cpu" in arguments)
            rows.append([f"{n_rows:,} x {n_columns:,}", size, *figures])
            harness.store("reading", f"{name} {shape}", rows[-1])
        harness.print_table(["Rows x columns", "MB", *headings], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
