"""A setting that some fold cannot support is skipped, and its method stays."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

import foldwise as fw

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3))
y = np.where(X[:, 0] + RANDOM.normal(0, 0.4, 200) > 0, "yes", "no")
TIME = np.arange(200)


@pytest.mark.parametrize("growth", [3, 12], ids=["light", "under one row"])
def test_light_early_folds_drop_no_method(growth, tmp_path):
    weights = np.exp(growth * TIME / 200)
    study = fw.compare(X, y, ["knn"], time=TIME, sample_weight=weights, out=tmp_path)
    assert not study.to_dict()["failures"]
    assert study.winner == "knn"
    assert "No learning curve" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("budget", [None, 600])
@pytest.mark.parametrize("estimator", [KNeighborsClassifier(), fw.KNeighborsClassifier()])
def test_a_users_grid_scores_as_it_would_without_the_setting(estimator, budget):
    def study(counts):
        method = fw.Method(estimator, {"n_neighbors": counts}, "mine")
        return fw.compare(X, y, [method], folds=3, budget=budget)

    skipping, without = study([190, 9, 3]), study([9, 3])
    assert skipping.to_dict()["methods"] == without.to_dict()["methods"]
    said = " ".join(str(skipping).split())
    assert "mine skipped 1 setting that failed on some folds, such as {'n_neighbors': 190}" in said


def test_a_method_with_no_working_setting_fails():
    method = fw.Method(KNeighborsClassifier(), {"n_neighbors": [180, 190]}, "mine")
    (failure,) = fw.compare(X, y, ["bayes", method], folds=3).to_dict()["failures"]
    assert (failure["name"], "n_neighbors = 180" in failure["error"]) == ("mine", True)
