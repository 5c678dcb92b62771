"""The kinds of file that Foldwise writes. Each replaces only a file of its own kind."""

import csv
import gzip
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foldwise.runtime.atomic import is_draft, is_stream, replacing, require_writable

REPORT_SIGNATURE = "<!-- Foldwise report -->\n"
SQL_SIGNATURE = "A model from Foldwise"
SHEET_NAME = "Predictions"

_LONGEST_HEADER, _SAMPLE_BYTES = 2**24, 2**15
_MARKUP_OR_BINARY = re.compile(r"\A\ufeff?\s*[<{\[%#]|[\x00-\x08\x0e-\x1f]")
_UNREADABLE = (
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    csv.Error,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class FileKind:
    """A kind of output: the endings of its names, and a test of an existing file's content."""

    title: str
    endings: tuple[str, ...]
    recognises: Callable[[Path], bool]


@contextmanager
def writing(path: str | os.PathLike[str], *kinds: FileKind) -> Iterator[Path]:
    """Yield a draft to take the place of `path`, unless `require_output` refuses that."""
    require_output(path, *kinds)
    with replacing(path) as draft:
        yield draft
        require_output(path, *kinds)  # A file may have appeared meanwhile.


def require_output(path: str | os.PathLike[str], *kinds: FileKind) -> FileKind:
    """Return the kind that the ending of `path` asks for, or the first if it has none.

    Refuse an ending of none of `kinds`, and an existing file that is not of the kind.
    """
    path = Path(path)
    require_writable(path)
    kind = next((each for each in kinds if path.name.lower().endswith(each.endings)), None)
    if is_stream(path) or is_draft(path):
        return kind or kinds[0]
    if kind is None and path.suffix:
        *others, last = (ending for each in kinds for ending in each.endings)
        endings = f"{', '.join(others)} or {last}" if others else last
        raise ValueError(f"Cannot write {path.name!r}. End the name in {endings}.")
    kind = kind or kinds[0]
    if path.exists() and path.stat().st_size and not _is_of_kind(path.resolve(), kind):
        raise FileExistsError(
            f"{str(path)!r} was not written by Foldwise as {kind.title}, or is damaged, so it "
            "will not be replaced. Move it, or write somewhere else."
        )
    return kind


def _is_of_kind(path: Path, kind: FileKind) -> bool:
    try:
        return kind.recognises(path)
    except _UNREADABLE:
        return False


def _start(path: Path, opener: Callable[..., Any] = open) -> bytes:
    """A file's first line, and a sample of what follows."""
    with opener(path, "rb") as file:
        return bytes(file.readline(_LONGEST_HEADER) + file.read(_SAMPLE_BYTES))


def _is_model(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive, archive.open("manifest.json") as manifest:
        return bool(re.match(rb'\{"format": \d+, "foldwise":', manifest.read(64)))


def _is_onnx(path: Path) -> bool:
    """Its first two fields are the format's version and the producer's name."""
    return bool(re.match(rb"(?is)\x08.\x12\x08foldwise", _start(path)))


def _is_sql(path: Path) -> bool:
    return bool(re.match(rf"WITH \w+ /\* {SQL_SIGNATURE}".encode(), _start(path)))


def _is_report(path: Path) -> bool:
    return REPORT_SIGNATURE.encode() in path.read_bytes()


def _is_results(path: Path) -> bool:
    results = json.loads(path.read_bytes())
    return "winner" in results and "foldwise" in results["versions"]


def _is_validation(path: Path) -> bool:
    return {"format", "drift", "against", "passed"} <= set(json.loads(path.read_bytes()))


def _is_changes(path: Path) -> bool:
    return bool(re.match(rb"(line|row),old,new\r?\n", _start(path).removeprefix(b"\xef\xbb\xbf")))


def _is_delimited(path: Path) -> bool:
    return _is_table(_start(path), path.suffix.lower())


def _is_packed(path: Path) -> bool:
    return _is_table(_start(path, gzip.open), Path(path.stem).suffix.lower())


def _is_table(start: bytes, ending: str) -> bool:
    """Whether text is earlier predictions, or is both named and shaped as a table."""
    text = start.decode(errors="replace")
    if "\x00" in text.partition("\n")[0]:
        return False
    rows = csv.reader(text.splitlines(), delimiter="\t" if ending in (".tsv", ".tab") else ",")
    if "prediction" in (header := next(rows)):
        return True
    if ending not in (".csv", ".tsv", ".tab") or _MARKUP_OR_BINARY.search(text):
        return False
    widths = [len(row) for row in rows if row]
    whole = widths if len(start) < _SAMPLE_BYTES else widths[:-1]
    return all(width == len(header) for width in whole)


def _is_workbook(path: Path) -> bool:
    """Writing makes one sheet, so any other would be lost."""
    with zipfile.ZipFile(path) as archive:
        sheets = re.findall(rb'<sheet\b[^>]* name="([^"]*)"', archive.read("xl/workbook.xml"))
    return sheets == [SHEET_NAME.encode()]


MODEL = FileKind("a model file", (".fw",), _is_model)
ONNX = FileKind("an ONNX file", (".onnx", ".pb", ".bin", ".tmp"), _is_onnx)
SQL = FileKind("SQL", (".sql",), _is_sql)
REPORT = FileKind("a report", (".html", ".htm"), _is_report)
RESULTS = FileKind("a study's results", (".json",), _is_results)
VALIDATION = FileKind("a validation", (".json",), _is_validation)
CHANGES = FileKind("a list of changes", (".csv",), _is_changes)
DELIMITED = FileKind("a table", (".csv", ".tsv", ".tab", ".txt"), _is_delimited)
PACKED = FileKind("a compressed table", (".csv.gz", ".tsv.gz", ".tab.gz", ".txt.gz"), _is_packed)
PARQUET = FileKind("Parquet", (".parquet", ".pq"), lambda path: _start(path).startswith(b"PAR1"))
WORKBOOK = FileKind(f"a workbook whose only sheet is {SHEET_NAME!r}", (".xlsx",), _is_workbook)
# These are of new files. One that is there is written through its engine, and never replaced.
SQLITE = FileKind("a database", (".sqlite", ".sqlite3", ".db"), lambda _: False)
DUCKDB = FileKind("a database", (".duckdb", ".ddb"), lambda _: False)
DATABASES = (SQLITE, DUCKDB)
TABLES = (DELIMITED, PARQUET, WORKBOOK, PACKED)
