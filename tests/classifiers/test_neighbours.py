import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone

from foldwise import KNeighborsClassifier
from foldwise.classifiers.neighbours.kd_tree import KdTree
from foldwise.classifiers.neighbours.screen import _STEPS
from foldwise.classifiers.sweep import leave_one_out, sweep
from foldwise.data.labels import as_labels
from foldwise.data.splits import Split
from foldwise.schema.frames import as_table
from support import assert_sweep_equals_fits, mixed_table, real_table

NEIGHBOURS = "foldwise.classifiers.neighbours"
METRICS = [
    {"metric": "euclidean"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "minkowski", "p": 3},
    {"metric": "minkowski", "p": 0.5},
    {"metric": "cosine"},
]
every_metric = pytest.mark.parametrize(
    "metric", METRICS, ids=lambda m: f"{m['metric']}{m.get('p', '')}"
)
every_weighting = pytest.mark.parametrize("weights", ["uniform", "distance"])
SETTINGS = [{"n_neighbors": k, "weights": w} for k in (7, 1, 4) for w in ("uniform", "distance")]


@pytest.fixture(params=[0, np.inf], ids=["screened", "unscreened"])
def either_search(request, monkeypatch):
    monkeypatch.setattr(f"{NEIGHBOURS}.index._MOST_CELLS_UNSCREENED", request.param)


def cloud(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, columns)), random.integers(0, 3, rows)


def lattice(rows, columns, values, seed=0):
    random = np.random.default_rng(seed)
    return random.integers(0, values, (rows, columns)).astype(float), random.integers(0, 3, rows)


def one_hot(rows, seed):
    """Standardised, so that no two columns weigh the same and none holds a zero."""
    shares = 0.8 ** np.arange(33) / (0.8 ** np.arange(33)).sum()
    ones = np.eye(33)[np.random.default_rng(seed).choice(33, (rows, 3), p=shares)]
    return ((ones - shares) / np.sqrt(shares * (1 - shares))).reshape(rows, -1)


def coded(rows, seed):
    codes = np.random.default_rng(seed).integers(-1, 5, (3, rows))
    levels = [[f"v{code}" if code >= 0 else None for code in column] for column in codes]
    return pl.DataFrame(dict(zip("abc", levels, strict=True)) | {"x": codes[0] / 3})


def votes_by_hand(distances, y, k, weights="uniform", counts=None):
    """Hand out k places to one ring of equally distant rows after another."""
    counts = np.ones(len(y)) if counts is None else counts
    shares = np.zeros((len(distances), y.max() + 1))
    for row, share in zip(distances.round(9), shares, strict=True):
        left = k
        for radius in np.unique(row):
            ring = row == radius
            taken = min(left, counts[ring].sum())
            pull = 1 if weights == "uniform" else 1 / radius if row.min() else radius == 0
            np.add.at(share, y[ring], pull * taken * counts[ring] / counts[ring].sum())
            if (left := left - taken) <= 0:
                break
    return shares / shares.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d / d.max())])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_agrees_with_scikit_learn_on_a_real_table(metric, weights):
    frame, y = real_table("satellite", 700)
    y = np.unique(y, return_inverse=True)[1]
    X = frame.to_numpy() + np.random.default_rng(0).normal(0, 0.01, frame.shape)  # Breaks ties.
    ours = KNeighborsClassifier(7, metric=metric, weights=weights).fit(X[:600], y[:600])
    theirs = neighbors.KNeighborsClassifier(7, metric=metric, weights=weights).fit(X[:600], y[:600])
    np.testing.assert_array_equal(ours.kneighbors(X[600:])[1], theirs.kneighbors(X[600:])[1])
    np.testing.assert_array_equal(ours.kneighbors()[1], theirs.kneighbors()[1])
    for row in X[600:620, None]:
        np.testing.assert_allclose(ours.predict_proba(row), theirs.predict_proba(row), atol=1e-9)
    graphs = [model.kneighbors_graph(X[600:], 3, "distance").toarray() for model in (ours, theirs)]
    np.testing.assert_allclose(*graphs, atol=1e-9)
    assert (ours.n_samples_fit_, ours.effective_metric_) == (600, metric)


@every_metric
@pytest.mark.parametrize(("rows", "columns"), [(9000, 2), (9000, 13), (300, 70), (12, 1)])
def test_the_search_is_exact(metric, rows, columns):
    X, y = cloud(rows, columns)
    asked = 1.5 * cloud(30, columns, seed=1)[0]
    distances, found = KNeighborsClassifier(11, **metric).fit(X, y).kneighbors(asked)
    expected = cdist(
        asked, X, **metric | {"metric": metric["metric"].replace("manhattan", "cityblock")}
    )
    np.testing.assert_allclose(distances, np.sort(expected)[:, :11], rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, found, 1), atol=1e-14)


@pytest.mark.parametrize(("columns", "uses_tree"), [(2, True), (12, False)])
def test_a_tree_is_used_only_where_it_prunes(columns, uses_tree):
    index = KNeighborsClassifier().fit(*cloud(9000, columns))._fitted.form.index
    assert isinstance(index.prepare(n_queries=100, n_threads=1).__self__, KdTree) == uses_tree


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("depth", [1, 6, 150, 700])
@pytest.mark.parametrize("table", [one_hot, coded, lambda rows, seed: lattice(rows, 7, 2, seed)[0]])
def test_screening_in_slabs_finds_what_measuring_every_row_does(table, depth, metric, monkeypatch):
    monkeypatch.setattr(f"{NEIGHBOURS}.screen._MOST_SLAB_POINTS", 250)
    monkeypatch.setattr(f"{NEIGHBOURS}.screen._CELLS_PER_CALL", 2000)
    model = KNeighborsClassifier(depth, metric=metric).fit(table(700, 0), np.arange(700) % 2)
    results = []
    for most_cells in (0, np.inf):
        monkeypatch.setattr(f"{NEIGHBOURS}.index._MOST_CELLS_UNSCREENED", most_cells)
        results.append(model.kneighbors(table(29, 1)))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(("columns", "filled"), [(61, 0.05), (700, 0.01), (900, 0.12)])
def test_rows_of_few_nonzeros_skip_their_zeros_and_find_the_same(columns, filled, monkeypatch):
    monkeypatch.setattr(f"{NEIGHBOURS}.screen._MOST_SLAB_POINTS", 500)
    X, y = cloud(1300, columns)
    X *= np.random.default_rng(1).random(X.shape) < filled
    distances, _ = KNeighborsClassifier(n_jobs=1).fit(X[101:], y[101:]).kneighbors(X[:101])
    np.testing.assert_allclose(distances, np.sort(cdist(X[:101], X[101:]))[:, :5], rtol=1e-12)


@pytest.mark.parametrize("depth", [3, 40, 300, 6000])
@pytest.mark.parametrize("columns", [2, 15])
def test_equally_distant_rows_are_listed_in_their_order(columns, depth):
    X, y = lattice(6000, columns, 60 if columns == 2 else 2)
    distances, found = KNeighborsClassifier().fit(X, y).kneighbors(X[:9], depth)
    expected = cdist(X[:9], X)
    np.testing.assert_array_equal(found, expected.argsort(kind="stable")[:, :depth])
    np.testing.assert_array_equal(distances, np.sort(expected)[:, :depth])


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("offset", [0, 1, 30])
def test_rounding_to_int16_never_costs_a_neighbour(offset):
    """The nearest row and the query round apart in every column; the rows on the axes are exact."""
    columns = min(range(500, 700), key=lambda n: (_STEPS / n**0.5 - 0.51) % 1)
    reach = np.sqrt(columns) * (1 + offset) * (1 + 1e-9)
    on_axis = offset + np.sqrt(reach**2 - (columns - 1) * offset**2)
    X = np.vstack([on_axis * np.eye(columns), -np.ones(columns)])
    model = KNeighborsClassifier(1).fit(X, np.arange(len(X)) == columns)
    assert model.kneighbors(np.full((1, columns), offset))[1].tolist() == [[columns]]


def test_rows_with_one_key_are_merged_only_if_they_are_copies():
    X = np.column_stack([np.full(60, 1e30), np.arange(60) % 3])  # The first column swamps the key.
    model = KNeighborsClassifier(1).fit(X, X[:, 1])
    assert len(model._fitted.form.deduplicated.index) < 60
    np.testing.assert_array_equal(model.predict_proba(X[:3]), np.eye(3))
    labels = np.r_[np.zeros(59), 1]
    np.testing.assert_allclose(model.fit(X, labels).predict_proba(X[2:3]), [[0.95, 0.05]])


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X * 1e-9 + np.sign(X[:, :1]),
        lambda X: X * 10.0 ** np.arange(-8, 12),
        lambda X: np.where(X > 2.5, 1e40, X),
        lambda X: X[np.argsort(X[:, 0])] * np.r_[1000, np.ones(19)],
    ],
    ids=["tight clusters", "mixed units", "sentinels", "sorted"],
)
def test_float32_never_costs_a_neighbour(spoil, p):
    X, y = cloud(5000, 20)
    X, asked = spoil(X), spoil(cloud(40, 20, seed=1)[0])
    distances = KNeighborsClassifier(p=p).fit(X, y).kneighbors(asked)[0]
    expected = np.sort(cdist(asked, X, "minkowski", p=p))[:, :5]
    np.testing.assert_allclose(distances, expected, rtol=1e-12)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_tied_rows_share_the_vote(order):
    model = KNeighborsClassifier(1).fit(np.array([[4], [6]])[order], np.array(["a", "b"])[order])
    assert model.predict_proba([[5]]).tolist() == [[0.5, 0.5]]
    assert model.predict([[5]]).tolist() == ["a"]


@every_weighting
@pytest.mark.parametrize(
    ("rows", "columns", "values"), [(200, 4, 4), (900, 2, 3), (6000, 2, 70), (400, 14, 2)]
)
def test_ties_and_weights_follow_the_definition(rows, columns, values, weights):
    X, y = lattice(rows, columns, values)
    asked = lattice(25, columns, 2 * values, seed=1)[0] / 2
    for counts in (None, np.random.default_rng(0).choice([0.01, 0.3, 1, 4], rows)):
        model = KNeighborsClassifier(6, weights=weights).fit(X, y, counts)
        expected = votes_by_hand(cdist(asked, X), y, 6, weights, counts)
        np.testing.assert_allclose(model.predict_proba(asked), expected, atol=1e-8)


@every_weighting
def test_neither_row_order_nor_threads_nor_batch_matter(weights):
    X, y = lattice(3000, 5, 5)
    asked = lattice(600, 5, 5, seed=1)[0]
    model = KNeighborsClassifier(4, weights=weights, scale=True, n_jobs=3).fit(X, y)
    shares = model.predict_proba(asked)
    reverse = clone(model).fit(X[::-1], y[::-1])
    np.testing.assert_allclose(reverse.predict_proba(asked), shares, atol=1e-12)
    np.testing.assert_array_equal(reverse.predict(asked), model.predict(asked))
    np.testing.assert_array_equal(model.set_params(n_jobs=1).predict_proba(asked), shares)
    np.testing.assert_array_equal(model.predict_proba(asked[7:8]), shares[7:8])


@pytest.mark.parametrize("batch", [1, 50])
@pytest.mark.usefixtures("either_search")
def test_a_large_offset_costs_no_digits(batch):
    model = KNeighborsClassifier(1).fit(1e9 + np.array([[0], [1], [3]]), list("abc"))
    distances, found = model.kneighbors(1e9 + 2.75 + np.arange(batch)[:, None])
    assert (distances[0, 0], found[0, 0]) == (0.25, 2)


@pytest.mark.usefixtures("either_search")
def test_tiny_gaps_are_told_apart_and_huge_values_refused():
    X = np.array([[1.0], [2], [3], [4]])
    model = KNeighborsClassifier(1).fit(X * 1e-200, list("aabb"))
    assert model.predict([[2.4e-200], [2.6e-200]]).tolist() == ["a", "b"]
    assert np.isfinite(model.predict_proba([[1.7e308]])).all()
    with pytest.raises(ValueError, match="scale=True"):
        model.fit(X * 1e200, list("aabb"))
    model.set_params(scale=True).fit(X * 1e200, list("aabb"))
    assert model.predict(X * 1e200).tolist() == list("aabb")


@every_weighting
@pytest.mark.parametrize("k", [1, 2, 4, 7])
def test_a_weight_counts_as_repeated_rows(k, weights):
    X, y, counts = np.arange(4.0)[:, None], np.array(list("abab")), [3, 1, 1, 2]
    model, asked = KNeighborsClassifier(k, weights=weights), np.arange(-1, 4, 0.25)[:, None]
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(
        model.fit(X, y, counts).predict_proba(asked), repeated.predict_proba(asked), atol=1e-12
    )


def test_a_class_without_weight_is_never_predicted():
    X = np.arange(6.0)[:, None]
    model = KNeighborsClassifier(2).fit(X, list("aabbcc"), [0, 0, 1, 1, 1, 1])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    assert model.kneighbors([[0]], return_distance=False).tolist() == [[2, 3]]


def test_class_weights_multiply_row_weights():
    model = KNeighborsClassifier(4, class_weight={"b": 2}).fit([[0], [1], [2], [9]], list("aaba"))
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


@every_metric
@pytest.mark.usefixtures("either_search")
def test_categories_are_measured_as_their_one_hot_features(metric):
    random = np.random.default_rng(0)
    codes = np.column_stack([random.integers(-1, n, 260) for n in (3, 90)])
    numbers, y = cloud(260, 2)
    frame = pl.DataFrame(numbers).with_columns(
        pl.Series(f"c{i}", [f"v{code}" if code >= 0 else None for code in column])
        for i, column in enumerate(codes.T)
    )
    X = np.hstack([numbers, *(c[:, None] == np.unique(c[:200][c[:200] >= 0]) for c in codes.T)])
    coded, spelt = (KNeighborsClassifier(**metric).fit(rows[:200], y[:200]) for rows in (frame, X))
    np.testing.assert_allclose(coded.kneighbors(frame[200:])[0], spelt.kneighbors(X[200:])[0])


def test_ten_thousand_levels_stay_one_code_for_each_row():
    shops = np.arange(20_000) % 10_000
    frame = pl.DataFrame({"shop": [f"s{shop}" for shop in shops]})
    model = KNeighborsClassifier(2).fit(frame, shops % 2)
    assert model.predict(frame[:50]).tolist() == (shops[:50] % 2).tolist()
    assert model.predict_proba(pl.DataFrame({"shop": ["new"]}))[0] == pytest.approx([0.5, 0.5])
    assert len(pickle.dumps(model)) < 1_500_000


def test_gowers_distance_skips_what_either_row_lacks():
    train = pl.DataFrame({"age": [20, 60, None, None], "pet": ["cat", "dog", "dog", None]})
    model = KNeighborsClassifier(4, metric="gower").fit(train, list("abab"))
    asked = pl.DataFrame({"age": [30, 30], "pet": ["cat", "eel"]})
    distances, found = model.kneighbors(asked)
    assert distances.tolist() == [[0.125, 0.875, 1, 1], [0.25, 0.75, 1, 1]]
    assert found.tolist() == [[0, 1, 2, 3]] * 2


@pytest.mark.usefixtures("either_search")
def test_cosine_puts_zero_rows_at_one_and_parallel_rows_at_zero():
    X = np.array([[0, 0, 0], [0.1, 0.2, 0.7], [0.3, 0.6, 2.1], [1, 0, 0]])
    model = KNeighborsClassifier(1, metric="cosine", weights="distance").fit(X, list("aabb"))
    assert model.kneighbors(X[:1], 4)[0][0] == pytest.approx([1, 1, 1, 1])
    assert model.predict_proba([[1, 2, 7]]).tolist() == [[0.5, 0.5]]


def test_sparse_rows_give_what_dense_ones_do_and_training_rows_are_copied():
    X, y = lattice(100, 8, 2)
    asked, model = X.copy(), KNeighborsClassifier().fit(X, y)
    expected = KNeighborsClassifier().fit(sparse.csr_array(X), y).predict_proba(sparse.csr_array(X))
    X[:] = 0
    np.testing.assert_array_equal(model.predict_proba(asked), expected)


@pytest.mark.usefixtures("either_search")
def test_no_row_is_its_own_neighbour_even_among_copies():
    found = KNeighborsClassifier(2).fit(np.zeros((40, 1)), np.arange(40) % 2).kneighbors()[1]
    assert found[[0, 1, 2, 39]].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
def test_the_voters_add_up_to_the_scores(weights):
    X, y = lattice(300, 2, 3)
    model = KNeighborsClassifier(3, weights=weights).fit(X, y, np.arange(300) % 3)
    voters = model._fitted.form.voters(model._rows([[0.5, 1]]))
    assert len(voters.rows) > 3
    np.testing.assert_array_equal(voters.labels, y[voters.rows])
    np.testing.assert_allclose(voters.distances, cdist([[0.5, 1]], X[voters.rows])[0])
    np.testing.assert_allclose(
        np.bincount(voters.labels, voters.shares), model.predict_proba([[0.5, 1]])[0]
    )


def test_impossible_requests_are_named():
    X, y = cloud(8, 2)
    with pytest.raises(ValueError, match="n_neighbors is 9, but there are only 8"):
        KNeighborsClassifier(9).fit(X, y).predict(X)
    with pytest.raises(ValueError, match="n_neighbors must be a whole number from 1 to 7"):
        KNeighborsClassifier().fit(X, y).kneighbors(n_neighbors=8)
    with pytest.raises(ValueError, match="weights function"):
        KNeighborsClassifier(weights=np.negative).fit(X, y).predict(X)


@pytest.mark.parametrize(
    "damage",
    [
        lambda form: {"labels": form.labels + 1},
        lambda form: {"labels": form.labels[1:]},
        lambda form: {"matrix": form.matrix[:, 1:]},
        lambda form: {"matrix": form.matrix * np.nan},
        lambda form: {"codes": form.codes + 9},
        lambda form: {"weights": -form.weights},
        lambda form: {"k": 0},
        lambda form: {"metric": replace(form.metric, p=np.nan)},
    ],
)
def test_a_damaged_form_is_refused(damage):
    fitted = KNeighborsClassifier().fit(*mixed_table())._fitted
    fitted.form.check(fitted.schema, 3)
    with pytest.raises(ValueError, match="neighbours"):
        replace(fitted.form, **damage(fitted.form)).check(fitted.schema, 3)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "gower"])
def test_a_sweep_equals_separate_fits(metric):
    settings = [*SETTINGS, {"weights": lambda d: 1 / (1 + d)}]
    model = KNeighborsClassifier(metric=metric, scale=True, class_weight="balanced")
    assert_sweep_equals_fits(model, *mixed_table(), settings)


@pytest.mark.parametrize("table", [cloud(150, 3), lattice(150, 3, 4), lattice(300, 1, 3)])
def test_a_sweep_of_bootstrap_samples_equals_separate_fits(table):
    X, y = table
    random = np.random.default_rng(0)
    splits = [Split(random.integers(0, len(y), len(y)), np.arange(0, len(y), 2)) for _ in range(4)]
    data = as_table(X), as_labels(y, len(y))
    pairs = [(split.train, split.test) for split in splits]
    swept = list(sweep(KNeighborsClassifier(), *data, splits, SETTINGS))
    assert len(swept) == len(splits) * len(SETTINGS)
    for number, position, scores in swept:
        train, test = pairs[number]
        alone = KNeighborsClassifier(**SETTINGS[position]).fit(X[train], y[train])
        np.testing.assert_allclose(scores, alone.predict_proba(X[test]), atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("values", [1, 6])
def test_leave_one_out_equals_a_fit_without_each_row(values, metric):
    numbers, y = lattice(60, 2, values)
    frame = pl.DataFrame(numbers).with_columns(pet=pl.Series(["cat"] * 57 + ["eel", None, None]))
    model = KNeighborsClassifier(3, weights="distance", metric=metric)
    scores = leave_one_out(model, as_table(frame), as_labels(y, 60))
    for row in (0, 1, 30, 57, 58):
        others = np.delete(np.arange(60), row)
        alone = clone(model).fit(frame[others], y[others]).predict_proba(frame[row])
        np.testing.assert_allclose(scores[row], alone[0], atol=1e-12)


def test_leave_one_out_has_no_short_cut_where_preparation_would_leak():
    frame, y = mixed_table()
    labels, complete = as_labels(y, len(y)), as_table(frame.drop("size"))
    assert leave_one_out(KNeighborsClassifier(), as_table(frame), labels) is None
    assert leave_one_out(KNeighborsClassifier(scale=True), complete, labels) is None
    assert leave_one_out(KNeighborsClassifier(metric="gower"), complete, labels) is None


def test_a_sweep_with_many_scores_counts_them_in_parts(monkeypatch):
    monkeypatch.setattr(f"{NEIGHBOURS}.estimator._SHARES_AT_ONCE", 400)
    assert_sweep_equals_fits(KNeighborsClassifier(scale=True), *lattice(150, 3, 4), SETTINGS)
