import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise as fw
from support import mixed_table


@pytest.mark.filterwarnings("ignore::foldwise.DataWarning")
@parametrize_with_checks([fw.AutoClassifier(["bayes"], folds=2)])
def test_the_estimator_checks_pass(estimator, check):
    check(estimator)


def test_it_is_the_study_and_can_be_saved(tmp_path):
    X, y = mixed_table()
    rows = {"sample_weight": 1 + np.arange(120) % 2, "groups": np.arange(120) // 4}
    auto = fw.AutoClassifier(["bayes"], costs={"a": 3}).fit(X, y, **rows)
    assert auto.study_.to_dict() == fw.compare(X, y, ["bayes"], costs={"a": 3}, **rows).to_dict()
    fw.save(auto, tmp_path / "auto.fw")
    assert (fw.load(tmp_path / "auto.fw").predict(X) == auto.predict(X)).all()


def test_groups_reach_the_study_inside():
    X, y = mixed_table()
    auto, groups = fw.AutoClassifier(["bayes"], folds=2), np.arange(120) // 4
    with config_context(enable_metadata_routing=True):
        asking = auto.set_fit_request(groups=True)
        found = cross_validate(asking, X, y, cv=2, params={"groups": groups}, return_estimator=True)
    assert found["estimator"][0].study_.to_dict()["protocol"]["grouped"]
