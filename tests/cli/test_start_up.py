import subprocess
import sys
from pathlib import Path

import pytest

import foldwise as fw

_PROGRAM = """
import sys
from foldwise.cli import main
try:
    main()
finally:
    print(*sys.modules, file=open("modules.txt", "w"))
"""
_SLOW = {"sklearn", "pandas", "scipy.stats", "matplotlib"}


def imported_by(folder, *arguments):
    subprocess.run([sys.executable, "-c", _PROGRAM, *map(str, arguments)], cwd=folder, check=True)
    return set((folder / "modules.txt").read_text().split())


def test_inspecting_imports_no_slow_library(tmp_path):
    fw.read_table("example:iris").write_csv(tmp_path / "iris.csv")
    imported = imported_by(tmp_path, "inspect", "iris.csv", "--target", 5)
    assert "polars" in imported and not imported & _SLOW


@pytest.mark.parametrize("command", [["predict", "--threshold", 0.3], ["score"]], ids=str)
def test_using_a_model_imports_no_slow_library(tmp_path, command):
    folder = Path(__file__).parents[1] / "fixtures" / "format-1-promises"
    files = folder / "derived.fw", folder / "new.csv"
    imported = imported_by(tmp_path, command[0], *files, *command[1:], "--positive", "odd")
    assert "numba" in imported and not imported & _SLOW
