"""Sparse rows stay sparse in k-NN and the kernel methods, and give the answers of dense ones."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.base import clone

import foldwise as fw
from foldwise.classifiers.kernel import perceptron, solver


def table(n_rows=240, width=150, n_classes=3, seed=0):
    """Signed cells, a full column far from zero, rows of zeros, and copies."""
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=n_rows)
    X = random.normal(size=(n_rows, width)) * (random.random((n_rows, width)) < 0.04)
    X[np.arange(n_rows), 1 + y] += 2 * (random.random(n_rows) < 0.8)
    X[:, 0] = 50 + random.normal(size=n_rows) / 4
    X[::37], X[5:9] = 0, X[4]
    return X, y


NEIGHBOURS = [
    fw.KNeighborsClassifier(metric=metric, weights="distance")
    for metric in ("euclidean", "manhattan", "cosine", "chebyshev", "gower")
] + [fw.KNeighborsClassifier(p=3)]
KERNELS = [
    *(fw.SVC(kernel=kernel, tol=1e-6, C=0.5) for kernel in ("rbf", "linear", "poly", "sigmoid")),
    fw.KernelPerceptron(max_iter=3),
]
ALL = [*NEIGHBOURS, *KERNELS, fw.KernelRidgeClassifier(random_state=0)]


def scores(model, X):
    return getattr(model, "decision_function", getattr(model, "predict_proba", None))(X)


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("model", [*NEIGHBOURS, *KERNELS], ids=repr)
def test_the_answers_are_those_of_dense_rows(model, has_missing):
    (X, y), new = table(), table(60, seed=1)[0]
    if has_missing:
        X[3::11, 2] = new[::7, 2] = new[::9, 3] = np.nan
    expected = scores(clone(model).fit(X, y), new)
    fitted = clone(model).fit(sparse.csr_matrix(X), y)
    for rows in (sparse.csc_array(new), new):
        np.testing.assert_allclose(scores(fitted, rows), expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("unit", [1, 1e-170, 1e100])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_distances_are_exact_even_between_near_copies(metric, unit):
    X, y = table()
    new = X[:40].copy()
    new[:, 0] += 1e-7
    model = fw.KNeighborsClassifier(metric=metric).fit(sparse.csr_array(X * unit), y)
    distances, _ = model.kneighbors(sparse.csr_array(new * unit), 30)
    np.testing.assert_allclose(distances / unit, np.sort(cdist(new, X, metric))[:, :30], rtol=1e-6)


def test_copies_and_rows_with_nothing_in_common_share_the_vote():
    X = np.eye(40)[np.arange(400) % 20]
    y, new = np.arange(400) % 4 == 0, np.vstack([np.eye(40), np.zeros(40)])
    model = fw.KNeighborsClassifier(metric="cosine").fit(sparse.csr_array(X), y)
    expected = [*(np.arange(20) % 4 == 0), *[0.25] * 21]
    np.testing.assert_allclose(model.predict_proba(sparse.csr_array(new))[:, 1], expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_working_sets_agree_with_libsvm(kernel, monkeypatch):
    monkeypatch.setattr(solver, "_WHOLE_ROWS", 100)
    X, y = table(1500, n_classes=2)
    X = sparse.csr_array(X[:, 1:])
    ours, theirs = fw.SVC(kernel=kernel).fit(X, y), svm.SVC(kernel=kernel).fit(X.toarray(), y)
    assert sparse.issparse(ours.support_vectors_)
    np.testing.assert_allclose(scores(ours, X), theirs.decision_function(X.toarray()), atol=0.01)
    if kernel == "linear":
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.01)


def test_a_kernel_perceptron_in_blocks_is_the_same(monkeypatch):
    X, y = table(600)
    whole = fw.KernelPerceptron(max_iter=2).fit(sparse.csr_array(X), y)
    monkeypatch.setattr(perceptron, "_WHOLE_ROWS", 100)
    np.testing.assert_allclose(
        scores(clone(whole).fit(sparse.csr_array(X), y), X), scores(whole, X), atol=1e-6
    )


@pytest.mark.parametrize("model", ALL, ids=repr)
def test_a_wide_table_is_never_made_dense(model):
    X, y = table(400)
    X = sparse.hstack([sparse.csr_array(X[:, 1:]), sparse.csr_array((400, 200_000))], format="csr")
    clone(model).fit(X[:50], y[:50]).predict(X[:50])  # Compiling takes memory too.
    tracemalloc.start()
    try:
        accuracy = clone(model).fit(X[:300], y[:300]).score(X[300:], y[300:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60e6  # The training rows would be 480 MB.
    assert accuracy > 0.4


@pytest.mark.parametrize("model", [*NEIGHBOURS[::2], KERNELS[0], ALL[-1]], ids=repr)
def test_saving_explaining_and_exporting(model, tmp_path):
    X, y = table(width=60)
    X = np.hstack([X[:, 1:], np.zeros((len(X), 2))])
    rows = sparse.csr_array(X)
    model = clone(model).fit(rows[:200], y[:200])
    expected = scores(model, rows[200:])
    rows.data[: rows.indptr[200]] = 0  # The model has its own copy.
    fw.save(model, tmp_path / "m.fw")
    np.testing.assert_array_equal(scores(fw.load(tmp_path / "m.fw"), rows[200:]), expected)
    found = fw.contributions(model, rows[200:201])
    np.testing.assert_allclose(found.values, fw.contributions(model, X[200:201]).values, atol=1e-6)
    assert str(model.predict(rows[200:201])[0]) in str(fw.explain(model, rows[200:201]))
    runtime = pytest.importorskip("onnxruntime")
    fw.export_onnx(model, tmp_path / "m.onnx")
    inputs = {f"x{at}": X[200:, [at]] for at in range(X.shape[1])}
    labels = runtime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)[0]
    np.testing.assert_array_equal(np.ravel(labels).astype(int), model.predict(rows[200:]))


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (fw.KNeighborsClassifier(metric="cosine"), {"n_neighbors": [1, 7]}),
        (fw.SVC(), {"C": [1, 5], "gamma": [0.05, 0.2]}),
    ],
)
def test_a_search_scores_as_on_dense_rows(model, grid):
    X, y = table()
    dense, kept = (fw.GridSearchCV(model, grid).fit(rows, y) for rows in (X, sparse.csr_array(X)))
    key = "mean_test_score"
    np.testing.assert_allclose(kept.cv_results_[key], dense.cv_results_[key], atol=0.005)


@pytest.mark.parametrize("settings", [{}, {"average": True}, {"n_jobs": 9}])
def test_a_perceptron_of_many_classes_learns_as_on_dense_rows(settings, tmp_path):
    X, y = table(3000, n_classes=10)
    X = X.round()[:, 1:]  # Whole numbers add up alike in any order.
    dense, kept = (
        fw.Perceptron(max_iter=4, tol=None, **settings).fit(rows, y).partial_fit(rows, y)
        for rows in (X, sparse.csr_array(X))
    )
    fw.save(kept, tmp_path / "m.fw")
    np.testing.assert_allclose(fw.load(tmp_path / "m.fw").coef_, dense.coef_, atol=1e-9)
