"""The default `foldwise compare` command on each shared table, and its winner under onnxruntime.

python benchmarks/study.py [TABLE ...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import datasets
import harness

ONNX_ROWS = 1000


def compare(data, out, *flags):
    """Return the command's seconds, those of them spent on the outputs, and its peak in MB."""
    command = [sys.executable, "-m", "foldwise", "compare", data, "--out", out, *flags]
    started = time.perf_counter()
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    said = {line.strip(): time.perf_counter() for line in process.stderr}
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("\n".join(said))
    ended = time.perf_counter()
    return ended - started, ended - said["Writing the report."], usage.ru_maxrss / 1024


def onnx_agreement(table, out):
    """The share of labels that match ours, and the largest gap between probabilities."""
    import onnxruntime

    import foldwise

    model, (X, _) = foldwise.load(out / "model.fw"), datasets.frame(table)
    X = X.sample(min(len(X), ONNX_ROWS), random_state=0)
    foldwise.export_onnx(model, out / "model.onnx")
    session = onnxruntime.InferenceSession(out / "model.onnx")
    feed = {
        given.name: X[[given.name]].fillna("").to_numpy(dtype=object)
        if given.type == "tensor(string)"
        else X[[given.name]].to_numpy(dtype=float)
        for given in session.get_inputs()
    }
    labels, probabilities = session.run(None, feed)
    gap = np.abs(probabilities - model.predict_proba(X)).max()
    return {"agreement": f"{np.mean(labels == model.predict(X)):.1%}, {gap:.0e}"}


def measure(table):
    path = datasets.SHARED / "tables" / f"{table}.parquet"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        seconds, writing, megabytes = compare(path, out, "--target", "target")
        results = json.loads((out / "results.json").read_text())
        # Not in this process, whose peak memory the later commands would inherit.
        exported = harness.in_own_process(__file__, table, folder, timeout=600)
    return [
        table,
        f"{results['data']['rows']:,}",
        f"{seconds:.1f}",
        f"{writing:.1f}",
        f"{megabytes:,.0f}",
        results["winner"],
        f"{results['metric']} {results['estimate']['value']:.3g}",
        exported.get("failed") or exported["agreement"],
    ]


def main(tables):
    every = sorted(path.stem for path in (datasets.SHARED / "tables").glob("*.parquet"))
    for table in tables or every:
        harness.store("study", table, measure(table))
    rows = sorted(harness.stored("study").values(), key=lambda row: int(row[1].replace(",", "")))
    header = ["Table", "Rows", "Seconds", "Of which outputs", "Peak MB", "Winner", "Estimate"]
    harness.print_table([*header, "ONNX: same label, largest gap"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(onnx_agreement(sys.argv[2], Path(sys.argv[3]))))
    else:
        main(sys.argv[1:])
