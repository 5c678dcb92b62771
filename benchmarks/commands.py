"""Whole commands, installed by pip in this run, and beside another commit's if one is named.

python benchmarks/commands.py [--against COMMIT]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import venv
from pathlib import Path

import numpy as np

import datasets
import harness

REPOSITORY = Path(__file__).resolve().parents[1]
REPEATS = 7
THOUSAND_ROWS = datasets.SHARED / "tables" / "credit_g.parquet"
IRIS = ("compare", "example:iris", "--out", "run")
FIRST = "First `compare example:iris`"
UNCOMPILED = f"{FIRST}, with the built code removed"
STUDY = ("compare", THOUSAND_ROWS, "--target", "target", "--out", "run")
WARM = {
    "`compare example:iris` again": IRIS,
    "A default study of 1,000 rows": STUDY,
    "`predict` on 20 rows": ("predict", "model.fw", "few.csv"),
}


class Install:
    """One commit in a virtual environment, with caches of its own."""

    def __init__(self, folder, commit):
        self.folder = folder
        venv.create(folder / "venv", with_pip=True)
        self.seconds = self.run("pip", "install", "-q", f"git+{REPOSITORY.as_uri()}@{commit}")

    def run(self, program, *arguments):
        """Return the seconds taken. No study resumes, since its folder is removed first."""
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        variables = {
            k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "PYTHON", "FOLDWISE"))
        }
        command = [self.folder / "venv" / "bin" / program, *arguments]
        variables["MPLCONFIGDIR"] = str(self.folder / "matplotlib")
        started = time.perf_counter()
        subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, check=True)
        return time.perf_counter() - started

    def forget_kernels(self):
        """Leave it as another processor would find it."""
        (package,) = self.folder.glob("venv/lib/*/site-packages/foldwise")
        for folder in [package / "_compiled", *package.glob("__pycache__/foldwise-*")]:
            shutil.rmtree(folder)


def write_wide_table(path, rows=500, columns=10_000):
    numbers = np.random.default_rng(0).normal(size=(rows, columns))
    numbers[:, 0] = numbers[:, 0] > 0
    header = ",".join(f"x{column}" for column in range(columns))
    np.savetxt(path, numbers, "%.4g", ",", header=header, comments="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against")
    against = parser.parse_args().against
    with tempfile.TemporaryDirectory() as root:
        head = subprocess.check_output(["git", "-C", REPOSITORY, "rev-parse", "HEAD"], text=True)
        commits = [head.strip(), against] if against else [head.strip()]
        installs = [Install(Path(root, str(at)), commit) for at, commit in enumerate(commits)]
        seconds = {"`pip install`": [each.seconds for each in installs]}
        seconds[FIRST] = [each.run("foldwise", *IRIS) for each in installs]
        for each in installs:
            each.run("foldwise", *STUDY)
            shutil.copy(each.folder / "run" / "model.fw", each.folder)
            datasets.frame("credit_g")[0].head(20).to_csv(each.folder / "few.csv", index=False)
        for work, arguments in WARM.items():
            turns = [
                [each.run("foldwise", *arguments) for each in installs] for _ in range(REPEATS)
            ]
            seconds[work] = [*map(statistics.median, zip(*turns, strict=True))]
        write_wide_table(wide := Path(root, "wide.csv"))
        seconds["`inspect` on 500 rows of 10,000 columns"] = [
            each.run("foldwise", "inspect", wide, "--target", "x0") for each in installs
        ]
        for each in installs:
            each.forget_kernels()
        seconds[UNCOMPILED] = [each.run("foldwise", *IRIS) for each in installs]
    rows = [[work, *(f"{taken:.2f}" for taken in found)] for work, found in seconds.items()]
    harness.print_table(["Work", "Seconds", *commits[1:]], rows)


if __name__ == "__main__":
    main()
