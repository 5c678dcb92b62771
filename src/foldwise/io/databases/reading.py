"""A table or a query's rows, as raw batches."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from foldwise.data.spelling import matching
from foldwise.io.batch import RawBatch, refuse_width, typed_batch
from foldwise.io.context import ReadContext
from foldwise.io.databases.engine import Database, opened, quoted
from foldwise.io.names import distinct_names
from foldwise.io.options import ReadOptions
from foldwise.runtime.messages import Message, Setting, counted, listed, suggestion
from foldwise.runtime.urls import without_password

_QUERY_WORDS = ("SELECT", "WITH", "VALUES", "TABLE", "FROM", "PIVOT", "UNPIVOT", "(")


def engine_of_url(url: str) -> str:
    if not re.match(r"(?i)\s*(jdbc:)?postgres(ql)?(\+\w+)?://", url):
        raise ValueError(
            f"Cannot use {without_password(url)!r}. The only URLs are postgresql://USER@HOST/NAME. "
            "Name a file, also of SQLite or DuckDB, by its path."
        )
    return "postgres"


def database_batches(engine: str, place: str | Path, context: ReadContext) -> Iterator[RawBatch]:
    with opened(engine, place) as database:
        context.read_as, context.has_types, first = database.title, True, 1
        query = query_for(database, engine, context.options, without_password(str(place)))
        for names, frame in database.frames(query, context):
            refuse_width(context, frame.width)
            frame = frame.with_columns(pl.col(pl.Null).cast(pl.Float64))
            frame.columns = names if len({*names}) == len(names) else distinct_names(context, names)
            yield typed_batch(frame, first, context)
            first += len(frame)
    if first == 1:
        remedy = (
            "Loosen the query's conditions." if context.options.query else "Name another table."
        )
        raise ValueError(f"{context.name} has no rows. {remedy}")


def query_for(database: Database, engine: str, options: ReadOptions, shown: str) -> str:
    """The one SELECT that the options ask for."""
    if options.query is not None:
        return _one_select(options.query, engine)
    tables, wanted = database.tables(), options.table
    if not tables:
        raise ValueError(f"{shown!r} has no tables. Check that it is the right database.")
    if wanted is None and len(tables) > 1:
        found = (
            f"{shown!r} has {counted(len(tables), 'table')}: {listed(tables, 30)}. Name one with "
        )
        choices = Setting("table", tuple(tables)[:3]), ", or give ", Setting("query"), "."
        raise ValueError(Message(found, *choices))
    known = database.tables(in_full=True)
    if (name := matching(next(iter(tables)) if wanted is None else wanted, [*known])) is None:
        raise ValueError(f"{shown!r} has no table {wanted!r}. {suggestion(wanted, tables)}")
    return f"SELECT * FROM {quoted(*known[name])}"


def _one_select(query: str, dialect: str) -> str:
    """The query without a closing semicolon. It is the engine that keeps reading read-only."""
    from sqlglot import TokenError, TokenType, tokenize

    try:
        tokens = tokenize(query, dialect)
    except TokenError:
        raise ValueError(
            "The query has a quote or comment that is never closed. Close it."
        ) from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    are_several = any(token.token_type == TokenType.SEMICOLON for token in tokens)
    if are_several or not tokens or tokens[0].text.upper() not in _QUERY_WORDS:
        raise ValueError("Reading is read-only, so the query must be one SELECT. Give just that.")
    return query[: tokens[-1].end + 1]
