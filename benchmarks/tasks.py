"""The sizes of a study's tasks, and from them what more machines could gain.

python benchmarks/tasks.py [TABLE ...]

The projection is a bound, not a measurement of a cluster: tasks are dealt longest first to
two-core machines, moving data is free, and choosing and refitting stay on the client.
"""

import heapq
import statistics
import sys
import time

import datasets
import foldwise
import harness
from foldwise.study.tuning import score_store as ledger

CORES = 2


def measure(table):
    spans, run_task = [], ledger.run_task

    def timed(context, task):
        started = time.perf_counter()
        result = run_task(context, task)
        spans.append((started, time.perf_counter()))
        return result

    X, y = datasets.frame(table)
    ledger.run_task, started = timed, time.perf_counter()
    foldwise.compare(X, y, n_jobs=CORES, progress=False)
    total, ledger.run_task = time.perf_counter() - started, run_task
    lengths = sorted((end - start for start, end in spans), reverse=True)
    on_client = total - (max(end for _, end in spans) - min(start for start, _ in spans))
    projected = [on_client + makespan(lengths, CORES * machines) for machines in (10, 100)]
    return [
        table,
        len(lengths),
        *(f"{s:.2g}" for s in (statistics.median(lengths), lengths[0], on_client)),
        f"{total:.0f}",
        *(f"{seconds:.1f} ({total / seconds:.1f}x)" for seconds in projected),
    ]


def makespan(lengths, slots):
    loads = [0.0] * slots
    for length in lengths:
        heapq.heapreplace(loads, loads[0] + length)
    return max(loads)


if __name__ == "__main__":
    foldwise.compare(*datasets.frame("golf"), progress=False)  # Load the kernels.
    header = ["Table", "Tasks", "Median task, s", "Longest", "On the client", "One machine"]
    rows = [measure(table) for table in sys.argv[1:] or ("credit_g", "adult")]
    harness.print_table([*header, "10 machines", "100 machines"], rows)
