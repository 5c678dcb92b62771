"""A real scheduler and two worker processes, on loopback."""

import asyncio
import os
import signal
import socket
from importlib import import_module

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster, Worker
from sklearn.datasets import load_wine
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw
from foldwise.evaluation.resampling import execution
from foldwise.runtime.progress import Progress
from support import mixed_table


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_the_users_own_protocol_gives_the_local_results(client):
    (X, y), rows = mixed_table(), np.arange(120)
    options = {"time": rows, "gap": 5, "folds": rows // 30, "settings": {"tree.max_depth": 2}}
    options |= {"methods": ["tree"], "test": mixed_table(seed=1), "progress": False}
    remote, local = (fw.compare(X, y, scheduler=each, **options) for each in (client, None))
    assert remote.to_dict() == local.to_dict()


def test_results_equal_the_local_ones_also_when_a_worker_is_killed(client, monkeypatch):
    X, y = load_wine(return_X_y=True)
    search = fw.GridSearchCV(fw.SVC(), {"C": [1, 10], "gamma": [1e-4, 1e-3]})
    local = search.fit(X, y).cv_results_["mean_test_score"]
    remote = search.set_params(scheduler=client).fit(X, y).cv_results_["mean_test_score"]
    np.testing.assert_array_equal(remote, local)
    forest = fw.RandomForestClassifier(10, random_state=0)
    assert fw.evaluate(forest, X, y, scheduler=client).estimate("log_loss") == fw.evaluate(
        forest, X, y
    ).estimate("log_loss")

    X, y = mixed_table()
    options = {"methods": ["bayes", "svm", "forest", "boosting", "blend"], "folds": 3}
    local, victims = fw.compare(X, y, **options).to_dict(), [*client.run(os.getpid).values()][:1]

    def kill_midway(self, stage, share_done):
        if share_done > 0.3 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    monkeypatch.setattr(Progress, "advance", kill_midway)
    assert fw.compare(X, y, **options, scheduler=client.scheduler.address).to_dict() == local
    assert not victims


def test_workers_derive_the_same_columns(client):
    X, y = mixed_table()
    X = X.with_columns(note=pl.format("a note of {} that is {}", pl.Series(y), pl.int_range(120)))
    options = {"methods": ["bayes", "tree"], "folds": 3}
    local = fw.compare(X, y, **options).to_dict()
    assert local["derived"] == {"words": ["note"]}
    assert fw.compare(X, y, **options, scheduler=client).to_dict() == local


def test_workers_run_a_guest_with_a_scorer_and_weights(client):
    X, y = load_wine(return_X_y=True)
    guest = make_pipeline(FunctionTransformer(lambda rows: rows[:, :4]), GaussianNB())
    options = {"metric": make_scorer(cohen_kappa_score), "sample_weight": 1 + X[:, 0], "folds": 2}
    local = fw.compare(X, y, [guest], **options).to_dict()
    assert fw.compare(X, y, [guest], **options, scheduler=client).to_dict() == local


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("foldwise.evaluation.resampling.execution._CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswering.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answers at '{address}'"):
            fw.compare(*mixed_table(), scheduler=address)


@pytest.fixture
def cluster():
    """One worker, which nobody restarts."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp://", **options) as cluster:
        yield cluster


def test_a_study_stops_and_resumes_when_every_worker_leaves(cluster, monkeypatch, tmp_path):
    monkeypatch.setattr(execution, "_WAIT_FOR_RETURN_SECONDS", 0.5, raising=False)
    monkeypatch.setattr(execution, "_CONNECT_SECONDS", 2)
    monkeypatch.setattr("foldwise.report.page.render", lambda outcome: "")
    options = {"methods": ["bayes", "tree"], "folds": 3, "out": tmp_path}
    with monkeypatch.context() as patched, pytest.raises(ConnectionError, match="had no worker"):
        patched.setattr(Progress, "advance", lambda *_: cluster.scale(0))
        fw.compare(*mixed_table(), **options, scheduler=cluster.scheduler_address)
    assert fw.compare(*mixed_table(), **options).to_dict()["reused_tasks"] > 0


@pytest.mark.parametrize("by_address", [False, True], ids=["client", "address"])
def test_an_adaptive_cluster_is_given_work_and_so_starts_a_worker(by_address):
    X, y = load_wine(return_X_y=True)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=0, processes=False, protocol="tcp://", **options) as cluster,
        Client(cluster) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="50ms")
        scheduler = cluster.scheduler_address if by_address else client
        remote = fw.compare(X, y, ["bayes", "tree"], folds=3, scheduler=scheduler)
    assert remote.to_dict() == fw.compare(X, y, ["bayes", "tree"], folds=3).to_dict()


class QueuedWorker(Worker):
    """A worker that starts late, as from a job queue."""

    async def start_unsafe(self):
        await asyncio.sleep(3)
        return await super().start_unsafe()


def test_a_worker_is_waited_for_only_if_one_is_on_its_way(monkeypatch):
    monkeypatch.setattr(execution, "_WAIT_FOR_WORKERS_SECONDS", 1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=0, processes=False, worker_class=QueuedWorker, **options) as cluster,
        Client(cluster) as client,
    ):
        with (
            pytest.raises(ConnectionError, match="had no worker"),
            execution.executor(2, scheduler=client),
        ):
            pass
        cluster.scale(1)
        with execution.executor(2, scheduler=client) as pool:
            assert list(pool.run(pow, [3])) == [(0, 8)]


@pytest.mark.parametrize(("stamp", "when"), [("VERSION", "before"), ("SOURCE_DIGEST", "during")])
def test_one_worker_at_another_version_is_refused(client, monkeypatch, stamp, when):
    client.wait_for_workers(2)
    # Dask may give one of two workers no task, and then its version does no harm.
    odd, module = [*client.nthreads()][: 1 if when == "before" else 2], execution.__name__

    def restamp(value):
        client.run(lambda: setattr(import_module(module), stamp, value), workers=odd)

    if when == "before":
        restamp("other")
    else:  # As if it had joined after the study's first look at the workers.
        monkeypatch.setattr(Progress, "say", lambda *_: restamp("other"))
    try:
        for _ in range(4 if when == "before" else 1):
            with pytest.raises(ValueError, match=r"worker runs Foldwise .*other"):
                fw.compare(*mixed_table(), ["bayes"], folds=3, scheduler=client)
    finally:
        restamp(getattr(execution, stamp, None))
