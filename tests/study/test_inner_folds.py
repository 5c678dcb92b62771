"""A large table's outer folds choose by fewer inner folds, which the final model does not feel."""

import numpy as np
import pytest

import foldwise as fw
from foldwise.evaluation.resampling.design import Scheme, draw_design
from foldwise.study.planning import plan
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import DataSpec, build_problem
from support import mixed_table


def table(n_rows, share=0.5):
    random = np.random.default_rng(0)
    y = random.random(n_rows) < share
    return random.normal(size=(n_rows, 3)) + y[:, None], y


@pytest.mark.parametrize("folds", [3, 4, 5, 10])
@pytest.mark.parametrize("inner_folds", [1, 2])
def test_each_outer_fold_has_enough_inner_folds_and_none_sees_its_rows(folds, inner_folds):
    scheme = Scheme("nested", folds, 1, inner_folds)
    design = draw_design(build_problem(*mixed_table()), scheme, 0)
    assert len(design.fits) == len(scheme.training_shares) <= folds + -(-folds * inner_folds // 2)
    for outer in design.outer_folds:
        assert len(outer.inner) >= inner_folds
        for fold in outer.inner:
            seen = np.r_[design.fits[fold.fit].split.train, design.rows(fold)]
            assert not np.isin(seen, design.rows(outer.test)).any()


def test_rare_classes_and_few_groups_keep_every_inner_fold():
    def inner_folds(X, y, **spec):
        shape = Shape.of(build_problem(X, y, DataSpec(**spec)))
        return plan.default_scheme(shape, None).inner_folds

    assert inner_folds(*table(8000)) == 1
    assert inner_folds(*table(8000, share=0.05)) is None
    assert inner_folds(*table(8000), groups=np.arange(8000) % 40) is None


def test_the_model_is_that_of_every_inner_fold(monkeypatch):
    X, y = table(8000)
    few = fw.compare(X, y, ["bayes"], progress=False)
    monkeypatch.setattr(plan, "_ROWS_TO_CHOOSE_BY", len(y))
    every = fw.compare(X, y, ["bayes"], progress=False)
    assert few._outcome.n_tasks < every._outcome.n_tasks
    np.testing.assert_array_equal(few.model.predict_proba(X), every.model.predict_proba(X))
    assert few.estimate.value == pytest.approx(every.estimate.value, abs=0.002)
