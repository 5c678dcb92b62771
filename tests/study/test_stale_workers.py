"""A cluster that outlives an edit of the user's code."""

import importlib
import os
import sys

import pytest
from distributed import Client, LocalCluster
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import foldwise as fw


def test_a_worker_never_scores_code_that_has_since_been_edited(tmp_path, monkeypatch):
    source = tmp_path / "my_features.py"
    source.write_text("def features(X):\n    return X\n")
    monkeypatch.syspath_prepend(tmp_path)
    module, (X, y) = importlib.import_module("my_features"), load_iris(return_X_y=True)
    monkeypatch.setitem(sys.modules, "my_features", module)

    def score(client):
        guest = make_pipeline(FunctionTransformer(module.features), GaussianNB())
        return fw.compare(X, y, [guest], folds=2, scheduler=client).estimate.value

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        assert score(client) == score(client) > 0.9
        source.write_text("def features(X):\n    return X[:, 1:2]\n")
        os.utime(source, (1, 1))
        importlib.reload(module)
        with pytest.raises(ValueError, match=r"my_features was edited.*Restart the workers"):
            score(client)
