"""ARFF and LIBSVM: formats whose rows may list only the attributes that are not zero.

No library reads all of ARFF: SciPy lacks strings and sparse rows, and liac-arff dates and weights.
"""

import re

import numpy as np
import polars as pl

from foldwise.data.table import Kind
from foldwise.io.batch import RawBatch, refuse_long_cells, refuse_width, trimmed
from foldwise.io.context import ReadContext
from foldwise.io.expansion import require_room
from foldwise.io.java_dates import as_iso, strptime_pattern
from foldwise.io.names import distinct_names
from foldwise.runtime.messages import shortened

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_VALUE = rf"(?:{_QUOTED}|[^,\s][^,]*)"
_WORD = rf"(?:{_QUOTED}|[^,\s]+)"
_WEIGHT = r"^(.*[^,\s])[,\s]*\{\s*([-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?)\s*\}$"
_ESCAPES = {r"\n": "\n", r"\t": "\t", r"\r": "\r", **{f"\\{mark}": mark for mark in "\\'\"%"}}
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_ARFF_KINDS: dict[str, Kind] = dict.fromkeys(("numeric", "real", "integer"), "numeric")
_LIBSVM_LINE = r"[^\s:,;]+(?:\s+(?:[0-9]+|qid):[^\s:,;]+)*"
_LIBSVM_TARGET = "label"


def format_of(start: str) -> str:
    lines = [line.strip() for line in start.split("\n", 5000)[:5000]]
    lines = [line for line in lines if line and not line.startswith(("%", "#"))][:5]
    if lines and lines[0].lower().startswith(("@relation", "@attribute")):
        return "arff"
    rows = [line.partition("#")[0].strip() for line in lines]
    if any(":" in row for row in rows) and all(re.fullmatch(_LIBSVM_LINE, row) for row in rows):
        return "libsvm"
    return "csv"


def arff_batch(text: str, context: ReadContext) -> RawBatch:
    context.read_as, context.exact_numbers = "ARFF", True
    lines = _lines(text, rf"""^((?:{_QUOTED}|[^%'"])*)%.*$""", context)
    data_marks = (lines["text"].str.to_lowercase() == "@data").arg_true()
    if not len(data_marks):
        raise ValueError(f"{context.name} has no @data line. Check that the ARFF file is complete.")
    declared, types = _arff_attributes(lines[: data_marks[0]], context)
    names = distinct_names(context, _unquoted(pl.Series(declared)).to_list())
    rows, weights = _without_weights(lines[data_marks[0] + 1 :], context)

    is_sparse = pl.col("text").str.starts_with("{")
    pairs = pl.col("text").str.strip_chars("{}").str.extract_all(rf"\s*(?:\d+\s+)?{_VALUE}")
    # White space separates values too, but many files leave "New York" unquoted between commas.
    by_commas, by_spaces = (pl.col("text").str.extract_all(form) for form in (_VALUE, _WORD))
    dense = pl.when(by_commas.list.len() == len(names)).then(by_commas).otherwise(by_spaces)
    fields = rows.select(pl.when(is_sparse).then(pairs).otherwise(dense)).to_series()
    sparse_rows = rows.select(is_sparse).to_series()
    uneven = ~sparse_rows & (fields.list.len() != len(names))
    _refuse_lines(rows, uneven, f"one value for each of the {len(names)} attributes", context)
    _refuse_lines(rows, sparse_rows & ~rows["text"].str.ends_with("}"), "a closing brace", context)

    entries = _entries(fields, sparse_rows.alias("sparse")).select(
        "row",
        column=pl.when("sparse")
        .then(pl.col("field").str.extract(r"^\s*(\d+)\s").cast(pl.Int64, strict=False))
        .otherwise(pl.int_range(pl.len()).over("row")),
        value=pl.when("sparse")
        .then(pl.col("field").str.replace(r"^\s*\d+\s", ""))
        .otherwise("field"),
    )
    wrong = entries.filter(~(pl.col("column") < len(names)).fill_null(False))["row"]
    _refuse_lines(rows, _among(rows, wrong), f"positions from 0 to {len(names) - 1}", context)
    # A nominal attribute that a sparse row leaves out has its first value.
    firsts = [
        re.search(_VALUE if "," in kind else _WORD, kind.strip("{}")) if kind[0] == "{" else None
        for kind in types
    ]
    defaults = pl.Series([first[0] if first else "0" for first in firsts])
    values = _unquoted(pl.concat([defaults, entries["value"]]))
    frame = _spread(entries, values, names, len(rows), context)
    refuse_long_cells(context, frame, rows["line"])

    kinds: dict[str, Kind] = {}
    for name, kind in zip(names, types, strict=True):
        if not kind.lower().startswith("date"):
            kinds[name] = _ARFF_KINDS.get(kind.split()[0].lower(), "categorical")
        elif pattern := strptime_pattern(declared_as := _unquoted(pl.Series([kind[4:]]))[0] or ""):
            dates = as_iso(frame[name], pattern)
            unread = dates.is_null() & frame[name].is_not_null() & (frame[name] != "0")
            _refuse_lines(rows, unread, f"{name!r} as a date like {declared_as!r}", context)
            frame, kinds[name] = frame.with_columns(dates), "date"
    return RawBatch(frame, rows["line"], kinds=kinds, weights=weights)


def _without_weights(
    rows: pl.DataFrame, context: ReadContext
) -> tuple[pl.DataFrame, pl.Series | None]:
    """A row may end in its weight, as in {5}. The others weigh 1."""
    if not rows["text"].str.contains(_WEIGHT).any():
        return rows, None
    written = rows["text"].str.extract(_WEIGHT, 2)
    weights = written.fill_null("1").cast(pl.Float64, strict=False).alias("weight")
    is_valid = (weights.is_finite() & (weights >= 0)).fill_null(False)
    _refuse_lines(rows, ~is_valid, "a weight of 0 or more", context)
    return rows.with_columns(pl.col("text").str.replace(_WEIGHT, "$1")), weights


def libsvm_batch(text: str, context: ReadContext) -> RawBatch:
    context.read_as = "LIBSVM"
    rows = _lines(text, r"^([^#]*)#.*$", context)
    form = "a label, then pairs such as 3:0.5"
    _refuse_lines(rows, ~rows["text"].str.contains(f"^{_LIBSVM_LINE}$"), form, context)
    entries = _entries(rows["text"].str.extract_all(r"\s[0-9]+:\S+")).select(
        "row",
        column=pl.col("field").str.extract(r"(\d+):").cast(pl.Int64, strict=False),
        value=pl.col("field").str.extract(r":(.*)").cast(pl.Float64, strict=False),
    )
    wrong = entries.filter(pl.any_horizontal(pl.all().is_null()))["row"]
    _refuse_lines(rows, _among(rows, wrong), form, context)

    # A file need not mention the last features of the model that it is scored by.
    known = (re.fullmatch(r"feature_([0-9]{1,5})", name) for name in context.wanted)
    indices = [*entries["column"].unique(), *(int(name[1]) for name in known if name)]
    low, high = min([1, *indices]), max([1, *indices])
    refuse_width(context, high - low + 1)
    names = [f"feature_{index}" for index in range(low, high + 1)]
    values = pl.concat([pl.zeros(len(names), eager=True), entries["value"]])
    frame = _spread(entries.with_columns(pl.col("column") - low), values, names, len(rows), context)
    label = pl.col("text").str.extract(r"^(\S+)")
    number = label.cast(pl.Float64, strict=False)
    labels = label.first().over(number, pl.when(number.is_null()).then(label))  # +1 is 1 and 1.0.
    frame.insert_column(0, rows.select(labels.alias(_LIBSVM_TARGET)).to_series())
    return RawBatch(frame, rows["line"], target=_LIBSVM_TARGET)


def _lines(text: str, commented: str, context: ReadContext) -> pl.DataFrame:
    """The numbered lines that hold more than a comment."""
    lines = pl.DataFrame({"text": text.split("\n")}).with_row_index("line", 1)
    lines = lines[context.options.skip_rows or 0 :]
    return lines.with_columns(trimmed(pl.col("text").str.replace(commented, "$1"))).drop_nulls()


def _arff_attributes(lines: pl.DataFrame, context: ReadContext) -> tuple[list[str], list[str]]:
    names, types = [], []
    for line, text in lines.iter_rows():
        found = _ATTRIBUTE.fullmatch(text)
        if found and found[2].strip() and not found[2].lower().startswith("relational"):
            names.append(found[1])
            types.append(found[2])
        elif not text.lower().startswith("@relation"):
            raise ValueError(
                f"Cannot read {shortened(text)!r} in {context.place(line)}. Declare each "
                "attribute on one line, as numeric, string, date or a list of values in braces."
            )
    if not names:
        raise ValueError(f"{context.name} has no @attribute lines. Add one for each column.")
    refuse_width(context, len(names))
    return names, types


def _unquoted(values: pl.Series) -> pl.Series:
    value = pl.first().str.strip_chars()
    inner = value.str.slice(1).str.head(-1).str.replace_many(_ESCAPES)
    text = pl.when(value.str.contains(f"^(?:{_QUOTED})$")).then(inner)
    return values.to_frame().select(trimmed(text.when(value != "?").then(value))).to_series()


def _entries(fields: pl.Series, *beside: pl.Series) -> pl.DataFrame:
    frame = pl.DataFrame([fields.alias("field"), *beside]).with_row_index("row")
    return frame.explode("field").drop_nulls("field")


def _spread(
    entries: pl.DataFrame, values: pl.Series, names: list[str], n_rows: int, context: ReadContext
) -> pl.DataFrame:
    """Lay entries out as columns. `values` holds each column's default, then each entry's value."""
    remedy = "Its rows are made dense: pass it from Python as a sparse matrix."
    require_room(32 * n_rows * len(names), context, remedy)
    sources = np.repeat(np.arange(len(names)), n_rows).reshape(len(names), n_rows)
    places = entries["column"].to_numpy(), entries["row"].to_numpy()
    sources[places] = len(names) + np.arange(len(entries))
    values = values.rechunk()
    return pl.DataFrame({name: values[rows] for name, rows in zip(names, sources, strict=True)})


def _among(rows: pl.DataFrame, chosen: pl.Series) -> pl.Series:
    return pl.Series(np.isin(np.arange(len(rows)), chosen.to_numpy()))


def _refuse_lines(rows: pl.DataFrame, wrong: pl.Series, needed: str, context: ReadContext) -> None:
    if wrong.any():
        line, text = rows.filter(wrong).row(0)
        raise ValueError(
            f"Cannot read {shortened(text)!r} in {context.place(line)}. Give {needed}."
        )
