"""Run one measurement in a process of its own, and keep the results between runs."""

import json
import subprocess
import sys
import time
from pathlib import Path

RESULTS = Path(__file__).with_name("results")


def measured(work, repeat_within=1.0, most_repeats=7):
    """Return what `work` returns, and its least seconds and added memory. Quick work repeats."""
    reset_peak_memory()
    before, times = megabytes("VmRSS"), []
    while sum(times) < repeat_within and len(times) < most_repeats:
        result, start = None, time.perf_counter()  # The last result would count as memory.
        result = work()
        times.append(time.perf_counter() - start)
    return result, {"seconds": min(times), "megabytes": megabytes("VmHWM") - before}


def in_own_process(script, *arguments, timeout):
    """Return the JSON object that `script --one ARGUMENTS` prints last."""
    command = [sys.executable, "-W", "ignore", str(script), "--one", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        return {"failed": f"over {timeout} s"}
    if done.returncode:
        return {"failed": done.stderr.strip().rpartition("\n")[2] or f"exit {done.returncode}"}
    return json.loads(done.stdout.strip().splitlines()[-1])


def stored(name):
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def store(name, key, result, is_quiet=False):
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(stored(name) | {key: result}, indent=1))
    if not is_quiet:
        print(key, result, file=sys.stderr, flush=True)


def megabytes(field):
    """Read VmRSS (resident now) or VmHWM (resident at the peak). Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def reset_peak_memory():
    Path("/proc/self/clear_refs").write_text("5")


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print()
