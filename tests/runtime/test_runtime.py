import io
import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import ThreadpoolController

from foldwise.runtime import memory, progress
from foldwise.runtime.atomic import replacing
from foldwise.runtime.jit.compiling import kernel
from foldwise.runtime.jit.watching import watch_compiling
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import quiet_warnings, warn
from foldwise.runtime.terminal_text import aligned
from foldwise.runtime.threads import checkpoint, serial_blas, thread_map


def test_a_failure_in_one_worker_stops_the_others():
    started = threading.Event()

    def work(fails):
        if fails:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        while True:
            checkpoint()

    with pytest.raises(KeyboardInterrupt):
        thread_map(work, [False, True], 2)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_one_usable_cpu_means_one_thread():
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from foldwise.runtime.threads import thread_count; print(thread_count(None))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"


def test_a_kernel_with_nowhere_to_cache_still_runs_and_is_announced_once():
    announced = []
    doubled = kernel(eval("lambda x: 2 * x"))  # It has no source file to cache beside.
    with watch_compiling(announced.append) as clock:
        assert (doubled(2), doubled(1.5)) == (4, 3.0)
    assert len(announced) == 1
    assert clock.seconds > 0


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("earlier")
    with pytest.raises(ZeroDivisionError), replacing(path) as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_job_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"1,000,000\.0 GB.*Try less"):
        require_memory(1e15, "This", "Try less.")


def test_a_table_keeps_text_as_text_and_lines_it_up():
    assert aligned(["name", "n"], [["\x1b[2J", 1], ["是否", 20]]).splitlines() == [
        "name      n",
        "\\x1b[2J   1",
        "是否     20",
    ]


def test_blas_is_held_to_one_thread_whichever_thread_asks():
    def blas_threads():
        return {lib["num_threads"] for lib in ThreadpoolController().select(user_api="blas").info()}

    def held(_):
        with serial_blas:
            return blas_threads()

    assert held(None) == {1}
    usual = blas_threads()
    assert thread_map(held, range(4), 2) == [{1}] * 4
    assert blas_threads() == usual


def test_a_table_is_never_markup_and_never_cut(monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    monkeypatch.setenv("FORCE_COLOR", "1")
    words = ["[/b]", "[red]x[/red]", ":smile:", "long " * 40 + "end"]
    assert aligned(words[:1], [[word] for word in words]).splitlines() == words[:1] + words


def test_the_bar_shows_text_as_text_and_leaves_the_terminal_as_it_was(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_LIVE_SECONDS", 0)
    shown, stdout = progress.Progress(shown=True), sys.stdout
    for share in (0.25, 0.5):
        shown.advance("[/b]", share)
    assert (sys.stdout, sys.stderr) == (stdout, terminal)
    shown.say("Done")
    text = terminal.getvalue()
    assert "[/b]" in text and "25%" in text and "50%" in text and text.endswith("Done\n")
    assert text.rindex("\x1b[?25h") > text.rindex("\x1b[?25l")  # The cursor is shown again.


@pytest.mark.parametrize(
    ("own", "limited"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("0::/user.slice/run:1.scope", "user.slice/run:1.scope/memory.max"),
        ("5:cpu:/other\n4:memory:/slurm/job_7/step_0", "memory/slurm/memory.limit_in_bytes"),
        ("4:memory:/docker/hidden", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_any_enclosing_control_group_is_seen(tmp_path, monkeypatch, own, limited):
    files = {"own": own, "memory.max": "max", "other/memory.max": "5", limited: "1000000\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    assert memory.memory_limit.__wrapped__() == 1_000_000


def test_memory_is_known_without_the_calls_that_windows_lacks(monkeypatch):
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    memory.memory_limit()
    monkeypatch.delattr(os, "sysconf")
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setitem(sys.modules, "resource", None)
    assert 0 < memory.memory_limit.__wrapped__() <= installed


def test_warnings_are_quiet_only_for_the_caller_and_its_workers():
    with pytest.warns(UserWarning) as heard, quiet_warnings():
        thread_map(warn, ["worker", "worker"], 2)
        (other := threading.Thread(target=warn, args=["other"])).start()
        other.join()
    assert [str(each.message) for each in heard] == ["other"]
