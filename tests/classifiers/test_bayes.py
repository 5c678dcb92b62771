from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

import support
from foldwise import NaiveBayes
from foldwise.classifiers.sweep import leave_one_out
from foldwise.data.labels import as_labels
from foldwise.schema.frames import as_table

DISTRIBUTIONS = ["gaussian", "multinomial"]


def column(*values):
    return np.array(values)[:, None]


def counts_table(rows=60, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 3
    X = random.poisson(0.2 + (y[:, None] == np.arange(7) % 3)).astype(float)
    X[random.random(X.shape) < 0.05] = np.nan
    return X, y


def mixed_counts(rows=120):
    X, y = support.mixed_table(rows)
    return X.with_columns(pl.col("size", "weight").abs()), y


def test_textbook_posterior():
    def rows(count, means, variances):
        return np.array(means) + np.resize([1, -1], count)[:, None] * np.sqrt(variances)

    X = np.vstack(
        [rows(40, (5.945, 4.252), (0.285, 0.219)), rows(44, (6.628, 5.575), (0.414, 0.308))]
    )
    model = NaiveBayes().fit(X, [0] * 40 + [1] * 44)
    assert model.predict_proba([[5.6, 3.6]])[0, 0] == pytest.approx(0.99876, abs=5e-6)


def test_golf_without_smoothing():
    X, y = support.real_table("golf_nominal")
    day = pl.DataFrame([["sunny", "cool", "high", "TRUE"]], schema=X.columns, orient="row")
    day = day.with_columns(pl.lit(max(X[X.columns[3]])).alias(X.columns[3]))
    no, yes = 5 / 14 * 3 / 5 * 1 / 5 * 4 / 5 * 3 / 5, 9 / 14 * 2 / 9 * 3 / 9 * 3 / 9 * 3 / 9
    joint = NaiveBayes(alpha=0).fit(X, y).predict_joint_log_proba(day)
    assert_allclose(np.exp(joint), [[no, yes]])


def test_alpha_zero_gives_certainty_and_survives_contradiction():
    model = NaiveBayes(alpha=0).fit([["p", "p"], ["q", "q"]], ["a", "b"])
    assert_allclose(
        model.predict_proba([["p", "p"], ["p", "q"]]), [[1, 0], [0.5, 0.5]], atol=1e-300
    )


@pytest.mark.parametrize("name", ["vehicle", "satellite", "breast_cancer"])
def test_agrees_with_gaussian_oracle(name):
    X, y = support.real_table(name, 1000)
    X = X.to_numpy().astype(float)
    X /= X.std(axis=0)  # The two variance floors coincide when the columns share a scale.
    ours, theirs = (
        NaiveBayes(var_smoothing=0.01).fit(X, y),
        GaussianNB(var_smoothing=0.01).fit(X, y),
    )
    for attribute in ("theta_", "var_", "class_prior_", "class_count_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute))
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X))
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_agrees_with_multinomial_oracle(layout):
    X, y = support.real_table("spambase", 1000)
    X, weights = layout(X.to_numpy()), np.linspace(0.5, 2, 1000)
    ours = NaiveBayes(distribution="multinomial", alpha=0.3, fit_prior=False).fit(X, y, weights)
    theirs = MultinomialNB(alpha=0.3, fit_prior=False).fit(X, y, weights)
    for attribute in ("feature_count_", "feature_log_prob_", "class_log_prior_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute))
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X))
    assert not hasattr(ours, "theta_")


def test_mixed_table_is_the_product_of_both_oracles():
    X, y = support.real_table("credit_g")
    numbers, codes = X.select(pl.selectors.numeric()), X.select(pl.selectors.string())
    codes = codes.select(pl.all().rank("dense") - 1).to_numpy()
    gaussian = GaussianNB(var_smoothing=0).fit(numbers, y)
    categorical = CategoricalNB(alpha=2).fit(codes, y)
    ours = NaiveBayes(alpha=2, var_smoothing=0).fit(X, y)
    joint = gaussian.predict_joint_log_proba(numbers) + categorical.predict_joint_log_proba(codes)
    assert_allclose(ours.predict_joint_log_proba(X), joint - categorical.class_log_prior_)
    assert_allclose(np.hstack(ours.category_count_), np.hstack(categorical.category_count_))
    assert_allclose(np.hstack(ours.category_log_prob_), np.hstack(categorical.feature_log_prob_))
    assert [len(levels) for levels in ours.categories_] == list(categorical.n_categories_)


@pytest.mark.parametrize("value", [7, 0.1])
def test_constant_column_leaves_the_priors(value):
    model = NaiveBayes().fit(column(*[value] * 4), list("aaab"))
    assert_allclose(model.predict_proba(column(value, 1e6)), [[0.75, 0.25]] * 2)


def test_variance_floor_ignores_other_columns():
    X = np.array([[1e-6, 0], [2e-6, 1e6], [8e-6, 0], [9e-6, 1e6]])
    assert NaiveBayes().fit(X, list("aabb")).predict_proba(X).max(axis=1).min() > 0.999


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("unit", "offset"), [(1e-300, 0), (1.8e307, 0), (1, 1e12)])
def test_units_and_offsets_change_nothing(unit, offset, layout):
    X, y = column(-9.0, -2, 0, 1, 4, 9), list("aababb")
    moved = layout(X * unit + offset)
    expected = NaiveBayes().fit(X, y).predict_proba(X)
    assert_allclose(NaiveBayes().fit(moved, y).predict_proba(moved), expected, atol=1e-4)


def test_far_values_give_finite_scores():
    model = NaiveBayes(var_smoothing=0).fit(column(0, 0, 1, 1), list("aabb"))
    assert np.isfinite(model.predict_joint_log_proba(column(1.7e308, -1.7e308))).all()


def test_missing_and_unseen_values_give_no_evidence():
    X = pl.DataFrame({"colour": ["red", "red", "blue"], "size": [1.0, 2.0, None]})
    model = NaiveBayes().fit(X, list("aab"))
    asked = pl.DataFrame({"size": [None, 1.2], "colour": ["green", None]})
    assert_allclose(model.predict_proba(asked), [[2 / 3, 1 / 3]] * 2)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_weights_are_repeats(distribution):
    X, y = mixed_counts()
    weights = np.arange(len(y)) % 4
    rows, model = np.repeat(np.arange(len(y)), weights), NaiveBayes(distribution=distribution)
    assert_allclose(
        clone(model).fit(X, y, weights)._scores(X), model.fit(X[rows], y[rows])._scores(X)
    )


def test_priors_cover_a_class_of_zero_weight():
    X = column(0, 1, 2, 3, 4, 5)
    model = NaiveBayes(priors=[0.5, 0.4, 0.1]).fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert_allclose(model.predict_proba(column(3.5)), [[0, 0.8, 0.2]], atol=1e-12)
    assert list(model.predict(X)) == list("bbbbcc")


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("robust", [False, True])
def test_float32_rows_are_added_up_in_float64(distribution, robust):
    X, y = counts_table(3000)
    X[:, 0], X[0, 1] = X[:, 0] + 1e6 + 0.1, 1e30
    X, model = X.astype(np.float32), NaiveBayes(distribution=distribution, robust=robust)
    expected = clone(model).fit(X.astype(float), y)._scores(X)
    assert_allclose(model.fit(X, y)._scores(X), expected, rtol=1e-12)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_sparse_equals_dense(distribution):
    X, y = counts_table()
    X[:, 0] += 1e9 * (distribution == "gaussian")
    dense = NaiveBayes(distribution=distribution).fit(X, y)._scores(X)
    X = sparse.csr_array(X)
    assert_allclose(NaiveBayes(distribution=distribution).fit(X, y)._scores(X), dense, rtol=1e-6)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_sparse_table_too_large_to_densify(distribution):
    y = np.arange(200_000) % 2
    X = sparse.csr_array((np.ones(len(y)), y, np.arange(len(y) + 1)), shape=(len(y), 200_000))
    assert NaiveBayes(distribution=distribution).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_batches_equal_one_fit_as_classes_and_levels_arrive(distribution):
    X, y = mixed_counts()
    order = np.lexsort([X["colour"].is_not_null().to_numpy(), y])[::-1]
    order = np.roll(order, 1)  # The first batch is one row, with no colour.
    X, y, weights = X[order], y[order], np.linspace(0.1, 3, len(y))
    X[0, "colour"] = None
    model = NaiveBayes(distribution=distribution, priors=[0.2, 0.3, 0.5])
    whole = clone(model).fit(X, y, weights)
    for rows in np.split(np.arange(len(y)), [1, 3, 10, 50, 90]):
        model.partial_fit(X[rows], y[rows], list("abc"), weights[rows])
    model._check_loaded()
    assert_allclose(model._scores(X), whole._scores(X))


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("options", [{}, {"alpha": 0, "var_smoothing": 0.1, "fit_prior": False}])
def test_leave_one_out_equals_refits(distribution, options):
    X, y = mixed_counts(24)
    lone = np.where(np.arange(24) == 5, 1e6, 0.0)
    X = X.with_columns(lone=lone, outlier=lone + np.arange(24) % 4, gappy=np.where(lone, 1, np.nan))
    y[:2] = "d"
    model = NaiveBayes(distribution=distribution, **options)
    refits = [
        clone(model).fit(X[np.delete(np.arange(24), i)], np.delete(y, i))._scores(X[i])[0]
        for i in range(24)
    ]
    assert_allclose(leave_one_out(model, as_table(X), as_labels(y, 24)), refits, rtol=1e-8)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_sparse_leave_one_out_equals_dense(distribution):
    X, y = counts_table()
    model, labels = NaiveBayes(distribution=distribution), as_labels(y, len(y))
    expected = leave_one_out(model, as_table(X), labels)
    assert_allclose(leave_one_out(model, as_table(sparse.csr_array(X)), labels), expected)


def test_sweep_equals_fits():
    settings = [{"alpha": a, "var_smoothing": v} for a in (0, 1) for v in (1e-9, 0.5)]
    support.assert_sweep_equals_fits(NaiveBayes(), *support.mixed_table(), settings)


def test_bad_input_is_named():
    X, y = column(1, -2, 3), list("aab")
    with pytest.raises(ValueError, match=r"Negative values.*'x0' holds -2"):
        NaiveBayes(distribution="multinomial").fit(X, y)
    with pytest.raises(ValueError, match="priors has 3 values, but there are 2"):
        NaiveBayes(priors=[0.2, 0.3, 0.5]).fit(X, y)
    with pytest.raises(ValueError, match="sum to 1"):
        NaiveBayes(priors=[0.2, 0.3]).fit(X, y)
    with pytest.raises(ValueError, match="needs classes"):
        NaiveBayes().partial_fit(X, y)
    with pytest.raises(ValueError, match="begun with 'a', 'b'"):
        NaiveBayes().fit(X, y).partial_fit(X, y, list("abc"))


def test_damaged_form_is_refused():
    fitted = NaiveBayes().fit(*support.mixed_table()).fitted_
    form = fitted.form
    form.check(fitted.schema, 3)
    for damage in (
        {"gaussian": form.gaussian + 5},
        {"level_starts": form.level_starts * 2},
        {"log_likelihoods": form.log_likelihoods[:, 1:]},
        {"deviations": form.deviations * 0},
    ):
        with pytest.raises(ValueError, match="naive Bayes"):
            replace(form, **damage).check(fitted.schema, 3)
