"""Reading from and writing to real SQLite, DuckDB and PostgreSQL databases."""

import datetime as dt
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote, unquote

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foldwise as fw
from databases import PASSWORD, Database, emptied, started_postgres
from foldwise.io.databases import sqlite
from foldwise.io.databases.writing import OutTable
from foldwise.io.writers import write_batches
from foldwise.runtime.urls import with_password, without_password

ENGINES = ("sqlite", "duckdb", "postgres")


@pytest.fixture(scope="module")
def server():
    with started_postgres() as url:
        yield url


@pytest.fixture(params=ENGINES)
def db(request, tmp_path):
    if request.param == "postgres":
        return emptied(request.getfixturevalue("server"))
    return Database(request.param, str(tmp_path / "crm #1.db"))


def only(*engines):
    return pytest.mark.parametrize("db", engines, indirect=True)


def customers(n=120):
    random = np.random.default_rng(0)
    age = random.integers(18, 80, n)
    days = random.integers(0, 900, n).tolist()
    return pl.DataFrame(
        {
            "id": np.arange(n),
            "age": age,
            "spend": [Decimal(i * 37 % 101) / 100 if i % 9 else None for i in range(n)],
            "joined": [dt.date(2020, 1, 1) + dt.timedelta(day) for day in days],
            "plan": [("a'b", "c;d", None)[i] for i in random.integers(0, 3, n)],
            "zip": [("01067", "80331")[i] for i in random.integers(0, 2, n)],
            "member": random.random(n) < 0.5,
            "left": np.where(age + random.normal(0, 12, n) > 50, "yes", "no"),
        }
    )


@pytest.fixture
def model(foldwise):
    customers().write_parquet("c.parquet")
    assert foldwise("fit", "c.parquet", "--target", "left", "--method", "logistic").status == 0
    return "model.fw"


def test_one_table_gives_one_answer(db, foldwise, model):
    db.put("customers", customers())
    assert_frame_equal(fw.read_table(db.place), fw.read_table("c.parquet"))
    customers().write_csv("c.csv")
    query = "--query", "SELECT * FROM customers ORDER BY id; -- all"
    flags = "--target", "left", "--method", "logistic", "--out", "q.fw"
    assert foldwise("fit", db.place, *query, *flags).status == 0
    sources = (db.place, "c.csv", "c.parquet")
    answers = {foldwise("predict", m, source).out for m in (model, "q.fw") for source in sources}
    assert len(answers) == 1 and len(answers.pop().splitlines()) == 121
    for command in (["score", model], ["explain", model], ["validate", model], ["inspect"]):
        assert foldwise(*command, db.place, "--table", "Customers").status == 0


def test_kept_columns_keep_their_types_in_the_same_database(db, foldwise, model):
    moment = pl.lit(dt.datetime(2024, 1, 31, 8, 30, 0, 5, tzinfo=dt.UTC))
    long = pl.lit("123456789012345678901.25").cast(pl.Decimal(30, 2))
    rows = customers().with_columns(seen=moment, long=long, nothing=pl.lit(None, pl.String))
    db.put("customers", rows)
    ran = foldwise(
        "predict", model, db.place, "--keep-all", "--out", db.place, "--out-table", 'a";b'
    )
    assert ran.status == 0, ran.err
    columns = ", ".join(f'"{name}"' for name in rows.columns)
    written, given = (db.rows(f"SELECT {columns} FROM {t}") for t in ('"a"";b"', "customers"))
    assert [row[:2] + row[3:] for row in written] == [row[:2] + row[3:] for row in given]
    assert_frame_equal(*(fw.read_table(db.place, t)[rows.columns] for t in ('a";b', "customers")))
    expected = fw.load(model).predict_proba(customers())[:, 1]
    np.testing.assert_allclose(fw.read_table(db.place, 'a";b')["p_yes"], expected)


@only("duckdb", "postgres")
@pytest.mark.filterwarnings("ignore:More than one column")
def test_types_that_files_seldom_have(db):
    db.run("CREATE TYPE mood AS ENUM ('1.5', '2.5')", "CREATE SCHEMA crm")
    db.run(
        """CREATE VIEW crm.odd AS SELECT CAST('1.5' AS mood) AS mood, INTERVAL '36 hours' AS wait,
        CAST('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' AS uuid) AS id,
        CAST('infinity' AS date) AS ends,
        CAST('2024-01-31 08:30+09' AS timestamptz) AS seen, CAST('ab' AS char(4)) AS code"""
    )
    seen = dt.datetime(2024, 1, 30, 23, 30, tzinfo=dt.UTC)
    expected = ("1.5", dt.timedelta(1.5), "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", None, seen, "ab")
    assert fw.read_table(db.place, "crm.odd").rows() == [expected]
    assert fw.read_table(db.place, query="SELECT 1 AS a, 2 AS a").rows() == [(1, 2)]


@only("postgres")
def test_numerics_of_any_scale(db):
    query = """SELECT a::numeric, b::numeric, 1.25::money AS c
        FROM (VALUES ('1', '1e60'), ('-0.125', '2'), ('NaN', NULL)) AS v(a, b)"""
    expected = [(1, 1e60, 1.25), (-0.125, 2, 1.25), (None, None, 1.25)]
    assert fw.read_table(db.place, query=query).rows() == expected


@only("sqlite")
@pytest.mark.filterwarnings("ignore::foldwise.DataWarning")
def test_late_surprises_are_read_as_in_a_csv_file(db, monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite, "_BATCH_CELLS", 50)
    rows = [(i, None, i, i, f"{i:05}") for i in range(99)] + [(0.1, "x", "unknown", "", "00001")]
    frame = pl.DataFrame([[c if c is None else str(c) for c in r] for r in rows], orient="row")
    frame.write_csv(tmp_path / "same.csv")
    with closing(sqlite3.connect(db.place)) as connection, connection:
        connection.execute(f"CREATE TABLE loose ({', '.join(frame.columns)})")
        connection.executemany("INSERT INTO loose VALUES (?, ?, ?, ?, ?)", rows)
    db.put("imported", frame)
    for table in ("loose", "imported"):
        expected = fw.read_table(tmp_path / "same.csv")
        assert_frame_equal(fw.read_table(db.place, table), expected, check_dtypes=False)


def test_reading_changes_nothing(db, tmp_path):
    db.put("t", pl.DataFrame({"a": [1, 2]}))
    if db.engine != "sqlite":
        db.run("CREATE SEQUENCE s")
    files, other = {p: p.read_bytes() for p in tmp_path.iterdir()}, tmp_path / "other"
    for query in (
        "DELETE FROM t RETURNING a",
        "SELECT 1; DROP TABLE t",
        "SELECT 1) AS a; COMMIT; DROP TABLE t; SELECT * FROM (SELECT 1",
        "WITH gone AS (DELETE FROM t RETURNING a) SELECT * FROM gone",
        "WITH a AS (SELECT 1) DELETE FROM t",
        "SELECT * INTO u FROM t",
        "SELECT nextval('s')",
        "SELECT set_config('transaction_read_only', 'off', false), nextval('s')",
        f"SELECT * FROM enable_logging(storage = 'file', storage_path = '{other}')",
        f"COPY t TO '{other}'",
        f"ATTACH '{other}' AS other",
        f"VACUUM INTO '{other}'",
        "PRAGMA user_version = 3",
        "SET default_transaction_read_only = off",
        "",
    ):
        with pytest.raises(ValueError, match=r"read-only|Cannot read"):
            fw.read_table(db.place, query=query)
    assert {p: p.read_bytes() for p in tmp_path.iterdir()} == files
    assert fw.read_table(db.place)["a"].to_list() == [1, 2]


@only("duckdb")
def test_duckdb_reads_no_other_file_and_loads_no_extension(db, tmp_path):
    db.put("t", pl.DataFrame({"a": [1]}))
    (tmp_path / "a.csv").write_text("a\n1\n")
    with pytest.raises(ValueError, match="reads only the database"):
        fw.read_table(db.place, query=f"FROM '{tmp_path}/a.csv'")
    settings = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert fw.read_table(db.place, query=settings)["value"].to_list() == ["false", "false"]


def test_messages_name_the_cause(db, foldwise):
    db.put("a", customers(5))
    db.put("b", customers(5))
    for flags, said in {
        (): "2 tables: 'a', 'b'. Name one with --table a or --table b, or give --query.",
        ("--table", "c"): "has no table 'c'. Choose from 'a', 'b'.",
        ("--query", "SELECT wage FROM a"): "wage",
        ("--query", "SELECT 'a"): "never closed",
        ("--query", "SELECT * FROM a WHERE id < 0"): "has no rows. Loosen",
        ("--query", "SELECT 1", "--table", "a"): "not both",
    }.items():
        ran = foldwise("inspect", db.place, *flags)
        assert ran.status == 1 and said in ran.err and "fault" not in ran.err
    assert "Leave out --table" in foldwise("inspect", "example:iris", "--table", "a").err


def test_a_locked_database(db, monkeypatch):
    db.put("t", customers(5))
    for engine in ("sqlite", "postgres"):
        monkeypatch.setattr(f"foldwise.io.databases.{engine}.SECONDS_TO_WAIT", 0.25)
    lock = {"sqlite": ["BEGIN EXCLUSIVE"], "duckdb": [], "postgres": ["BEGIN", "LOCK TABLE t"]}
    with db.connected() as cursor:
        for statement in lock[db.engine]:
            cursor.execute(statement)
        with pytest.raises(ValueError, match="locked by another connection"):
            fw.read_table(db.place)


@only("postgres")
def test_a_lost_connection_is_never_a_shorter_table(db):
    query = """SELECT CASE WHEN g = 900000 THEN pg_terminate_backend(pg_backend_pid()) END, g
        FROM generate_series(1, 1000000) AS g"""
    with pytest.raises(ValueError, match="connection was lost"):
        fw.read_table(db.place, query=query)


def test_only_replace_replaces_and_never_the_input(db, foldwise, model):
    db.put("customers", customers())
    db.put("scores", pl.DataFrame({"old": [1]}))
    db.run("CREATE VIEW active AS SELECT * FROM customers")

    def predict(table, *flags):
        return foldwise("predict", model, db.place, "--out", db.place, "--out-table", table, *flags)

    schema = "public" if db.engine == "postgres" else "main"
    nested = "WITH scores AS (SELECT * FROM active) SELECT * FROM scores"
    for source in (("--table", "customers"), ("--table", "active"), ("--query", nested)):
        for table in ("customers", f"{schema}.customers"):
            assert "never replaced" in predict(table, *source, "--replace").err
    assert predict("active", "--table", "active", "--replace").status == 1
    assert "or use --replace" in predict("scores", "--table", "active").err
    assert db.rows("SELECT * FROM scores") == [(1,)]
    assert predict("scores", "--query", nested, "--replace").status == 0
    assert len(db.rows("SELECT p_yes FROM scores")) == len(db.rows("SELECT age FROM active")) == 120


@pytest.mark.parametrize("name", ["new.sqlite", "new.duckdb"])
def test_a_new_file_is_of_the_engine_that_its_name_says(name, foldwise, model):
    assert "--out-table" in foldwise("predict", model, "c.parquet", "--out", name).err
    assert foldwise("predict", model, "c.parquet", "--out", name, "--out-table", "t").status == 0
    with closing((sqlite3 if "sqlite" in name else duckdb).connect(name)) as connection:
        assert connection.execute("SELECT count(p_yes) FROM t").fetchall() == [(120,)]
    Path("notes.db").write_text("notes")
    assert foldwise("predict", model, "c.parquet", "--out", "notes.db", "--out-table", "t").status
    assert Path("notes.db").read_text() == "notes"


_WITH_LITTLE_ROOM = """
import resource, sys
import polars as pl
from foldwise.io.databases.writing import OutTable
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
OutTable.of(sys.argv[1], "scores", False).write(pl.LazyFrame({"new": range(int(sys.argv[2]))}))
"""


@pytest.mark.parametrize(
    ("name", "n_rows"),
    # Ten rows fit in DuckDB's log, but not in the file that they then move to.
    [("new.sqlite", 400_000), ("new.duckdb", 50_000), ("new.duckdb", 10)],
)
def test_a_new_file_without_room_is_an_error_and_leaves_nothing(name, n_rows, tmp_path):
    command = [sys.executable, "-c", _WITH_LITTLE_ROOM, tmp_path / name, str(n_rows)]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert f"Cannot write to '{tmp_path / name}'" in said and "free space" in said
    assert ".partial" not in said
    assert list(tmp_path.iterdir()) == []


def test_names_that_differ_only_in_case_are_all_written(db):
    db.put("t", customers(1))
    write_batches([pl.DataFrame({"p_a": [1], "p_A": [2]})], OutTable.of(db.place, "u", False))
    assert db.rows("SELECT * FROM u") == [(1, 2)]


_KILLED_BEFORE_COMMIT = """
import importlib, os, sys
import polars as pl
from foldwise.io.databases.writing import OutTable
table = OutTable.of(sys.argv[1], "scores", True)
engine = importlib.import_module(f"foldwise.io.databases.{table.engine}").Engine
create = engine.create
engine.create = lambda *given: (create(*given), os.kill(os.getpid(), 9))
table.write(pl.LazyFrame({"new": range(400_000)}))
"""


def test_a_kill_leaves_the_database_as_it_was(db):
    db.put("scores", pl.DataFrame({"old": [1]}))
    ran = subprocess.run([sys.executable, "-c", _KILLED_BEFORE_COMMIT, db.place], check=False)
    assert ran.returncode == -signal.SIGKILL
    assert fw.read_table(db.place).to_dicts() == [{"old": 1}]


@pytest.mark.parametrize(
    ("url", "bare", "password"),
    [
        ("postgresql://u:p%40w@h:1/d", "postgresql://u@h:1/d", "p@w"),
        ("postgres://u@corp:a@b/c#%z@h/d?user=x@y", "postgres://u@corp@h/d?user=x@y", "a@b/c#%z"),
        ("postgresql://u:12?a=b@[::1]:1/d", "postgresql://u@[::1]:1/d", "12?a=b"),
        ("postgresql://h:1/d?pass%77ord=a@b&c&user=u", "postgresql://h:1/d?user=u", "a@b&c"),
        ("postgresql://h:1/d?user=u@corp&password=x", "postgresql://h:1/d?user=u@corp", "x"),
        ("mysql+driver://:x@h", "mysql+driver://@h", "x"),
    ],
)
def test_a_password_is_found_wherever_it_stands(url, bare, password):
    assert without_password(url) == bare
    assert unquote(with_password(url).rpartition("password=")[2]) == password


@only("postgres")
def test_a_password_reaches_no_output(db, foldwise, monkeypatch):
    db.put("customers", customers())
    bare, typed = without_password(db.place), unquote(db.place)
    study = "--target", "left", "--methods", "logistic", "--debug", "--json"
    write = f"--out={bare}?password={quote(PASSWORD)}", "--out-table", "scores", "--debug"
    ran = [foldwise("compare", typed, *study), foldwise("predict", "run/model.fw", typed, *write)]
    assert [each.status for each in ran] == [0, 0]
    ran.append(wrong := foldwise("inspect", db.place.replace("s3cr", "Xs3cr"), "--debug"))
    assert "Check the user and the password" in wrong.err
    ran.append(foldwise("predict", typed, "run/model.fw", "--debug"))
    ran.append(foldwise("inspect", "a.csv", typed))
    texts = [(each.out + each.err).encode() for each in ran]
    texts += [path.read_bytes() for path in Path("run").rglob("*") if path.is_file()]
    with zipfile.ZipFile("run/model.fw") as model:
        texts += map(model.read, model.namelist())
    assert [text for text in texts if b"s3cr" in text or b"Zq:9" in text] == []

    with pytest.raises(ValueError, match="Cannot read") as refused:
        fw.read_table(db.place.replace("@127", "@[127"))
    assert "s3cr" not in str(refused.value)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert foldwise("inspect", bare, "--table", "scores").status == 0
