"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import socket

import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.datasets import load_wine

import foldwise as fw
from foldwise.runtime.progress import Progress
from support import mixed_table


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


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


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("foldwise.evaluation.execution._CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswering.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"No Dask scheduler answers at '{address}'"):
            fw.compare(*mixed_table(), scheduler=address)
