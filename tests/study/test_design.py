import numpy as np
import pytest

from foldwise.data.splits import stratified_sample
from foldwise.evaluation.resampling.design import Scheme, draw_design
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.planning.plan import default_scheme, opening_grids
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import DataSpec, build_problem
from support import mixed_table

SCHEMES = [Scheme("nested", 5, 2), Scheme("nested", 2), Scheme("forward", 4), Scheme("holdout", 1)]


def test_five_shared_folds_need_fifteen_fits():
    design = draw_design(build_problem(*mixed_table()), Scheme("nested", 5), 0)
    assert len(design.fits) == 15
    assert sorted(np.concatenate([design.rows(t.test) for t in design.outer_folds])) == list(
        range(120)
    )


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("n_groups", [6, 120])
def test_no_choice_touches_its_outer_groups(scheme, n_groups):
    groups = np.arange(120) * n_groups // 120
    time = groups if scheme.kind == "forward" else None
    design = draw_design(
        build_problem(*mixed_table(), DataSpec(groups=groups, time=time)), scheme, 0
    )
    for split, _ in design.fits:
        assert len(split.train)
        assert not set(groups[split.train]) & set(groups[split.test])
    for outer in design.outer_folds:
        inner = [
            rows for s in outer.inner for rows in (design.fits[s.fit].split.train, design.rows(s))
        ]
        assert not set(groups[np.concatenate(inner)]) & set(groups[design.rows(outer.test)])


@pytest.mark.parametrize("scheme", SCHEMES[2:])
def test_with_time_everything_looks_only_back(scheme):
    time = np.random.default_rng(0).integers(0, 40, 120)
    design = draw_design(build_problem(*mixed_table(), DataSpec(time=time)), scheme, 0)
    for split, _ in design.fits:
        assert time[split.train].max() < time[split.test].min()
    for outer in design.outer_folds:
        latest = max(time[design.rows(fold)].max() for fold in outer.inner)
        assert latest < time[design.rows(outer.test)].min()


def test_two_groups_are_too_few():
    with pytest.raises(ValueError, match="only 2 different groups"):
        draw_design(
            build_problem(*mixed_table(), DataSpec(groups=np.arange(120) // 60)),
            Scheme("nested", 5),
            0,
        )


def test_a_sample_keeps_class_shares_and_rare_classes():
    y = np.repeat(["a", "b", "c"], [900, 99, 1])
    labels = build_problem(np.random.default_rng(0).normal(size=(1000, 1)), y).labels
    assert np.bincount(
        labels.codes[stratified_sample(np.arange(1000), labels.codes, 101, 0)]
    ).tolist() == [
        90,
        10,
        1,
    ]


def test_the_plan_follows_the_shape_and_says_what_it_gives_up():
    small, huge = Shape(150, 4, 4, 3), Shape(2_000_000, 20, 20, 2)
    assert default_scheme(small, None) == Scheme("nested", 5, 3)
    grids, notes = opening_grids(small, default_scheme(small, None), LEARNERS.values(), True)
    assert (len(grids), notes) == (len(LEARNERS), [])

    assert default_scheme(huge, None).kind == "holdout"
    grids, notes = opening_grids(huge, default_scheme(huge, None), LEARNERS.values(), True)
    on_every_row = {grid.method for grid in grids if grid.most_rows is None}
    assert LEARNERS.keys() & set(" ".join(notes).split()) == LEARNERS.keys() - on_every_row
    assert any(note.startswith("svm is left out") for note in notes)
    (named,), _ = opening_grids(huge, Scheme("holdout", 1), [LEARNERS["svm"]], False)
    assert named.most_rows < huge.rows
