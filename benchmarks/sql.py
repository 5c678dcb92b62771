"""A million rows scored in DuckDB: Foldwise's SQL, orbital's for a like model, and `predict_proba`.

    python benchmarks/sql.py [--rows N] [--only TABLE/METHOD]

Each model is fitted on 4,000 rows, with the same number and depth of trees on both sides. A
query's time includes its planning, and storing its answers in a table. Foldwise's query also
calibrates, and handles missing values; orbital's is given rows without any.
"""

import argparse
import time
import warnings

import duckdb
import orbital
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import foldwise
from datasets import SHARED
from foldwise.export.sql import export_sql
from harness import print_table

TABLES = ("adult", "spambase")
METHODS = {
    "logistic": (LogisticRegression, {}),
    "boosting": (GradientBoostingClassifier, {"n_estimators": 100, "max_depth": 4}),
    "forest": (RandomForestClassifier, {"n_estimators": 30, "max_depth": 7}),
}


def orbitals_sql(X, y, method):
    kind, settings = METHODS[method]
    words = X.select(pl.col(pl.String)).columns
    numbers = [name for name in X.columns if name not in words]
    steps = [("numbers", StandardScaler() if method == "logistic" else "passthrough", numbers)]
    if words:
        steps.append(("words", OneHotEncoder(handle_unknown="ignore", sparse_output=False), words))
    pipeline = make_pipeline(ColumnTransformer(steps), kind(**settings)).fit(X.to_pandas(), y)
    types = {name: orbital.types.DoubleColumnType() for name in X.columns}
    types |= {name: orbital.types.StringColumnType() for name in words}
    return orbital.export_sql("rows", orbital.parse_pipeline(pipeline, types), dialect="duckdb")


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return f"{time.perf_counter() - start:.2f}"


def measure(name, method, n_rows):
    table = pl.read_parquet(SHARED / "tables" / f"{name}.parquet").drop_nulls()
    table = table.rename(lambda column: "".join(filter(str.isalnum, column)))
    table = table.cast({pl.selectors.numeric(): pl.Float64, pl.Categorical: pl.String})
    train = table.sample(4000, shuffle=True, seed=0)
    X, y = train.drop("target"), train["target"].cast(pl.String).to_numpy()
    model = foldwise.fit(X, y, method, METHODS[method][1])
    queries = export_sql(model), orbitals_sql(X, y, method)
    rows = table.drop("target").sample(n_rows, with_replacement=True, seed=0)
    model.predict_proba(rows.head(10_000))
    with duckdb.connect() as database:
        database.from_arrow(rows.to_arrow()).create("rows")
        times = [seconds(database.execute, f"CREATE OR REPLACE TABLE s AS {q}") for q in queries]
    return [name, method, *times, seconds(model.predict_proba, rows)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [(t, m) for t in TABLES for m in METHODS if given.only in f"{t}/{m}"]
    header = ["Table", "Method", "Our SQL, s", "orbital's, s", "predict_proba, s"]
    print_table(header, [measure(*case, given.rows) for case in cases])
