import re
import subprocess
import sys
from typing import NamedTuple

import pytest


def pytest_sessionstart(session):
    """Before a parallel run, share out the compiling, which each worker would otherwise repeat."""
    if getattr(session.config.option, "numprocesses", None):
        subprocess.run([sys.executable, "-m", "foldwise", "compile"], check=False)


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def foldwise(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, from a temporary folder."""
    from foldwise.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["foldwise", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return Ran(ended.value.code, out, re.sub(r"(?m)^Compiling.*\n", "", err))

    return run
