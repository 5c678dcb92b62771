"""Each picture draws the right numbers on the caller's axes, and can be saved."""

import io
from html import unescape

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from scipy.stats import norm
from sklearn import metrics
from sklearn.neighbors import NearestNeighbors

import foldwise as fw
from foldwise import plots
from foldwise.report.pictures.style import ORANGE
from support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ACROSS, UP, FIRST, SECOND = "$x^{$", "<script>", "_[/b]", "花=1+1"
CODES = np.arange(40) % 2
POINTS = np.random.default_rng(0).normal(4, 1, (40, 2)) + 1.5 * CODES[:, None]
X, Y = pl.DataFrame(POINTS, schema=[ACROSS, UP]), np.array([FIRST, SECOND])[CODES]


def fitted(estimator):
    return estimator.fit(X, Y)


def perceptron():
    return fitted(fw.Perceptron(max_iter=3, history=True, random_state=0))


def svg_of(figure):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(text := io.StringIO(), format="svg")
    return unescape(text.getvalue())


def ringed(ax):
    (line,) = [line for line in ax.lines if line.get_markerfacecolor() == "none"]
    return sorted(line.get_xydata().tolist())


def highlighted(ax):
    return next(line for line in ax.lines if line.get_color() == ORANGE).get_xydata()[0]


OF_METHODS = {
    "bayes_densities": lambda ax: plots.bayes_densities(
        fitted(fw.NaiveBayes()), X, Y, columns=[ACROSS], ax=ax
    ),
    "bias_variance": lambda ax: plots.bias_variance(
        {ACROSS: fw.bias_variance(fw.NaiveBayes(), X, Y, repeats=3)}, ax=ax
    ),
    "boosting_rounds": lambda ax: plots.boosting_rounds(
        fitted(fw.AdaBoostClassifier(n_estimators=3)), X, Y, rounds=[2], ax=ax
    ),
    "decision_boundaries": lambda ax: plots.decision_boundaries([fw.NaiveBayes()], X, Y, ax=ax),
    "neighbours": lambda ax: plots.neighbours(X, Y, [5, 5], metrics=["cosine"], ax=ax),
    "perceptron_steps": lambda ax: plots.perceptron_steps(perceptron(), X, Y, steps=[2], ax=ax),
    "quadratic_map": lambda ax: plots.quadratic_map(X, Y, ax=ax),
    "svm_margin": lambda ax: plots.svm_margin(fitted(fw.SVC()), X, Y, ax=ax),
    "tree": lambda ax: plots.tree(fitted(fw.DecisionTreeClassifier()), ax=ax),
    "tree_splits": lambda ax: plots.tree_splits(
        fitted(fw.DecisionTreeClassifier()), X, Y, columns=[0], ax=ax
    ),
}
NAMING_STUDIES = ["contingency", "decision_regions", "importance", "precision_recall", "roc"]


@pytest.mark.parametrize("name", [*OF_METHODS, *NAMING_STUDIES])
def test_users_text_stays_text_on_the_callers_axes(name, awkward_study):
    ax = pyplot.figure().add_subplot(projection="3d" if name == "quadratic_map" else None)
    draw = OF_METHODS.get(name, lambda ax: getattr(plots, name)(awkward_study, ax=ax))
    assert draw(ax) in (ax, ax.figure)
    assert len(pyplot.get_fignums()) == 1
    shown = svg_of(ax.figure)
    assert ACROSS in shown
    assert FIRST in shown or name in (*NAMING_STUDIES, "bias_variance", "tree_splits")


@pytest.mark.parametrize(("kind", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_a_picture_can_be_saved(kind, start, awkward_study):
    plots.contingency(awkward_study).figure.savefig(saved := io.BytesIO(), format=kind)
    assert saved.getvalue().startswith(start)


def test_the_ranking_draws_each_interval(costed_study):
    ax = plots.ranking(costed_study)
    rows = costed_study.methods
    assert [label.get_text() for label in ax.get_yticklabels()] == [row.name for row in rows]
    drawn = [line.get_xydata().tolist() for line in ax.lines]
    for place, row in enumerate(rows[:2]):
        assert [[row.estimate.low, place], [row.estimate.high, place]] in drawn


def test_tuning_marks_the_best_score(costed_study):
    for method in ("tree", "logistic"):
        lowest = min(score for _, score in costed_study._outcome.tuning[method])
        assert highlighted(plots.tuning(costed_study, method))[1] == lowest


def test_curves_agree_with_scikit_learns(costed_study):
    said = costed_study._outcome.held_out[0]
    truth, chance = said.truth, said.probabilities[:, 1]
    roc = plots.roc(costed_study).lines[-1].get_data()
    assert metrics.auc(*roc) == pytest.approx(metrics.roc_auc_score(truth, chance), abs=2e-3)
    steps = plots.precision_recall(costed_study).lines[-1].get_data()
    expected = metrics.average_precision_score(truth, chance)
    assert metrics.auc(*steps) == pytest.approx(expected, abs=2e-3)


def test_the_cost_curve_marks_the_models_threshold(costed_study):
    key = [text.get_text() for text in plots.threshold_cost(costed_study).get_legend().get_texts()]
    assert key[1] == "the model's threshold: 0.25"  # A miss costs 3, and a false alarm 1.


@pytest.mark.parametrize(
    "name", ["calibration", "contingency", "precision_recall", "roc", "threshold_cost"]
)
def test_an_evaluation_is_drawn_like_a_study(name):
    assert getattr(plots, name)(fw.evaluate(fw.NaiveBayes(), X, Y, cv=2)).has_data()


def test_learning_and_complexity_curves_draw_both_sides():
    learning = fw.learning_curve(fw.NaiveBayes(), X, Y, cv=2, reference=None)
    depths = fw.complexity_curve(fw.DecisionTreeClassifier(), X, Y, "max_depth", [1, None], cv=2)
    for curve, draw in ((learning, plots.learning_curve), (depths, plots.complexity_curve)):
        seen, unseen = draw(curve).lines[:2]
        assert list(seen.get_ydata()) == list(curve.train)
        assert list(unseen.get_ydata()) == list(curve.test)


def test_bias_and_variance_stack_up_to_the_total():
    parts = fw.bias_variance(fw.NaiveBayes(), X, Y, true_probabilities=CODES * 0.8 + 0.1, repeats=3)
    bars = plots.bias_variance({"bayes": parts}).patches
    assert len(bars) == 3
    assert bars[-1].get_x() + bars[-1].get_width() == pytest.approx(parts.total)


def test_regions_follow_the_decision_rule():
    for rule in ({}, {"threshold": 0.1}, {"costs": {FIRST: 9}}):
        model = fw.fit(X, Y, "logistic", **rule)
        (region,) = plots.decision_regions(model, X, Y).collections[0].get_paths()
        assert region.contains_points(POINTS).tolist() == (model.predict(X) == FIRST).tolist()


def test_categories_and_gaps_are_drawn():
    table, labels = mixed_table()
    bayes, tree = fw.NaiveBayes().fit(table, labels), fw.DecisionTreeClassifier().fit(table, labels)
    for figure in (
        plots.decision_regions(bayes, table, labels, columns=["size", "colour"]).figure,
        plots.bayes_densities(bayes, table, labels),
        plots.tree_splits(tree, table, labels),
    ):
        assert "green" in svg_of(figure)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "gower"])
def test_the_shading_holds_the_neighbours_and_no_other_row(metric):
    point = np.array([5.0, 4.5])
    units = np.ptp(POINTS, axis=0) if metric == "gower" else 1
    search = NearestNeighbors(metric=metric.replace("gower", "manhattan")).fit(POINTS / units)
    *nearer, last = search.kneighbors([point / units], 7)[1][0]
    (ax,) = plots.neighbours(X, Y, point, n_neighbors=7, metrics=[metric]).axes
    assert ringed(ax) == sorted(POINTS[[*nearer, last]].tolist())
    inside = np.flatnonzero(ax.patches[0].get_path().contains_points(POINTS))
    assert set(inside) - {last} == set(nearer)


def test_support_vectors_and_mistaken_rows_are_ringed():
    svm, learner = fitted(fw.SVC(kernel="linear")), perceptron()
    assert ringed(plots.svm_margin(svm, X, Y)) == sorted(POINTS[svm.support_].tolist())
    (ax,) = plots.perceptron_steps(learner, X, Y, steps=[3]).axes
    assert ringed(ax) == [POINTS[learner.history_.row[2]].tolist()]


def test_boosting_gives_half_the_weight_to_the_last_rounds_mistakes():
    booster = fitted(fw.AdaBoostClassifier(n_estimators=2))
    (ax,) = plots.boosting_rounds(booster, X, Y, rounds=[2]).axes
    areas = np.concatenate([dots.get_sizes() for dots in ax.collections[-2:]])
    assert areas[areas > areas.mean()].sum() == pytest.approx(areas.sum() / 2)


def test_the_best_candidate_split_is_the_trees_own():
    stump = fitted(fw.DecisionTreeClassifier(criterion="entropy", max_depth=1))
    threshold, gain = highlighted(plots.tree_splits(stump, X, Y).axes[0])
    left = POINTS[:, stump.tree_.feature[0]] <= stump.tree_.threshold[0]
    assert threshold == pytest.approx(stump.tree_.threshold[0])
    assert gain == pytest.approx(metrics.mutual_info_score(left, Y) / np.log(2))


def test_a_bell_is_the_classes_own_normal():
    xs, heights = plots.bayes_densities(fitted(fw.NaiveBayes())).axes[0].lines[0].get_data()
    cells = POINTS[CODES == 0, 0]
    assert heights == pytest.approx(norm.pdf(xs, cells.mean(), cells.std()), abs=1e-6)


@pytest.mark.parametrize(
    ("draw", "error", "cause"),
    [
        (lambda: plots.ranking(fw.SVC()), TypeError, "needs a study"),
        (lambda: plots.tree(fitted(fw.NaiveBayes())), TypeError, "DecisionTreeClassifier"),
        (lambda: plots.bias_variance([]), TypeError, "needs a dict"),
        (lambda: plots.complexity_curve(None), TypeError, "complexity_curve returned"),
        (lambda: plots.decision_regions(fitted(fw.NaiveBayes())), ValueError, "Pass X and y"),
        (lambda: plots.neighbours(*mixed_table(), [0, 0]), ValueError, "two numeric columns"),
        (lambda: plots.neighbours(X, Y, [0]), ValueError, "two numbers"),
        (lambda: plots.neighbours(X, Y, [0, 0], metrics=["l7"]), ValueError, "l7"),
        (lambda: plots.neighbours(X, Y, [0, 0], ax=pyplot.gca()), ValueError, "4 panels"),
        (lambda: plots.quadratic_map(X, Y, ax=pyplot.gca()), ValueError, "3d"),
        (lambda: plots.perceptron_steps(fitted(fw.Perceptron()), X, Y), ValueError, "history"),
        (lambda: plots.svm_margin(fitted(fw.SVC()), X[:4], Y[:4]), ValueError, "not the rows"),
    ],
)
def test_mistakes_are_named(draw, error, cause):
    with pytest.raises(error, match=cause):
        draw()


@pytest.mark.parametrize("splitting", ["multiway", "binary"])
def test_the_titles_of_candidate_splits_fit_and_stay_apart(splitting):
    table, labels = mixed_table()
    table = table.with_columns(shade=table["colour"] + " as seen in daylight")
    table = table.rename(lambda name: f"The {name} of the specimen on arrival")
    tree = fw.DecisionTreeClassifier(categorical_split=splitting).fit(table, labels)
    figure = plots.tree_splits(tree, table, labels)
    figure.draw_without_rendering()
    boxes = [ax._left_title.get_window_extent() for ax in figure.axes]
    for box in boxes:
        assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
        assert box.count_overlaps(boxes) == 1


@pytest.mark.parametrize("scale", [False, True])
def test_a_perceptron_step_with_no_row_wrong_is_the_last(scale):
    rows, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    learner = fw.Perceptron(history=True, tol=None, scale=scale).fit(rows, labels)
    steps = range(1, len(learner.history_.row) + 1)
    figure = plots.perceptron_steps(learner, rows, labels, steps=steps)
    is_done = [": 0 rows wrong" in ax.get_title("left") for ax in figure.axes]
    assert is_done == [False] * (len(steps) - 1) + [True]
