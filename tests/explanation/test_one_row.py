"""Explanations add up to each method's raw score, and speak in the user's own terms."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import DecisionTreeClassifier as ForeignTree

import foldwise as fw
from estimators import EVERY, is_binary_only, name_of
from foldwise.model.model import Model
from foldwise.model.predictor import Member, Predictor
from support import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def total(account):
    return sum(term.contribution for term in account.terms)


def raw_score(estimator, row, chosen, rival):
    classes, scores = estimator.classes_.tolist(), estimator._scores(row)[0]
    return scores[classes.index(chosen)] - (0 if rival is None else scores[classes.index(rival)])


def only_terms(model, X):
    (account,) = fw.explain(model, X).members
    return account.terms


@pytest.mark.parametrize("estimator", EVERY, ids=name_of)
def test_contributions_add_up_to_the_raw_score(estimator):
    strange = pl.DataFrame({"size": [None, 40.0], "colour": ["teal", None], "weight": [5.0, -900]})
    for n_classes in [2] if is_binary_only(estimator) else [2, 4]:
        X, y = mixed_table(classes=n_classes)
        model, rows = clone(estimator).fit(X, y), pl.concat([X[:8], strange])
        for row, predicted in enumerate(model.predict(rows)):
            explanation = fw.explain(model, rows, row)
            (account,) = explanation.members
            expected = raw_score(model, rows[row], predicted, account.rival)
            assert explanation.prediction == predicted
            assert account.score == pytest.approx(expected, rel=1e-7, abs=1e-9)
            assert total(account) == pytest.approx(expected, rel=1e-7, abs=1e-9)
        assert json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["members"]
        assert len(explanation.to_frame()) == len(account.terms)
        assert "in all" in repr(explanation)


def test_a_blend_is_explained_member_by_member():
    X, y = mixed_table()
    first, second = (fw.fit(X, y, method)._predictor for method in ("bayes", "tree"))
    members = tuple(
        Member(each.method, each.estimator, each.calibration, weight)
        for each, weight in zip((*first.members, *second.members), (0.75, 0.25), strict=True)
    )
    blend = Model(Predictor(first.schema, members, first.decision, first.origin))
    for row, predicted in enumerate(blend.predict(X[:20])):
        explanation = fw.explain(blend, X, row)
        assert explanation.prediction == predicted
        assert list(explanation.probabilities.values()) == pytest.approx(
            blend.predict_proba(X[row])[0]
        )
        for account, estimator in zip(explanation.members, blend.estimators_, strict=True):
            expected = raw_score(estimator, X[row], predicted, account.rival)
            assert total(account) == pytest.approx(expected)
    assert "Member 1 of 2, 75% of the blend. bayes" in repr(explanation)
    assert "Member 2 of 2, 25% of the blend. tree" in repr(explanation)


def test_the_baseline_gives_its_share():
    X, _ = mixed_table(rows=40, classes=2)
    model = fw.fit(X, np.where(np.arange(40) < 30, "common", "rare"), "baseline")
    assert [term.contribution for term in only_terms(model, X)] == pytest.approx([0.75, 0, 0, 0])


def test_a_rule_that_overrides_the_likeliest_class_is_stated():
    X, y = mixed_table(classes=2)
    model = fw.fit(X, y, "logistic", threshold=0.05)
    row = int(np.argmax((model.predict(X) == "b") & (model.predict_proba(X)[:, 1] < 0.3)))
    explanation = fw.explain(model, X, row)
    assert explanation.prediction == "b"
    assert explanation.members[0].score < 0
    assert "answers 'b' from a probability of 0.05 up" in repr(explanation)


def test_a_tree_follows_missingness_as_its_prediction_does():
    X = pl.DataFrame({"dose": [5.0, 5.0, None, None]})
    tree = fw.DecisionTreeClassifier().fit(X, list("aabb"))
    assert [term.source for term in only_terms(tree, X[2])] == ["start", "dose is missing"]
    assert [term.source for term in only_terms(tree, X[0])] == ["start", "dose is present"]


def test_a_forest_credits_only_the_column_that_it_tests():
    X = pl.DataFrame({"idle": [1.0] * 40, "dose": np.arange(40.0)})
    forest = fw.RandomForestClassifier(10, bootstrap=False, max_features=None)
    terms = only_terms(forest.fit(X, np.arange(40) >= 30), X[39])
    assert [term.source for term in terms] == ["start", "dose", "idle"]
    assert [term.contribution for term in terms] == pytest.approx([0.25, 0.75, 0])


@pytest.mark.parametrize("settings", [{"scale": True}, {"metric": "gower"}])
def test_neighbours_are_shown_in_their_own_units(settings):
    X = pl.DataFrame({"pay": [0.0, 1200.5, 90_000, None], "town": ["Ayr", "Ayr", "Bow", "Ely"]})
    knn = fw.KNeighborsClassifier(4, **settings).fit(X, list("aaab"))
    terms = only_terms(knn, pl.DataFrame({"pay": [1000.0], "town": ["Ayr"]}))
    assert terms[0].source == "training row 2"
    assert {term.source: (term.detail.split("; ")[1], term.contribution) for term in terms} == {
        "training row 1": ("has pay 0", 0.25),
        "training row 2": ("has pay 1200.5", 0.25),
        "training row 3": ("has pay 90000, town Bow", 0.25),
        "training row 4": ("has pay missing, town Ely", 0),
    }


def test_support_vectors_add_their_coefficient_times_the_kernel():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2))
    svm = fw.SVC(gamma=0.7).fit(X, X[:, 0] * X[:, 1] > 0)
    query = np.array([[1.0, 1.0]])
    amounts = svm.dual_coef_[0] * rbf_kernel(X[svm.support_], query, gamma=0.7)[:, 0]
    expected = {f"training row {r + 1}": a for r, a in zip(svm.support_, amounts, strict=True)}
    found = {term.source: term.contribution for term in only_terms(svm, query)}
    assert found == pytest.approx(expected | {"start": svm.intercept_[0]})


def test_support_vectors_are_shown_in_their_own_units():
    X = pl.DataFrame({"pay": [0.0, 52_000.25], "town": ["Ayr", "Bow"]})
    terms = only_terms(fw.SVC(scale=True).fit(X, ["no", "yes"]), X[1])
    details = {term.source: term.detail for term in terms}
    assert details["training row 1"].endswith("has pay 0, town Ayr")
    assert details["training row 2"] == "'yes', kernel value 1; the same values"


def test_a_precomputed_kernel_is_explained():
    X = np.random.default_rng(0).normal(size=(30, 2))
    gram = rbf_kernel(X)
    svm = fw.SVC(kernel="precomputed").fit(gram, X[:, 0] > 0)
    (account,) = fw.explain(svm, gram, 3).members
    assert total(account) == pytest.approx(abs(svm.decision_function(gram)[3]))


def test_weights_are_given_in_the_columns_units():
    X = pl.DataFrame({"grams": [1000.0, 2000, 4000, 5000]})
    model = fw.LogisticRegression(scale=True).fit(X, list("aabb"))
    _, term = only_terms(model, X[3])
    assert term.detail == f"5000, at {model.coef_[0, 0]:+.4g} a unit from the mean, 3000"
    assert term.contribution == pytest.approx(model.coef_[0, 0] * 2000)


def test_bayes_gives_likelihood_ratios_and_ignores_an_unseen_level():
    bayes = fw.NaiveBayes(alpha=1).fit(pl.DataFrame({"c": ["red", "red", "blue"]}), list("aab"))
    start, red = only_terms(bayes, pl.DataFrame({"c": ["red"]}))
    assert np.exp([start.contribution, red.contribution]) == pytest.approx([2, (3 / 4) / (1 / 3)])
    _, green = only_terms(bayes, pl.DataFrame({"c": ["green"]}))
    assert green.contribution == 0
    assert green.detail.startswith("green (unseen")


def test_sparse_rows_and_a_class_of_no_weight():
    X = sparse.csr_array(np.eye(6))
    model = fw.LogisticRegression().fit(X, list("aabbcc"), sample_weight=[0, 0, 1, 1, 1, 1])
    explanation = fw.explain(model, X, 5)
    assert (explanation.prediction, explanation.members[0].rival) == ("c", "b")
    assert total(explanation.members[0]) == pytest.approx(raw_score(model, X[[5]], "c", "b"))


def test_users_text_stays_text():
    X = pl.DataFrame({"<script>": [1.0, 2, 8, 9], "重量\x1b[2J": ["[/b]", "[/b]", "=1+1", "=1+1"]})
    explanation = fw.explain(fw.NaiveBayes().fit(X, ["$x^{$", "$x^{$", "猫", "猫"]), X, 3)
    for text in ("<script>", "重量\\x1b[2J", "=1+1", "'$x^{$'", "'猫'"):
        assert text in repr(explanation)
    assert "<script>" not in explanation._repr_html_()
    assert "mathjax_ignore" in explanation._repr_html_()


def test_mistakes_are_named():
    X, y = [[0.0], [1.0]], ["a", "b"]
    with pytest.raises(ValueError, match=r"row must be .* 0 to 1"):
        fw.explain(fw.NaiveBayes().fit(X, y), X, 2)
    with pytest.raises(ValueError, match="needs a Foldwise classifier"):
        fw.explain(ForeignTree().fit(X, y), X)


def test_contributions_add_up_to_the_models_log_odds():
    X, y = mixed_table(classes=2)
    model = fw.fit(X, y, "knn")
    explanation = fw.explain(model, X, 3)
    chance = explanation.probabilities[explanation.prediction]
    start, *terms = explanation.to_dict()["contributions"]
    assert sorted(term["source"] for term in terms) == sorted(X.columns)
    log_odds = sum(term["contribution"] for term in (start, *terms))
    assert log_odds == pytest.approx(np.log(chance / (1 - chance)))
    assert f"{log_odds:+.4f} in all" in " ".join(repr(explanation).split())
