"""However new rows are given, a guest gets them in the form that it was trained on."""

import pickle
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RANDOM, ROWS = np.random.default_rng(0), 90
TIMES = [datetime(2024, 1, 1) + timedelta(hours=int(h)) for h in RANDOM.integers(0, 9000, ROWS)]
CELLS = {
    "dose": RANDOM.normal(size=ROWS).round(2).tolist(),
    "small": (RANDOM.integers(0, 9, ROWS) / 4).tolist(),
    "count": RANDOM.integers(0, 9, ROWS).tolist(),
    "visits": [None if row % 7 == 0 else row % 4 for row in range(ROWS)],
    "member": (RANDOM.random(ROWS) < 0.5).tolist(),
    "size": RANDOM.choice(np.array(["S", "M", "L", None]), ROWS).tolist(),
    "town": RANDOM.choice(np.array(["Ely", "Hull", None]), ROWS).tolist(),
    "seen": TIMES,
    "sent": [time.replace(tzinfo=UTC) for time in TIMES],
    "same": ["constant"] * ROWS,
}
y = np.where(np.array(CELLS["dose"]) > 0, "yes", "no")
SIZES = ["S", "M", "L"]
PANDAS = pd.DataFrame(CELLS).astype(
    {"small": "float32", "count": "int8", "visits": "Int16", "size": pd.CategoricalDtype(SIZES)}
)
PANDAS["town"] = pd.Series(CELLS["town"], dtype=object)
PANDAS["sent"] = PANDAS["sent"].dt.tz_convert("Asia/Tokyo")
POLARS = pl.DataFrame(CELLS).cast(
    {"small": pl.Float32, "count": pl.Int8, "visits": pl.Int16, "size": pl.Enum(SIZES)}
)
TRAINING = {"pandas": PANDAS, "polars": POLARS, "arrow": pa.Table.from_pandas(PANDAS)}


def records(columns, spell=lambda cell: cell):
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, map(spell, row), strict=True)) for row in rows]


FORMS = {
    "pandas": pd.DataFrame,
    "own levels": lambda c: pd.DataFrame(c).astype({"size": "category", "town": "category"}),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dicts": records,
    "json": lambda c: records(c, lambda x: x.isoformat() if isinstance(x, datetime) else x),
    "array": lambda c: np.array([c[name] for name in CELLS], dtype=object).T,
}


class Spy(ClassifierMixin, BaseEstimator):
    """Reads the first column by its position, and keeps the last rows that it was asked about."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        self.asked_ = X
        if isinstance(X, pa.Table):
            first = X.column(0).to_numpy()
        else:
            first = X.iloc[:, 0] if isinstance(X, pd.DataFrame) else X[:, 0]
        first = first.toarray() if sparse.issparse(first) else first
        return np.where(np.ravel(first) > 0, "yes", "no")


def delivered(X, guest, labels=y, **options):
    return fw.compare(X, labels, [guest], folds=3, progress=False, **options).model


@cache
def spying(library):
    return delivered(TRAINING[library], Spy())


def asked(model, X):
    model.predict(X)
    return model.estimators_[0].asked_


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("library", TRAINING)
def test_any_form_of_some_rows_reaches_the_guest_as_in_training(library, form):
    for seed in range(6):
        random = np.random.default_rng(seed)
        rows = random.choice(ROWS, random.choice([1, 2, 30]))
        columns = {name: [cells[row] for row in rows] for name, cells in CELLS.items()}
        columns["extra"] = [1] * len(rows)
        shuffled = {name: columns[name] for name in random.permutation(list(columns)).tolist()}
        got, trained = asked(spying(library), FORMS[form](shuffled)), TRAINING[library]
        if library == "pandas":
            pd.testing.assert_frame_equal(got, trained.take(rows).reset_index(drop=True))
            assert got["town"].tolist() == columns["town"]
        else:
            expected = trained[rows] if library == "polars" else trained.take(rows)
            assert got.schema == expected.schema
            assert got.equals(expected)


@pytest.mark.parametrize("library", TRAINING)
def test_a_value_that_the_dtype_cannot_hold_is_kept_and_a_new_level_is_missing(library):
    row = records(CELLS)[1] | {"count": 300, "visits": 2.5, "member": None, "size": "XL"}
    got = asked(spying(library), row)
    got = got if library == "pandas" else got.to_pandas()
    assert (got["count"][0], got["visits"][0]) == (300, 2.5)
    assert got[["member", "size"]].isna().all(axis=None)
    assert fw.reasons(spying(library), row) == [[f"dose is {row['dose']}"]]


@pytest.mark.parametrize("form", ["pandas", "polars", "arrow", "dicts"])
@pytest.mark.parametrize("name", ["count", "same"])
def test_a_missing_column_is_named(name, form):
    with pytest.raises(ValueError, match=f"lack column '{name}'"):
        spying("pandas").predict(FORMS[form]({k: v for k, v in CELLS.items() if k != name}))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_numbers_without_names_come_back_in_their_own_container(kind):
    cells = np.column_stack([CELLS["dose"], CELLS["count"]]).astype(np.float32)
    model, wide = delivered(kind(cells), Spy()), cells.astype(float)
    named = [{"x1": count, "x0": dose} for dose, count in wide.tolist()]
    for rows in (wide, wide.tolist(), sparse.csr_array(wide), pl.DataFrame(wide), named):
        got = asked(model, rows)
        assert type(got) is type(kind(cells))
        got = got.toarray() if sparse.issparse(got) else np.asarray(got)
        np.testing.assert_array_equal(got, cells, strict=True)


@pytest.mark.parametrize(
    ("library", "dtype"),
    [("pandas", pd.CategoricalDtype(SIZES[::-1])), ("polars", pl.Enum(SIZES[::-1]))],
)
def test_the_same_levels_in_another_order_get_trainings_codes(library, dtype):
    X = TRAINING[library][["dose", "size"]]
    if library == "pandas":
        other = X.assign(size=X["size"].cat.reorder_categories(dtype.categories))
        assert asked(delivered(X, Spy()), other)["size"].cat.categories.tolist() == SIZES
    else:
        other = X.cast({"size": pl.String}).cast({"size": dtype})
        assert asked(delivered(X, Spy()), other).schema == X.schema


def test_lightgbm_predicts_validates_and_explains_alike_from_any_frame():
    X = PANDAS[["count", "size", "dose"]]
    labels = np.where((X["dose"] > 0) ^ (X["size"] == "S"), "yes", "no")
    model = delivered(X, LGBMClassifier(min_child_samples=2, n_jobs=1, verbose=-1), labels)
    model = pickle.loads(pickle.dumps(model))
    other = pl.DataFrame({name: CELLS[name] for name in ("town", "dose", "size", "count")})
    np.testing.assert_array_equal(model.predict_proba(other), model.predict_proba(X))
    assert fw.validate(model, other, labels).to_dict() == fw.validate(model, X, labels).to_dict()
    assert fw.reasons(model, other[:3]) == fw.reasons(model, X[:3])
    assert fw.explain(model, other, 1).to_dict() == fw.explain(model, X, 1).to_dict()


@pytest.mark.parametrize("guest", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize("order", [["low", "high"], ["low", "mid", "high"]])
def test_an_order_of_the_classes_changes_no_probability(guest, order):
    X = np.column_stack([CELLS["dose"], CELLS["small"]])
    labels = np.array(order)[X[:, 0].argsort().argsort() * len(order) // ROWS]
    model = delivered(X, guest, labels, order=order)
    assert model.score(X, labels) > 0.8
    found, chances = fw.contributions(model, X[:4]), model.predict_proba(X)
    assert found.classes.tolist() == sorted(order)
    assert (found.classes[chances.argmax(axis=1)] == model.predict(X)).all()
    logits = found.base + found.values.sum(axis=1)
    np.testing.assert_allclose(softmax(logits, axis=1), chances[:4], atol=1e-9)
