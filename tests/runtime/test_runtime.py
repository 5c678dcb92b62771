import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import ThreadpoolController

from foldwise.runtime.atomic import replacing
from foldwise.runtime.jit.compiling import kernel, watch_compiling
from foldwise.runtime.memory import require_memory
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
