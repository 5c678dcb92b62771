"""The real `foldwise serve` and `foldwise app`, on a free port of loopback."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil


class Running(NamedTuple):
    """A server's process, and the address that it printed."""

    process: subprocess.Popen
    url: str


def launched(before):
    return [sys.executable, "-c", f"{before}\nfrom foldwise.cli import main\nmain()"]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return found


@contextmanager
def started(*arguments, env=None, before=""):
    """Run a server's command, after the Python in `before`."""
    command = [*launched(before), *map(str, arguments), "--port", "0"]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=env) as server,
    ):
        try:
            found = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())
            if found:
                yield Running(server, found[0])
        finally:
            _stop(server)
        log.seek(0)
        said = log.read()
        assert found and "Traceback" not in said, said


def _stop(server):
    children = psutil.Process(server.pid).children() if server.poll() is None else []
    server.terminate()
    try:
        server.wait(30)
    finally:
        server.kill()
        for child in filter(psutil.Process.is_running, children):
            child.kill()


def customers(rows=300, seed=0):
    """A table in which short tenure and a monthly plan foretell churn."""
    random = np.random.default_rng(seed)
    tenure = random.integers(1, 60, rows)
    plan = random.choice(["monthly", "yearly", "<b>gold</b>"], rows)
    risk = 2 * (plan == "monthly") - tenure / 12 + random.logistic(size=rows) / 2 + 1
    return pl.DataFrame(
        {
            "id": [f"c{seed}-{number}" for number in range(rows)],
            "tenure": tenure,
            "plan": plan,
            "joined": np.datetime64("2020-01-01") + random.integers(0, 900, rows),
            "zip": random.choice([1001, 2002, 3003], rows),
            "<i>spend</i>": random.gamma(4, 10, rows).round(2),
            "churn": np.where(risk > 0, "yes", "no"),
        }
    )
