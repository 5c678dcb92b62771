"""When a study delivers its blend."""

from dataclasses import replace

import numpy as np
import pytest

import foldwise as fw
from foldwise.study.results import nested_selection

METHODS = ["bayes", "logistic", "tree", "blend"]


def study_of(seed, n_rows=300, **options):
    """A slope and two steps, so that no one method has it all."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 5))
    y = X[:, 0] + X[:, 1] + 2 * (np.abs(X[:, 2]) > 1) + X[:, 4] > 0.5
    return fw.compare(X[:, :4], y, METHODS, folds=3, progress=False, **options)


def test_a_lucky_top_score_does_not_unseat_the_blend():
    studies = [study_of(seed) for seed in range(5)]
    blends = [study for study in studies if study.winner == "blend"]
    assert any(study.methods[0].name != "blend" for study in blends)
    for study in blends:
        results, scores = study.to_dict(), {m.name: m.estimate.value for m in study.methods}
        assert study.best_method == max(METHODS[:3], key=scores.get) == results["best_method"]
        assert results["blend_gain"] == pytest.approx(scores["blend"] - scores[study.best_method])
        gain, said = results["blend_gain"], results["summary"].split("best single method")[1]
        words = f"adds {gain:.4f}" if gain > 0 else f"scores {-gain:.4f} worse"
        assert (words if round(gain, 4) else "scores the same") in said
        assert results["model_file"]["is_winner"] and len(study.model.estimators_) > 1


def test_a_blend_adds_nothing_to_a_perfect_method():
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[:, 0] += 5 * np.sign(X[:, 0])
    assert fw.compare(X, X[:, 0] > 0, METHODS, folds=3, progress=False).winner == "bayes"


def test_a_blend_that_is_shown_worse_is_delivered_by_no_fold(monkeypatch):
    blend = nested_selection.FoldCandidates.blend

    def backwards(fold, names):
        found = blend(fold, names)
        parts = tuple(part._replace(weight=-part.weight) for part in found.parts)
        return replace(found, parts=parts, loss=0.0, log_loss=0.0)

    monkeypatch.setattr(nested_selection.FoldCandidates, "blend", backwards)
    study = study_of(0)
    scores = {row.name: row.estimate.value for row in study.methods}
    assert study.winner == study.best_method
    assert scores["blend"] < 0.4 < 0.65 < study.estimate.value
