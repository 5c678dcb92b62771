"""Compiled code is never stale, and a fault in the cache costs only time."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import foldwise

_PROGRAM = """
from foldwise.runtime.jit.watching import watch_compiling
from foldwise.sample import scaled
with watch_compiling(print):
    print(scaled(2.0))
"""
_KERNEL = """
from foldwise.factor import FACTOR
from foldwise.runtime.jit.compiling import kernel

@kernel
def scaled(x):
    return FACTOR * x
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the runtime, with a kernel that takes a constant from another file."""
    package = tmp_path / "foldwise"
    source = Path(foldwise.__file__).parent / "runtime"
    shutil.copytree(source, package / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "sample.py").write_text(_KERNEL)
    (package / "factor.py").write_text("FACTOR = 3\n")
    return package


def run(install, before="", **variables):
    clean = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    clean |= {"PYTHONPATH": str(install.parent), "XDG_CACHE_HOME": str(install.parent / "home")}
    command = [sys.executable, "-B", "-c", before + _PROGRAM]
    return subprocess.check_output(command, env=clean | variables, text=True)


def test_an_upgrade_or_damage_compiles_afresh(install):
    assert run(install).endswith("once per install.\n6.0\n")
    assert run(install) == "6.0\n"
    (install / "factor.py").write_text("FACTOR = 4\n")
    assert run(install).endswith("\n8.0\n")
    (entry,) = install.glob("__pycache__/foldwise-*/*")
    entry.write_bytes(entry.read_bytes()[:-100] + bytes(100))
    assert run(install).endswith("\n8.0\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_cache_that_takes_no_file_is_still_read_or_else_named(install):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    cold = run(install, full_disk)
    assert "on every run: set NUMBA_CACHE_DIR" in cold
    assert cold.endswith("6.0\n")
    run(install)
    assert run(install, full_disk) == "6.0\n"


def test_a_folder_that_windows_refuses_is_given_up_at_once(install):
    """There `os.access` calls every folder writable, so `tempfile` tries name after name."""
    as_on_windows = """
import itertools, os, sys, tempfile, types
tempfile._os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
tempfile._O_TMPFILE_WORKS = False
tries = itertools.count()
def refuse(event, arguments):
    if event == "open" and "read-only" in str(arguments[0]) and not os.path.isdir(arguments[0]):
        if next(tries) > 100:
            os._exit(1)
        raise PermissionError(13, "Access is denied")
sys.addaudithook(refuse)
"""
    said = run(install, as_on_windows, NUMBA_CACHE_DIR=str(install.parent / "read-only"))
    assert "on every run: set NUMBA_CACHE_DIR" in said


def test_ctrl_c_inside_a_callback_from_llvm_is_heard(monkeypatch):
    from foldwise.runtime.jit.compiling import kernel

    def pressed(*_):
        signal.raise_signal(signal.SIGINT)

    engine = kernel(lambda x: x).targetctx.codegen()._engine._ee
    monkeypatch.setattr(engine, "_object_cache_notify", pressed)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    with pytest.raises(KeyboardInterrupt):
        kernel(lambda x: x + 1)(1)
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler
