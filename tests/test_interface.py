"""What the package shows to type checkers, and what it leaves alone in the process."""

import os
import re
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import foldwise as fw
from foldwise.runtime.progress import Progress
from support import mixed_table


def test_a_type_checker_sees_every_name_and_no_other(tmp_path):
    pytest.importorskip("mypy")
    lines = ["import foldwise", "foldwise.compaer", "foldwise.compare(1, 2, budgte=3)"]
    lines += [f"foldwise.{name}" for name in (*fw.__all__, "metrics.score", "plots.roc")]
    (tmp_path / "use.py").write_text("\n".join(lines))
    # Other libraries are left unread, which spares most of a minute.
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--follow-imports=silent"]
    source = {"MYPYPATH": str(Path(fw.__file__).parents[1]), "PYTHONPATH": ""}
    ran = subprocess.run(
        [*command, "use.py"], cwd=tmp_path, env=os.environ | source, capture_output=True, text=True
    )
    assert re.findall(r"^use.py:(\d+): error", ran.stdout, re.MULTILINE) == ["2", "3"], ran.stdout


def test_importing_loads_no_library():
    program = "import sys, foldwise.cli; print({'numpy', 'sklearn', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_studies_that_overlap_leave_the_warning_filters_alone(monkeypatch):
    def study():
        fw.compare(*mixed_table(), ["bayes"], folds=2, n_jobs=1, progress=False)

    study()  # Libraries add filters of their own when first imported.
    before, started = list(warnings.filters), [threading.Event(), threading.Event()]
    first_ended, local = threading.Event(), threading.local()

    def pause(*_):  # The first to start is the first to end, which undoes nested changes wrongly.
        started[local.number].set()
        assert (first_ended if local.number else started[1]).wait(60)

    def numbered(number):
        local.number = number
        assert number == 0 or started[0].wait(60)
        study()
        first_ended.set()

    monkeypatch.setattr(Progress, "say", pause)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(numbered, [0, 1]))
    assert warnings.filters == before
