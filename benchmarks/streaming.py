"""Peak memory of `foldwise predict` and `score` as a file grows tenfold.

python benchmarks/streaming.py [ROWS]

ROWS is the smaller size, 1,000,000 by default. Predictions are written in the input's format.
"""

import contextlib
import io
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import harness

FORMATS = ("csv", "parquet")


def table(n_rows):
    random = np.random.default_rng(0)
    numbers = random.standard_normal((n_rows, 4)).round(4)
    return pl.DataFrame(numbers, list("abcd")).with_columns(
        region=pl.Series(["north", "south", "east", "west"]).gather(
            random.integers(4, size=n_rows)
        ),
        label=pl.Series(["no", "yes"]).gather((numbers[:, 0] > random.logistic(size=n_rows)) * 1),
    )


def write_files(folder, n_rows):
    rows = table(n_rows).lazy()
    for copies in (1, 10):
        numbered = pl.concat([rows] * copies).with_row_index("id")
        numbered.sink_csv(folder / f"{copies}.csv")
        numbered.sink_parquet(folder / f"{copies}.parquet")


def run(*arguments):
    """Run one command in this process, and say what it took."""
    from foldwise.cli import app

    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        app(list(arguments), standalone_mode=False)
    return {"seconds": time.perf_counter() - started, "megabytes": harness.megabytes("VmHWM")}


def measured(*arguments):
    result = harness.in_own_process(__file__, *map(str, arguments), timeout=300)
    return result.get("failed") or f"{result['megabytes']:,.0f} MB, {result['seconds']:.1f} s"


def main(n_rows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, training = folder / "model.fw", folder / "training.csv"
        write_files(folder, n_rows)
        table(5000).write_csv(training)
        run("fit", str(training), "--target", "label", "--method", "logistic", "--out", str(model))
        results = []
        for command in ("predict", "score"):
            for ending in FORMATS:
                writing = ["--keep", "id", "--out", folder / f"out.{ending}"]
                flags = writing if command == "predict" else []
                files = (folder / f"{copies}.{ending}" for copies in (1, 10))
                results.append(
                    [command, ending, *(measured(command, model, f, *flags) for f in files)]
                )
                harness.store("streaming", f"{command} {ending}", results[-1])
    harness.print_table(["Command", "Format", f"{n_rows:,} rows", f"{10 * n_rows:,} rows"], results)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(run(*sys.argv[2:])))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
