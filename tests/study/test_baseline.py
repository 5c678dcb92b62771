"""Skill is claimed only beyond the best that ignoring the columns can do."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import metrics as theirs
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

import foldwise as fw
from support import real_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def noise(seed, share=0.3, rows=600):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, 4)), np.where(random.random(rows) < share, "yes", "no")


def baseline_row(study):
    return next(row for row in study.methods if row.name == "baseline")


@pytest.mark.parametrize("metric", ["f1_macro", "f1_weighted", "f1", "recall", "average_precision"])
def test_noise_shows_no_skill(metric):
    studies = [fw.compare(*noise(seed, 0.45), ["bayes", "knn"], metric) for seed in range(4)]
    assert not any(study.to_dict()["baseline"]["beaten"] for study in studies)


@pytest.mark.parametrize(
    ("options", "best", "within"),
    [
        ({"metric": "f1"}, 2 * 0.3 / 1.3, 1e-9),
        ({"metric": "recall"}, 1, 0),
        ({"metric": "fpr"}, 0, 0),
        ({"metric": "precision"}, 0.3, 1e-9),
        ({"metric": "roc_auc"}, 0.5, 0),
        ({"metric": "f1_macro"}, 0.5, 0.04),
        ({"metric": "mcc"}, 0, 0.08),
        ({"class_weights": {"yes": 3}}, 0.9 / 1.6, 1e-9),
        ({"costs": {"yes": 5}}, 0.7, 1e-9),
    ],
)
def test_the_baseline_scores_the_best_that_needs_no_columns(options, best, within):
    y = np.repeat(["no", "yes"], [420, 180])
    study = fw.compare(noise(0)[0], y, ["bayes"], folds=3, **options)
    assert baseline_row(study).estimate.value == pytest.approx(best, abs=within)


def test_always_answering_yes_is_the_mark_to_beat_but_is_not_delivered():
    X, y = noise(0)
    study = fw.compare(X, y, ["logistic"], "f1")
    assert (study.winner, study.to_dict()["baseline"]["beaten"]) == ("logistic", False)
    assert "by always answering 'yes'" in str(study)
    assert "threshold 'auto'" in str(study)


def test_a_metric_that_a_constant_perfects_still_delivers_a_learner_and_says_so():
    X, y = noise(0)
    study = fw.compare(X + 2 * (y == "yes")[:, None], y, ["bayes"], "recall")
    assert study.winner == "bayes"
    assert "alone shows no skill" in str(study)


def test_the_best_guess_for_weighted_f1_matches_an_optimiser():
    from foldwise.evaluation.metrics.measures import measure_named
    from foldwise.evaluation.metrics.no_skill import NoSkill

    shares, classes = np.array([0.6, 0.3, 0.1]), np.arange(3)

    def weighted_f1(answers):
        answers = np.abs(answers) / np.abs(answers).sum()
        return (2 * shares**2 * answers / (shares + answers)).sum()

    best = optimize.minimize(lambda answers: -weighted_f1(answers), shares, method="Nelder-Mead")
    found = NoSkill.fit(
        measure_named("f1_weighted", classes),
        fw.metrics.Predictions(classes, *[np.arange(len(classes))] * 2, weights=1000 * shares),
    )
    assert weighted_f1(found.answers) == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_verdict_and_the_table_give_the_baseline_one_p_value(seed):
    X, y = noise(seed, 0.5, 200)
    study = fw.compare(X + 0.35 * (y == "yes")[:, None], y, ["bayes", "logistic", "tree"])
    row, verdict = baseline_row(study), study.to_dict()["baseline"]
    assert (row.p_value, row.is_worse) == (verdict["p_value"], verdict["beaten"])


def test_ranking_measures_are_taken_within_unlike_folds():
    random, sites = np.random.default_rng(0), np.repeat(np.arange(4), 200)
    y = random.random(800) < np.array([0.1, 0.3, 0.6, 0.9])[sites]
    X = random.normal(size=(800, 2)) + y[:, None] + sites[:, None]
    constant = fw.evaluate(DummyClassifier(), X, y, cv=4, groups=sites)
    assert constant.estimate("roc_auc").value == 0.5
    by_site = cross_val_score(
        fw.NaiveBayes(), X, y, groups=sites, cv=LeaveOneGroupOut(), scoring="roc_auc"
    )
    found = fw.evaluate(fw.NaiveBayes(), X, y, cv=4, groups=sites).estimate("roc_auc")
    assert found.value == pytest.approx(by_site.mean())
    study = fw.compare(X, y, ["bayes"], "roc_auc", groups=sites)
    assert baseline_row(study).estimate.value == 0.5
    assert study.methods[0].estimate.value == pytest.approx(by_site.mean(), abs=1e-3)
    assert "only 4 groups" in str(study)


def test_one_column_of_numbers_is_about_the_positive_class():
    truth, chances = ["bad", "bad", "good", "good"], np.array([0.9, 0.8, 0.2, 0.1])
    for numbers in ({"probabilities": chances}, {"scores": chances - 0.5}):
        card = fw.metrics.score(truth, **numbers, positive="bad")
        assert (card["roc_auc"], card["accuracy"]) == (1, 1)


@pytest.mark.parametrize("counts", [(100, 100), (60, 600), (500, 1500)])
def test_a_fixed_models_auc_interval_is_about_as_wide_as_delongs(counts):
    random = np.random.default_rng(0)
    high, low = random.normal(1.4, 1, counts[0]), random.normal(0, 1, counts[1])
    beats = high[:, None] > low
    variance = sum(beats.mean(axis).var(ddof=1) / counts[1 - axis] for axis in (0, 1))
    y, scores = np.repeat([1, 0], counts), np.concatenate([high, low])
    found = fw.metrics.score(y, scores=scores).estimate("roc_auc")
    assert found.value == pytest.approx(theirs.roc_auc_score(y, scores))
    assert found.high - found.low == pytest.approx(2 * 1.96 * variance**0.5, rel=0.15)


def test_equal_differences_on_two_folds_give_no_certainty():
    assert fw.metrics.corrected_t([0.1, 0.1], 1).p_value == 0.5
    assert fw.metrics.paired_t([0.3 - 0.2, 0.1]).p_value == 0.5


def test_the_tuning_plot_is_on_the_rankings_scale():
    study = fw.compare(*real_table("adult", 4000), ["bayes"])
    peak = max(max(line.get_ydata()) for line in fw.plots.tuning(study).lines)
    assert peak == pytest.approx(study.methods[0].estimate.value, abs=0.004)


def test_zeros_do_not_count_toward_a_tables_size():
    from foldwise.study.planning.plan import default_scheme
    from foldwise.study.planning.shape import Shape
    from foldwise.study.problem import build_problem

    X = sparse.random(2500, 4200, density=0.004, format="csr", random_state=0)
    assert default_scheme(Shape.of(build_problem(X, np.arange(2500) % 2)), None).kind == "nested"
