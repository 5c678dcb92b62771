"""A whole model as one SELECT, so that it runs where the rows are."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from foldwise.model.guests import refuse_guests
from foldwise.model.model import predictor_of
from foldwise.runtime import rules

DIALECTS = ("duckdb", "postgres", "sqlite")


def export_sql(
    model: Any, table: str = "rows", dialect: str = "duckdb", keep: str | Sequence[str] = ()
) -> str:
    """Return a SELECT that prepares, scores, calibrates, blends and decides as the model does.

    Parameters
    ----------
    model : Model or fitted Foldwise estimator
        Nearest neighbours, support vectors, a cascade and a model that reads words are refused, as
        is one that is too large for the engine.
    table : str, default="rows"
        The table or view to score, as "name" or "schema.name". Put a name with a dot in double
        quotes.
    dialect : {"duckdb", "postgres", "sqlite"}, default="duckdb"
        SQLite needs its mathematical functions, which are usual from release 3.35.
    keep : str or sequence of str, optional
        Columns to copy, such as a key.

    Returns
    -------
    str
        It gives the kept columns, `prediction`, `p_CLASS` in the order of `classes_`, and for a
        scorecard `points`.

    Notes
    -----
    The table's columns must have the names that they had in training. Of two that differ only in
    case, DuckDB and SQLite read the later with _1 after its name. NULL, NaN and the marks for
    a missing value are missing. A category is matched as spelt, or else without its case and outer
    spaces. Numbers and dates may be text only if it is plain, as in 1234.5, 08:30 and 2024-01-31:
    any other makes the query fail. A time with a zone is taken in UTC, and text by its own clock.

    Examples
    --------
    >>> import duckdb
    >>> from foldwise import fit, read_table
    >>> flowers = read_table("example:iris")
    >>> model = fit(flowers[:, :4], flowers[:, 4], "tree")
    >>> duckdb.sql(export_sql(model, table="flowers")).pl()["prediction"][0]
    'setosa'
    """
    dialect = "postgres" if dialect == "postgresql" else dialect
    rules.one_of(*DIALECTS).check("dialect", dialect)
    if find_spec("sqlglot") is None:
        raise ImportError('SQL needs SQLGlot. In the Foldwise folder, run: pip install ".[sql]"')
    from foldwise.export.sql.predictor import select

    predictor = predictor_of(model)
    refuse_guests(predictor, "export")
    return select(predictor, table, dialect, [keep] if isinstance(keep, str) else keep)
