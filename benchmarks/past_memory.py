"""A study of a Parquet or CSV file that is larger than the memory that the command may use.

    python benchmarks/past_memory.py [--rows 30000000] [--limit 4] [--format parquet] [FLAG...]

It reports the time, the peak resident memory with any child's, and the model's score on new rows
beside the estimate for the sample's own. Other flags go to `foldwise compare`. Linux only.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow.parquet as pq

import foldwise

COLUMNS, ROWS_A_BATCH = 24, 250_000


def rows(n_rows, seed):
    """Many weak interactions, so that more rows keep helping."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((COLUMNS, n_rows), np.float32).round(3)
    logit = sum(np.sin(2 * X[at]) * np.sign(X[at + 1]) for at in range(0, COLUMNS, 2)) + X[0] / 2
    columns = {f"x{at}": values for at, values in enumerate(X)}
    return pl.DataFrame(columns | {"y": (logit > random.logistic(size=n_rows)).astype(np.int8)})


def write(path, n_rows):
    batches = (rows(ROWS_A_BATCH, seed) for seed in range(1, 1 + n_rows // ROWS_A_BATCH))
    if path.suffix == ".csv":
        with path.open("wb") as file:
            for batch in batches:
                batch.write_csv(file, include_header=not file.tell())
        return
    with pq.ParquetWriter(path, rows(1, 0).to_arrow().schema, use_dictionary=False) as writer:
        for batch in batches:
            writer.write_table(batch.to_arrow())


def peak_memory(command, limit, kind):
    def limited():
        resource.setrlimit(kind, (limit, limit))

    process, peak = psutil.Popen(command, preexec_fn=limited), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--limit", type=float, default=4, help="gigabytes")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--address-space", action="store_true", help="limit it, as ulimit -v does")
    given, flags = parser.parse_known_args()
    kind = resource.RLIMIT_AS if given.address_space else resource.RLIMIT_DATA
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, f"rows.{given.format}"), Path(folder, "run")
        write(path, given.rows)
        command = [sys.executable, "-m", "foldwise", "compare", path, "--target", "y", "--out", out]
        began = time.perf_counter()
        peak = peak_memory([*command, *flags], int(given.limit * 1e9), kind)
        seconds = time.perf_counter() - began
        results, new = json.loads((out / "results.json").read_text()), rows(500_000, 0)
        accuracy = foldwise.load(out / "model.fw").score(new.drop("y"), new["y"])
    print(f"{given.rows:,} rows in {seconds:.0f} s, with a peak of {peak / 1e9:.2f} GB.")
    print(f"Accuracy on new rows {accuracy:.4f}; on the sample alone, {results['estimate']}.")


if __name__ == "__main__":
    main()
