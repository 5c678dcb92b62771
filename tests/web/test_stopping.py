"""No work is done for a caller who has left, and a signal ends all that a server started."""

import http.client
import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil
import pytest

import foldwise as fw
from servers import launched, started, wait_until

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals"),
]

TABLE = pl.DataFrame(np.random.default_rng(0).normal(size=(20_000, 20)).round(2))
HOURS_OF_WORK = json.dumps({"rows": TABLE.to_dicts(), "reasons": 3})
SHORT_GRACE = "import foldwise.cli.serve; foldwise.cli.serve._GRACE_SECONDS = 0.2\n"
IGNORING = "import signal; signal.signal(signal.{}, signal.SIG_IGN)"
HEARING_HANG_UPS = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A finished study, whose model is an SVM that is slow to give reasons."""
    folder, rows = tmp_path_factory.mktemp("studies") / "slow", TABLE[:1000]
    labels = (rows[:, 0] * rows[:, 1] > 0).to_numpy()
    fw.compare(rows[:60], labels[:60], ["bayes"], folds=2, out=folder, progress=False)
    fw.save(model := fw.SVC().fit(rows, labels), folder / "model.fw")
    fw.reasons(model, rows[:1])  # So that no server has to compile.
    return folder


@contextmanager
def serving(command, study, before=""):
    """Yield a server's process, and a function from a route to its whole address."""
    words = [study / "model.fw"] if command == "serve" else [study.parent, "--no-browser"]
    with started(command, *words, before=before) as running:
        url, base = httpx.URL(running.url), "" if command == "serve" else "/studies/slow"
        yield running.process, lambda route: url.copy_with(path=base + route)


def sent(url, body, headers=None):
    """A connection that has sent its request, and that hangs up when it is closed."""
    connection = http.client.HTTPConnection(url.host, url.port, timeout=60)
    connection.request("POST", url.raw_path.decode(), body, headers or {})
    return closing(connection)


def seconds_worked(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def wait_for_work(process, seconds=1):
    enough = seconds_worked(process) + seconds
    wait_until(lambda: seconds_worked(process) > enough)


def is_idle(process):
    before = seconds_worked(process)
    time.sleep(0.5)
    return seconds_worked(process) - before < 0.025


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("command", ["serve", "app"])
def test_large_requests_starve_no_small_one_and_stop_when_their_callers_leave(command, study):
    with serving(command, study) as (process, url), httpx.Client(trust_env=False) as client:
        with ExitStack() as callers:
            for _ in range(6):  # Four run, and two wait.
                callers.enter_context(sent(url("/predict"), HOURS_OF_WORK))
            wait_for_work(process)
            for n_rows, n_reasons in ((17, 0), (1, 2), (3000, 0)):
                body = {"rows": TABLE[:n_rows].to_dicts(), "reasons": n_reasons}
                answer = client.post(url("/predict"), json=body, timeout=60)
                assert len(answer.json()["predictions"]) == n_rows
        wait_until(lambda: is_idle(process))
        process.terminate()
        assert process.wait(15) == 0


def test_a_request_that_outlasts_the_grace_is_told_so(study):
    with (
        serving("serve", study, SHORT_GRACE) as (process, url),
        sent(url("/predict"), HOURS_OF_WORK) as caller,
    ):
        wait_for_work(process)
        process.terminate()
        assert process.wait(15) == 0
        answer = caller.getresponse()
        assert answer.status == 503 and "Send it again" in json.load(answer)["detail"]


@pytest.mark.parametrize("n_rows", [1, 100], ids=["on the event loop", "on a thread"])
def test_it_exits_even_if_the_work_never_reaches_a_checkpoint(study, n_rows):
    stuck = """
import contextlib, time
from foldwise.web.endpoint import Endpoint
with contextlib.suppress(ImportError):
    from foldwise.web import shutdown
    shutdown._EXIT_SECONDS = 1
Endpoint.warm_up = lambda _: None
Endpoint.answer = lambda *_: print(flush=True) or time.sleep(600)
"""
    body = json.dumps({"rows": [{}] * n_rows})
    with serving("serve", study, stuck) as (process, url), sent(url("/predict"), body):
        process.stdout.readline()
        process.terminate()
        assert process.wait(15) == 0


@contextmanager
def scoring(process, url):
    """Yield the process in which the app scores a file."""
    upload = {"file": ("rows.csv", TABLE.write_csv().encode())}
    request = httpx.Request("POST", url("/score"), data={"reasons": "on"}, files=upload)
    with sent(request.url, request.read(), dict(request.headers)):
        (child,) = wait_until(psutil.Process(process.pid).children)
        try:
            yield child
        finally:
            if not has_ended(child):
                child.kill()


@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_to_the_app_stops_its_studies_and_its_scoring(study, name):
    with (
        serving("app", study, HEARING_HANG_UPS) as (process, url),
        scoring(process, url) as scorer,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        home = url("").copy_with(path="/studies")
        new = client.post(home, data={"example": "digits"}).json()["go"]
        client.post(home.copy_with(path=f"{new}/start"))
        notes = study.parent / Path(new).name / ".app/study.json"
        worker = psutil.Process(json.loads(notes.read_text())["process"][0])
        worker.suspend()  # So that it cannot end by finishing.
        try:
            for _ in range(2):  # As a terminal and its shell each send one.
                process.send_signal(getattr(signal, name))
                time.sleep(0.2)
            assert process.wait(30) == 0
            wait_until(lambda: has_ended(worker) and has_ended(scorer), 10)
        finally:
            notes.unlink()  # Or the next app would resume it.
            if not has_ended(worker):
                worker.kill()


def test_deleting_a_study_stops_its_scoring(study, tmp_path):
    copy = shutil.copytree(study, tmp_path / "slow")
    with serving("app", copy) as (process, url), scoring(process, url) as scorer:
        wait_until(lambda: any(copy.glob(".app/*/job.json")))
        scorer.suspend()
        httpx.post(url("/delete"), trust_env=False, timeout=60)
        wait_until(lambda: has_ended(scorer), 10)


def test_a_command_runs_where_ended_children_are_ignored(tmp_path):
    command = [*launched(IGNORING.format("SIGCHLD")), "compare", "example:wine", "--jobs", "2"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_the_app_sees_a_failure_where_ended_children_are_ignored(study):
    with serving("app", study, IGNORING.format("SIGCHLD")) as (_, url):
        upload = {"file": ("rows.csv", b"a,b\n1,2\n")}
        httpx.post(url("/score"), files=upload, trust_env=False, timeout=60)
        wait_until(lambda: "lacks" in httpx.get(url("/score"), trust_env=False, timeout=60).text)


def test_nohup_is_respected_and_a_blocked_sigterm_is_heard(study):
    before = IGNORING.format("SIGHUP") + "; signal.pthread_sigmask(signal.SIG_BLOCK, [15])"
    with serving("serve", study, before) as (process, url):
        process.send_signal(signal.SIGHUP)
        time.sleep(0.5)
        assert httpx.get(url("/health"), trust_env=False, timeout=60).status_code == 200
        process.terminate()
        assert process.wait(15) == 0


def test_it_serves_with_its_streams_closed(study):
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    command = [*closed, *launched(""), "serve", study / "model.fw", "--port", "0"]
    with psutil.Popen(command) as process:

        def listening():
            assert process.poll() is None
            return [each for each in process.net_connections() if each.status == "LISTEN"]

        try:
            url = f"http://127.0.0.1:{wait_until(listening)[0].laddr.port}/health"
            assert httpx.get(url, trust_env=False, timeout=60).status_code == 200
        finally:
            process.kill()


def test_a_port_that_is_taken_while_the_model_warms_up_is_named(foldwise, study, monkeypatch):
    with socket.socket() as rival:
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        rival.bind(("127.0.0.1", 0))
        port = rival.getsockname()[1]
        monkeypatch.setattr("foldwise.web.endpoint.Endpoint.warm_up", lambda _: rival.listen())
        ran = foldwise("serve", study / "model.fw", "--port", port)
    assert ran.status == 1 and f"port {port}" in ran.err and "space" not in ran.err
