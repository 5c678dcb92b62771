"""Real databases for tests, reached by their drivers alone. The PostgreSQL server is their own."""

import os
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import duckdb
import polars as pl
import pytest
from adbc_driver_postgresql import dbapi

from support import shared

PASSWORD = "s3cr@t/Zq:9?x"


@contextmanager
def started_postgres():
    """Yield the URL, with its password. Without PostgreSQL a test skips, or fails under CI."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PostgreSQL is absent")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory(prefix="postgres-") as folder:

        def run(program, *arguments):
            command = [Path(found[0]).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        access = "--username=analyst", "--pwfile=password", "--auth=scram-sha-256"
        run("initdb", *access, "--encoding=UTF8", "--no-locale", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c timezone=Asia/Tokyo"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", settings)
        try:
            yield f"postgresql://analyst:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def the_manuals_database(monkeypatch):
    """`crm`, on a new server that the environment names. Some customers have no label yet."""
    telco = pl.read_csv(shared("files/Telco-Customer-Churn.csv"))
    customers = telco.select(
        id="customerID",
        tenure="tenure",
        contract="Contract",
        monthly=pl.col("MonthlyCharges").cast(pl.Decimal(6, 2)),
        churn=pl.when(pl.int_range(pl.len()) >= 2000).then("Churn"),
    )
    with started_postgres() as url:
        Database("postgres", url).run("CREATE DATABASE crm")
        server = {"HOST": "127.0.0.1", "PORT": urlsplit(url).port}
        for name, value in (server | {"USER": "analyst", "PASSWORD": PASSWORD}).items():
            monkeypatch.setenv(f"PG{name}", str(value))
        Database("postgres", url.removesuffix("postgres") + "crm").put("customers", customers)
        yield


def emptied(url):
    database = Database("postgres", url)
    database.run("DROP SCHEMA IF EXISTS public, crm CASCADE", "CREATE SCHEMA public")
    return database


class Database(NamedTuple):
    engine: str
    place: str

    @contextmanager
    def connected(self):
        if self.engine == "postgres":
            with dbapi.connect(self.place, autocommit=True) as server, server.cursor() as cursor:
                yield cursor
        elif self.engine == "duckdb":
            with duckdb.connect(self.place) as connection:
                yield connection
        else:
            with closing(sqlite3.connect(self.place)) as connection, connection:
                yield connection.cursor()

    def run(self, *statements):
        with self.connected() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def rows(self, query):
        with self.connected() as cursor:
            cursor.execute(query)
            return cursor.fetchall()

    def put(self, name, frame):
        arrow = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        with self.connected() as cursor:
            if self.engine == "postgres":
                cursor.adbc_ingest(name, arrow)
            elif self.engine == "duckdb":
                cursor.from_arrow(arrow).create(_quoted(name))
            else:
                columns = ", ".join(f"{_quoted(c.name)} {_declared(c.dtype)}" for c in frame)
                cursor.execute(f"CREATE TABLE {_quoted(name)} ({columns})")
                spelt = (pl.selectors.temporal() | pl.selectors.decimal()).cast(pl.String)
                insert = f"INSERT INTO {_quoted(name)} VALUES ({', '.join('?' * frame.width)})"
                cursor.executemany(insert, frame.with_columns(spelt).rows())


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _declared(dtype):
    is_number = dtype.is_numeric() and dtype != pl.Decimal(30, 2)
    return "BOOLEAN" if dtype == pl.Boolean else "NUMERIC" if is_number else "TEXT"
