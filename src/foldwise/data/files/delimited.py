"""Splitting delimited text into fields."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import polars as pl

from foldwise.data.files.cells import Job, long_cell, refuse_width
from foldwise.data.files.layout import TITLES_SKIPPED, RawRows
from foldwise.data.files.limits import require_room
from foldwise.data.files.options import SEPARATORS

_SAMPLE_LINES = 200
_QUOTED_FIELD = re.compile(r'"(?<![^,;\t| \n]")[^"]*(?:""[^"]*)*"')
_COMMENTS = re.compile(r"(?:#+(?: .*)?\n){1,1000}+(?=\s*[^#\s])")  # Unlike a first cell "#12".
# A run of spaces inside a field, or numbers side by side that are not groups of thousands.
_LINED_UP = re.compile(r"\S  +\S|(?<!\S)-?[\d.]+ (?!\d{3}\b)-?[\d.]+(?!\S)")
_EXCEL_HINT = re.compile(r'"?sep=([,;\t|])"?[,;\t| ]*\n')


@dataclass(frozen=True)
class _Marks:
    """The characters that separate and enclose a text file's fields."""

    separator: str
    quote: str | None


def grids(blocks: Iterator[str], job: Job) -> Iterator[RawRows]:
    """Split each block of lines: by Polars where it is regular, or else by the `csv` module."""
    line = 1
    start = next(blocks)
    to_skip = job.options.skip_rows or 0
    while to_skip and start:
        *skipped, start = start.split("\n", to_skip)
        line, to_skip = line + len(skipped), to_skip - len(skipped)
        start = start or next(blocks, "")
    separator = job.options.separator
    if hint := _EXCEL_HINT.match(start):
        separator, start, line = separator or hint[1], start[hint.end() :], line + 1
    comments = _COMMENTS.match(start) if job.options.skip_rows is None else None
    separator = separator or _separator_of(start[comments.end() if comments else 0 :], job)
    if comments:
        start, n_skipped = _below_comments(comments[0], start[comments.end() :], separator)
        job.note_lines("title_rows", None, TITLES_SKIPPED, pl.Series(range(line, line + n_skipped)))
        line += n_skipped
    quote = job.options.quote or _quote_of(start, separator)
    marks = _Marks(separator, None if quote == "none" else quote)
    names = {mark: f"{name}s" for name, mark in SEPARATORS.items()}
    job.usual_decimal = {";": ",", ",": "."}.get(separator)
    job.read_as = f"text separated by {names.get(separator, repr(separator))}"

    for block in chain([start] if start else [], blocks):
        grid = _regular(block, line, marks, job)
        if grid is None:
            grid, line = _irregular(block, blocks, line, marks, job)
        else:
            line += len(grid.lines)
        yield grid


def _below_comments(comments: str, rest: str, separator: str) -> tuple[str, int]:
    """Drop the comments above a table, and count them. The last stays if it may hold the names."""
    *above, last = comments[:-1].split("\n")
    last, mark = (last.lstrip("# "), None) if separator == " " else (last, separator)
    first_row = _QUOTED_FIELD.sub("q", rest.lstrip("\n").partition("\n")[0])
    if len(last.split(mark)) == len(first_row.split(mark)):
        return f"{last}\n{rest}", len(above)
    return rest, len(above) + 1


def _separator_of(text: str, job: Job) -> str:
    """The separator that gives most lines the same number of fields."""
    sample = "\n".join(text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
    lines = [line for line in _QUOTED_FIELD.sub("q", sample).split("\n") if line.strip()]
    if not lines or (lines[0].strip() in job.wanted and job.like and len(job.like.columns) <= 2):
        return ";" if job.like and any("," in line for line in lines) else ","

    @cache
    def agreement(separator: str) -> float:
        widths = Counter(
            len(line.split()) if separator == " " else line.count(separator) + 1 for line in lines
        )
        width, count = max(widths.items(), key=lambda item: item[::-1])
        # Titles can outnumber the rows of a short file, but they do not end it.
        if width == 1 and separator != " " and separator in lines[-1]:
            return widths[lines[-1].count(separator) + 1] / 2 / len(lines)
        return 0.0 if width == 1 else count / len(lines)

    best = max("\t;|,", key=agreement)  # A comma is last, as it may be a decimal mark.
    if best == "\t" and agreement(best) and _are_lined_up(lines, agreement(" "), agreement(best)):
        return " "
    if agreement(" ") > max(agreement(best), 0.6) and (
        best not in lines[0] or agreement(best) < 0.5
    ):
        is_titled = agreement(best) > 0.5 and agreement(" ") < 1
        return best if is_titled else " "
    return best if agreement(best) else ","


def _are_lined_up(lines: list[str], by_spaces: float, by_tabs: float) -> bool:
    """Whether tabs are only some of the white space between columns."""
    if by_spaces == 1 > by_tabs:
        return True
    padded = sum(_LINED_UP.search(line) is not None for line in lines)
    return by_spaces >= max(by_tabs, 0.9) and 2 * padded > len(lines)


def _quote_of(text: str, separator: str) -> str:
    """Single quotes, if they enclose a field in most lines and there are no double ones."""
    if separator == "'" or '"' in text or "'" not in text:
        return '"'
    lines, mark = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES], re.escape(separator)
    field = re.compile(f"(?:^|{mark}) ?'[^']*'(?:{mark}|$)")
    are_single = 2 * sum(bool(field.search(line)) for line in lines) >= len(lines)
    return "'" if are_single else '"'


def _regular(block: str, line: int, marks: _Marks, job: Job) -> RawRows | None:
    """Read lines that are each one row of the same width, with quotes only around fields."""
    separator = marks.separator
    if separator == " " or marks.quote != '"' or block.startswith(("\ufeff", "\n")):
        return None
    data = block.encode()
    lines = pl.Series([block[:-1]]).str.split("\n").explode()
    if '"' in block:
        mark = f"\\x{ord(separator):02x}"
        field = f'(?:[^"{mark}]*|"(?:[^"]|"")*")'
        if not lines.str.contains(f"^{field}(?:{mark}{field})*$").all():
            return None
        lines = lines.str.replace_all('"[^"]*"', "")
    widths = lines.str.count_matches(separator, literal=True) + 1
    if widths[0] == 1 or (widths != widths[0]).any():
        return None
    refuse_width(job, widths[0] - 1)
    schema = dict.fromkeys(map(str, range(widths[0])), pl.String)
    # The blank line keeps Polars from taking the first bytes for a compressed file's signature.
    frame = pl.read_csv(
        b"\n" + data, has_header=False, separator=separator, schema=schema, skip_lines=1
    )
    return RawRows(frame, pl.int_range(line, line + len(frame), eager=True), widths)


def _irregular(
    block: str, blocks: Iterator[str], line: int, marks: _Marks, job: Job
) -> tuple[RawRows, int]:
    """Read any rows, with more blocks if a quoted cell runs on. Also return the next line."""
    texts: list[str] = []

    def add(block: str) -> None:
        lines = block.split("\n")[:-1]
        if marks.separator == " ":
            lines = [text.replace("\t", " ").strip() for text in lines]
        texts.extend(text + "\n" for text in lines)

    def feed() -> Iterator[str]:
        position = 0
        while position < len(texts):
            yield texts[position]
            position += 1
            if position == len(texts):  # Reached only from inside a quoted cell.
                add(next(blocks, ""))

    add(block)
    reader = csv.reader(
        feed(), delimiter=marks.separator, quotechar=marks.quote, skipinitialspace=True
    )
    rows, lines = [], []
    while (start := reader.line_num) < len(texts):
        try:
            rows.append(next(reader))
        except csv.Error:
            raise long_cell(job, line + start) from None
        lines.append(line + start)
        if reader.line_num > start + 1:
            _refuse_open_quote(texts[start : reader.line_num], reader.dialect, job, line + start)

    widths = pl.Series([len(row) for row in rows], dtype=pl.UInt32)
    width = max(1, *map(len, rows))
    refuse_width(job, width - 1)
    require_room(32 * width * len(rows), f"Reading {job.name}", "Check its longest rows.")
    fields = pl.Series(rows, dtype=pl.List(pl.String))
    frame = fields.list.to_struct(fields=list(map(str, range(width)))).struct.unnest()
    return RawRows(frame, pl.Series(lines), widths), line + len(texts)


def _refuse_open_quote(texts: list[str], dialect: Any, job: Job, line: int) -> None:
    """A quote left open would swallow the rows up to the next one, so a row of many lines must
    be well formed."""
    try:
        next(csv.reader([*texts[:-1], texts[-1].rstrip()], dialect, strict=True))
    except csv.Error:
        raise ValueError(
            f"A quote opens in {job.place(line)} and is not closed at the end of its cell. "
            "Close it, or pass --quote none if quotes are ordinary characters in this file."
        ) from None
