"""Run in fresh processes, since a process with other threads never forks."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def output(program):
    opening = "import os\nfrom foldwise.runtime.forks import *\nparent = os.getpid()\n"
    return subprocess.check_output([sys.executable, "-c", opening + program], text=True).split()


def test_only_the_command_line_forks():
    program = """
import time
def work(n):
    time.sleep(0.05)
    return n * n, os.getpid()
def show():
    squares, processes = zip(*forked_map(work, range(9), 2))
    print(list(squares) == [n * n for n in range(9)], len(set(processes)))
show()
with allowing_forks():
    show()
"""
    assert output(program) == ["True", "1", "True", "2"]


def test_the_parent_finishes_what_a_copy_could_not_and_leaves_none_behind():
    program = """
import psutil, time
def dying(n):
    if os.getpid() != parent:
        os.kill(os.getpid(), 9)
    time.sleep(0.05)
    return n
with allowing_forks():
    print(*forked_map(dying, range(5), 2))
    try:
        forked_map(lambda n: 1 / n, range(5), 2)
    except ZeroDivisionError:
        print("raised")
print(len(psutil.Process().children()))
"""
    assert output(program) == ["0", "1", "2", "3", "4", "raised", "0"]


def test_a_study_writes_the_same_files_with_and_without_forks(tmp_path):
    def written(jobs):
        (folder := tmp_path / jobs).mkdir()
        command = [sys.executable, "-m", "foldwise", "compare", "example:wine", "--jobs", jobs]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        names = "report.html", "results.json", "model.fw"
        return [(folder / "run" / name).read_bytes() for name in names]

    assert written("1") == written("2")
