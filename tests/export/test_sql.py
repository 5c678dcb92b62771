"""Exported SQL, run in each real engine, against the model's own answers."""

import datetime as dt
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from databases import Database, emptied, started_postgres
from foldwise.export.sql import DIALECTS, export_sql
from foldwise.export.sql.query import ENGINES
from foldwise.features.recipe import FeatureRecipe
from foldwise.model.model import predictor_of
from foldwise.model.predictor import Member
from foldwise.study.problem import build_problem
from foldwise.study.tuning.deriving import DerivedSplits, fit_member

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIZE, KIND = 'si"ze\\; --', "it's {a}\n%s"
LEVELS = ["o'k", 'a"b', "c:\\", "x'; DROP TABLE t; --", "A", "a", "é */", "two\r\nlines", "$1 ?"]
CLASSES = np.array(["n'o\\", 'ye"s;', 'Ye"s;'])


@pytest.fixture(scope="module")
def server():
    with started_postgres() as url:
        yield url


@pytest.fixture(params=DIALECTS)
def db(request, tmp_path):
    if request.param == "postgres":
        return emptied(request.getfixturevalue("server"))
    return Database(request.param, str(tmp_path / "scored.db"))


def scored(db, model, rows):
    db.run('DROP TABLE IF EXISTS "the rows"')
    db.put("the rows", rows.with_row_index("key").cast({"key": pl.Int64}))
    return sorted(db.rows(export_sql(model, "the rows", db.engine, keep="key")))


def assert_agrees(db, model, rows):
    found = scored(db, model, rows)
    predictor = predictor_of(model)
    chances = predictor.apply(predictor.rows(rows))[1]
    expected = model.predict_proba(rows) if hasattr(model, "predict_proba") else chances
    np.testing.assert_allclose(
        [row[2 : 2 + chances.shape[1]] for row in found], expected, atol=1e-6, rtol=0
    )
    is_clear = np.diff(np.sort(chances)[:, -2:])[:, 0] > 1e-6
    assert (np.array([row[1] for row in found]) == model.predict(rows))[is_clear].all()
    return found


@cache
def table(n_classes, n=300):
    random = np.random.default_rng(n_classes)
    y = np.arange(n) % n_classes
    size = y + random.normal(0, 0.8, n)
    size[:2] = 99999  # Wild cells.
    hours = random.integers(0, 24 * 900, n) // (y + 1) * (y + 1)
    options = ["E-mail", "Phone call", "Öl", "it's"]
    X = pl.DataFrame(
        {
            SIZE: pl.Series(size).scatter(range(5, n, 11), None),
            KIND: [[*LEVELS, None][i] for i in (3 * y + random.integers(0, 5, n)) % 10],
            "count": random.poisson(2 + y),
            "single": random.normal(y, 2).astype(np.float32),
            "flag": random.random(n) < 0.3 + 0.2 * y,
            "town": [
                f"t{i}" for i in (random.integers(0, 35, n) * 3 + y + (random.random(n) < 0.3))
            ],
            "seen": [dt.datetime(1969, 1, 1) + dt.timedelta(hours=int(each)) for each in hours],
            "by": [
                "; ".join(random.permutation(options[c:])[: 1 + c + i % 3]) for i, c in enumerate(y)
            ],
        }
    )
    # With certain labels, probabilities near 0 and 1 would hide a mistake.
    return X, CLASSES[np.where(random.random(n) < 0.4, random.integers(0, n_classes, n), y)]


def awkward(X):
    """Training rows, and rows with nulls, unseen and respelt levels, and extreme numbers."""
    head = X.head(12)
    extremes = [1e300, -1e300, 1e-300, 0.0, 1e8, np.nan, 5e-324, -1e-170, 99999, 50, -50, 1e155]
    days = [
        dt.datetime(y, 2, 28, 23, 59, 59, 250000) + dt.timedelta(d)
        for y in (1900, 2000, 2023, 2024)
        for d in range(3)
    ]
    changes = {
        SIZE: pl.Series(extremes),
        KIND: pl.Series(["new", " O'K ", "", "É"] * 3),
        "town": pl.Series(["nowhere", "T3", "t3 "] * 4),
        "count": pl.Series([0, 1, 10**9] * 4),
        "seen": pl.Series(days),
        "by": pl.Series(["ÖL", '["phone call"]', "mail", "fax;it's"] * 3),
    }
    changed = [head.with_columns(new.alias(name)) for name, new in changes.items() if name in X]
    emptied_cells = [head[:3].with_columns(pl.lit(None, X[c].dtype).alias(c)) for c in X.columns]
    return pl.concat([X.head(60), *changed, *emptied_cells, X.clear(1)])


@cache
def fitted(method, n_classes):
    settings = {
        "forest": {"n_estimators": 5},
        "boosting": {"n_estimators": 12, "min_samples_leaf": 3},
        "adaboost": {"n_estimators": 8},
        "kernel-ridge": {"n_landmarks": 20},
    }
    return fw.fit(*table(n_classes), method, settings.get(method, {}))


METHODS = "baseline bayes logistic linear-svm tree additive kernel-ridge adaboost forest boosting"


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", METHODS.split())
def test_each_method_agrees(db, method, n_classes):
    assert_agrees(db, fitted(method, n_classes), awkward(table(n_classes)[0]))


@cache
def blend_of_derived_columns():
    X, y = table(3)
    X = X.with_columns(closed=pl.col("seen") + pl.duration(hours=pl.col("count")))
    problem, members = build_problem(X, y), []
    recipe = FeatureRecipe(statistics=True, ratios=True)
    for estimator in (fw.LogisticRegression(scale=True), fw.DecisionTreeClassifier()):
        # The members meet fewer levels than the model has, and the tree one class fewer.
        rows = np.arange(200) if not members else np.flatnonzero(y != y[1])[:150]
        transformer = fit_member(estimator, recipe, DerivedSplits(problem, 0), rows)
        members.append(Member("one", estimator, None, 0.6 if not members else 0.002, transformer))
    plain = predictor_of(fw.fit(X, y, "baseline"))
    return X, fw.Model(replace(plain, members=tuple(members)))


def test_a_blend_of_derived_columns_agrees(db):
    X, model = blend_of_derived_columns()
    steps = {type(step).__name__ for step in predictor_of(model).members[0].transformer.steps}
    assert steps == {"Arithmetic", "CalendarParts", "LevelStatistics", "TickedOptions"}
    assert_agrees(db, model, awkward(X))


def test_bare_estimators_agree(db):
    X, y = table(3)
    X = X.select(SIZE, KIND, "count")
    for estimator in (fw.LogisticRegression(), fw.NaiveBayes(), fw.RandomForestClassifier(5)):
        assert_agrees(db, estimator.fit(X, y == y[0]), awkward(X))
    counts = X.select("count", twice=2 * pl.col("count") % 5)
    assert_agrees(db, fw.NaiveBayes(distribution="multinomial").fit(counts, y), awkward(counts))


def test_values_on_and_beside_each_threshold_of_a_deep_tree(db):
    random = np.random.default_rng(0)
    x = random.normal(size=1500) * 10.0 ** random.integers(-6, 6, 1500)
    tree = fw.DecisionTreeClassifier().fit(pl.DataFrame({"x": x}), random.integers(0, 2, 1500))
    form = tree._fitted.form
    on = form.threshold[form.column >= 0]
    assert len(on) > 500 and tree.get_depth() > 25
    beside = [np.nextafter(on, side) for side in (-np.inf, np.inf)]
    assert_agrees(db, tree, pl.DataFrame({"x": np.concatenate([on, *beside])}))


@pytest.mark.parametrize(
    "rule", [{"costs": {CLASSES[1]: 9}}, {"threshold": 0.2, "positive": CLASSES[2]}]
)
def test_decision_rules(db, rule):
    plain, X = fitted("bayes", 3), table(3)[0]
    found = assert_agrees(db, plain.with_decision(**rule), X)
    assert [row[1] for row in found] == plain.with_decision(**rule).predict(X).tolist()
    assert [row[1] for row in found] != plain.predict(X).tolist()


def test_many_classes_and_columns_stay_within_the_engines_limits(db):
    random = np.random.default_rng(0)
    wide = pl.DataFrame(random.normal(size=(40, 1100)).astype(np.float32))
    assert_agrees(db, fw.LogisticRegression().fit(wide, np.arange(40) % 2), wide)
    narrow, y = pl.DataFrame(random.normal(size=(300, 2))), np.arange(300) % 150
    assert_agrees(db, fw.LogisticRegression().fit(narrow, y), narrow)


@cache
def card():
    X, y = table(2)
    return fw.scorecard(X.drop("by"), y, positive=CLASSES[0]).model


def test_a_scorecard_gives_its_points(db):
    rows = awkward(table(2)[0])
    points = [row[-1] for row in assert_agrees(db, card(), rows)]
    assert points == card().points(rows).tolist() and type(points[0]) is int


def test_numbers_and_dates_may_be_plain_text_and_no_other(db):
    X, model = table(2)[0].head(6), fitted("logistic", 2)
    expected = model.predict_proba(X.with_columns(count=pl.Series([1.0, 2.5, None, None, 0, 1e3])))
    text = X.with_columns(count=pl.Series(["1", " 2.5", " ", "NA", "0", "1e3"]))
    found = scored(db, model, text.cast({"seen": pl.String}))
    np.testing.assert_allclose([row[2:] for row in found], expected, atol=1e-6)
    zoned = X.with_columns(pl.col("seen").dt.replace_time_zone("UTC"))
    assert_agrees(db, model, zoned)
    for name, cell in (("count", "$12"), ("seen", "last May")):
        with pytest.raises(Exception, match=re.escape(cell)):
            scored(db, model, X.with_columns(pl.lit(cell).alias(name)))
    with pytest.raises(Exception, match="count"):
        scored(db, model, X.drop("count"))


def test_names_that_differ_only_in_case(db):
    X = pl.DataFrame({"a": [0.0, 1, 2, 3], "A": [1.0, 0, 1, 0]})
    model = fw.LogisticRegression().fit(X, [0, 1, 0, 1])
    if db.engine == "postgres":
        assert_agrees(db, model, X)
    else:
        db.put("rows", X if db.engine == "duckdb" else X.rename({"A": "A_1"}))
        with pytest.warns(UserWarning, match="reads it as 'A_1'"):
            found = db.rows(export_sql(model, dialect=db.engine))
        np.testing.assert_allclose([row[1:] for row in found], model.predict_proba(X))


def test_what_sql_cannot_hold_is_refused_with_flags(foldwise, monkeypatch):
    def refusal(model):
        fw.save(model, "m.fw")
        ran = foldwise("export", "m.fw", "--out", "m.sql")
        assert ran.status == 1 and not Path("m.sql").exists()
        return ran.err

    X, y = table(2)
    assert "knn, which has no form in SQL" in refusal(fw.fit(X.drop("by"), y, "knn"))
    assert "--drop by or --not-text by" in refusal(
        fw.fit(
            X.with_columns(by=pl.format("word {} said {}", "town", "count")),
            y,
            "bayes",
            text=["by"],
        )
    )
    monkeypatch.setitem(ENGINES, "duckdb", ENGINES["duckdb"]._replace(most_terms=100))
    assert "limit for DuckDB of 100 tests and terms" in (said := refusal(fitted("forest", 2)))
    assert "--methods" in said


def test_the_command_replaces_only_its_own_sql(foldwise):
    fw.save(fitted("tree", 2), "m.fw")
    flags = "--dialect", "sqlite", "--table", 'crm."a.b"', "--keep", "prediction"
    assert [foldwise("export", "m.fw", *flags).status for _ in range(2)] == [0, 0]
    text = Path("m.sql").read_bytes().decode()
    assert text == export_sql(fitted("tree", 2), 'crm."a.b"', "sqlite", ["prediction"]) + "\n"
    assert 'FROM "crm"."a.b"' in text and 'AS "prediction_"' in text
    Path("mine.sql").write_text("SELECT 1")
    assert "will not be replaced" in foldwise("export", "m.fw", "--out", "mine.sql").err
    assert "End the name in .sql" in foldwise("export", "m.fw", "--out", "m.onnx", *flags).err


def test_a_model_runs_on_the_times_and_amounts_that_it_was_trained_on(db):
    minutes = pl.Series(np.random.default_rng(0).integers(0, 1440, 80))
    rows = pl.DataFrame({"at": (minutes * 60 * 10**9).cast(pl.Time), "n": minutes % 7})
    db.put("given", rows.with_columns(y=(minutes + 200 * pl.col("n")) % 1500 > 700))
    more = {"sqlite": "", "duckdb": ", n * INTERVAL '9 hours' AS wait"}
    more["postgres"] = f"{more['duckdb']}, CAST(n * 999.5 AS money) AS paid"
    db.run(f"CREATE VIEW typed AS SELECT *{more[db.engine]} FROM given")
    read = fw.read_table(db.place, "typed")
    model = fw.fit(read.drop("y"), read["y"], "logistic")
    found = db.rows(export_sql(model, "typed", db.engine))
    np.testing.assert_allclose([row[1:] for row in found], model.predict_proba(read), atol=1e-6)
