"""Delimited text. Polars parses all of it, once odd quotes and spacing are made plain."""

import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain

import numpy as np
import polars as pl

from foldwise.io.batch import (
    MAX_CELL_LENGTH,
    RawBatch,
    long_cell,
    numbered_rows,
    refuse_width,
    trimmed,
)
from foldwise.io.context import ReadContext
from foldwise.io.expansion import require_room
from foldwise.io.layout import TITLES_SKIPPED, RawGrid, table_batches
from foldwise.io.options import SEPARATORS
from foldwise.runtime.messages import Message, Setting
from foldwise.runtime.threads import blocks as slices

_LINE_FEED, _QUOTE, _ZERO = b'\n"0'
_ANY_TYPES = {pl.String(), pl.Int64()}
_PIECE = 2**18  # Passes over the bytes of a piece stay in the processor's cache.
_SAMPLE_LINES = 200
_QUOTED_FIELD = re.compile(r'"(?<![^,;\t| \n]")[^"]*(?:""[^"]*)*"')
_COMMENTS = re.compile(r"(?:#+(?: .*)?\n){1,1000}+(?=\s*[^#\s])")  # Unlike a first cell "#12".
# A run of spaces inside a field, or numbers side by side that are not groups of thousands.
_LINED_UP = re.compile(r"\S  +\S|(?<!\S)-?[\d.]+ (?!\d{3}\b)-?[\d.]+(?!\S)")
_EXCEL_HINT = re.compile(r'"?sep=([,;\t|])"?[,;\t| ]*\n')


def delimited_batches(blocks: Iterator[bytes], context: ReadContext) -> Iterator[RawBatch]:
    line, start = 1, next(blocks).decode()
    to_skip = context.options.skip_rows or 0
    while to_skip and start:
        *skipped, start = start.split("\n", to_skip)
        line, to_skip = line + len(skipped), to_skip - len(skipped)
        start = start or next(blocks, b"").decode()
    separator = context.options.separator
    if hint := _EXCEL_HINT.match(start):
        separator, start, line = separator or hint[1], start[hint.end() :], line + 1
    comments = _COMMENTS.match(start) if context.options.skip_rows is None else None
    separator = separator or _separator_of(start[comments.end() if comments else 0 :], context)
    if comments:
        start, n_skipped = _below_comments(comments[0], start[comments.end() :], separator)
        context.note_lines("title_rows", None, TITLES_SKIPPED, numbered_rows(n_skipped, line))
        line += n_skipped
    names = {mark: f"{name}s" for name, mark in SEPARATORS.items()}
    context.usual_decimal = {";": ",", ",": "."}.get(separator)
    context.read_as = f"text separated by {names.get(separator, repr(separator))}"
    quote = context.options.quote or _quote_of(start, separator)
    parser = _Parser(separator, quote, line, context)
    grids = parser.grids(filter(None, chain([start.encode()], blocks)))
    yield from table_batches(grids, context, parser.types)


class _Parser:
    """Turns blocks of lines into grids.

    types : the type of each column, once the layout is known. A block that does not fit them in
        every row is read as text.
    """

    def __init__(self, separator: str, quote: str, line: int, context: ReadContext) -> None:
        self.types: dict[str, pl.DataType] = {}
        self._separator = separator.encode()
        self._quote = b"" if quote == "none" else quote.encode()
        self._has_leading_zeros = False
        self._line, self._context = line, context

    def grids(self, blocks: Iterator[bytes]) -> Iterator[RawGrid]:
        for block in blocks:
            while (plain := self._as_plain_csv(block, is_last=False)) is None:
                block += (more := next(blocks, b""))
                if not more:
                    self._as_plain_csv(block, is_last=True)
            yield self._grid(plain)

    def _grid(self, block: bytes) -> RawGrid:
        start, separator = block[:_PIECE], self._separator[0]
        n_fields = (start.count(separator) + start.count(b"\n")) * len(block) / len(start)
        require_room(16 * n_fields, self._context, "Use a sample of its rows.")
        types = self._safe_types()
        with ThreadPoolExecutor(1) as beside:
            scanning = beside.submit(_scan, block, separator, {*types.values()} or _ANY_TYPES)
            frame = self._parsed(block, types) if types else None
        n_lines, is_padded, has_leading_zeros = scanning.result()
        self._has_leading_zeros |= has_leading_zeros
        if frame is not None and types != self._safe_types():
            frame = self._parsed(block, self._safe_types())
        if (
            frame is not None
            and len(frame) == n_lines
            and not _may_be_short(frame, block, separator)
        ):
            lines = numbered_rows(n_lines, self._line)
            widths = pl.repeat(frame.width, n_lines, dtype=pl.Int32, eager=True)
        else:
            starts, counts = _records(block, separator)
            lines, widths = pl.Series(starts + self._line), pl.Series(counts, dtype=pl.Int32)
            if frame is None:
                refuse_width(self._context, (width := int(counts.max())) - 1)
                require_room(32 * width * len(counts), self._context, "Check its longest rows.")
                frame = self._parsed(block, dict.fromkeys(map(str, range(width)), pl.String()))
                is_padded = is_padded or bool(types)
        assert frame is not None
        self._line += n_lines
        if is_padded or types != self._safe_types():
            frame = frame.with_columns(trimmed(pl.col(pl.String)))
        return RawGrid(frame, lines, widths, may_hold_errors=b"#" in block)

    def _safe_types(self) -> dict[str, pl.DataType]:
        """An integer would lose a leading zero, which may show that its digits are a code."""
        return {
            name: pl.String() if self._has_leading_zeros and dtype == pl.Int64 else dtype
            for name, dtype in self.types.items()
        }

    def _parsed(self, block: bytes, types: dict[str, pl.DataType]) -> pl.DataFrame | None:
        # Polars counts the columns in the first line, and takes some first bytes for a signature.
        bare = b"".join(block[: block.find(b"\n")].split(b'"')[::2])
        is_full = bool(bare) and bare.count(self._separator) + 1 == len(types)
        has_header = not is_full or block.startswith((b"x", b"\xef\xbb\xbf"))
        header = self._separator.join(f'"{name}"'.encode() for name in types) + b"\n"
        try:
            return pl.read_csv(
                header + block if has_header else block,
                has_header=has_header,
                separator=self._separator.decode(),
                schema=types,
                raise_if_empty=False,
            )
        except pl.exceptions.PolarsError:
            return None

    def _as_plain_csv(self, block: bytes, is_last: bool) -> bytes | None:
        """The block with double quotes, and only around whole fields; None if a cell runs on."""
        is_spaced = self._separator == b" "
        if self._quote == b"'" or (
            b'"' in block and not (self._quote and _are_quotes_plain(block, self._separator[0]))
        ):
            try:
                block = self._requoted(block, is_last)
            except EOFError:
                return None
        if not is_spaced:
            return block
        parts = (b"\n" + block).split(b'"')
        outside = re.sub(rb"[ \t]+", b" ", b'"'.join(parts[::2]))
        parts[::2] = outside.replace(b" \n", b"\n").replace(b"\n ", b"\n").split(b'"')
        return b'"'.join(parts)[1:]

    def _requoted(self, block: bytes, is_last: bool) -> bytes:
        quote, ends = (
            self._quote,
            rb" \t" if self._separator == b" " else re.escape(self._separator),
        )
        enclosed = rb" *+Q((?:[^Q]++|QQ)*+)(Q?)".replace(b"Q", quote) if quote else rb"(?!)()()"
        field = rb'(?<![^%b\n])(?! *+$)(?:%b|(?=[^%b\n"]*+"))([^%b\n]*+)' % (
            ends,
            enclosed,
            ends,
            ends,
        )

        def plain(found: re.Match[bytes]) -> bytes:
            inside, closing, rest = found[1] or b"", found[2], found[3]
            # A quote left open would swallow the rows up to the next one.
            if b"\n" in inside and (rest.strip() or not closing):
                line = self._line + block.count(b"\n", 0, found.start())
                if not (closing or is_last):
                    is_long = len(inside) > 4 * MAX_CELL_LENGTH
                    raise long_cell(self._context, line) if is_long else EOFError
                raise ValueError(
                    Message(
                        f"A quote opens in {self._context.place(line)} and is not closed at the "
                        "end of its cell. Close it, or use ",
                        Setting("quote", ("none",)),
                        " if quotes are ordinary characters in this file.",
                    )
                )
            return b'"%b"' % (inside.replace(2 * quote, quote) + rest).replace(b'"', b'""')

        return re.sub(field, plain, block)


def _scan(block: bytes, separator: int, types: set[pl.DataType]) -> tuple[int, bool, bool]:
    """Count the lines. Tell whether any text may need trimming, and any integer starts like 01."""
    data, has_quotes = np.frombuffer(block, np.uint8), b'"' in block
    n_lines, has_leading_zeros = 0, re.match(rb"0\d", block) is not None
    is_padded = not 32 < data[0] < 128 or (has_quotes and b'""' in block)
    for part in slices(len(data), _PIECE):
        piece = data[part.start : part.stop + 2]
        is_edge = piece == _LINE_FEED
        n_lines += int(np.count_nonzero(is_edge[:_PIECE]))
        is_edge |= piece == separator
        if has_quotes:
            is_edge |= piece == _QUOTE
        is_blank = (piece.view(np.int8) <= 32) > is_edge  # Or beyond ASCII, as some spaces are.
        if is_blank.any():
            if not is_padded and pl.String() in types:
                is_padded = (is_edge[:-1] & is_blank[1:] | is_blank[:-1] & is_edge[1:]).any()
            is_edge |= is_blank
        if not has_leading_zeros and pl.Int64() in types:
            has_leading_zeros = (
                is_edge[:-2] & (piece[1:-1] == _ZERO) & (piece[2:] - _ZERO < 10)
            ).any()
    return n_lines, is_padded, has_leading_zeros


def _may_be_short(frame: pl.DataFrame, block: bytes, separator: int) -> bool:
    """Whether some row may lack fields, which Polars gives as it gives empty ones."""
    if not frame[:, -1].has_nulls():
        return False
    n_separators = np.count_nonzero(np.frombuffer(block, np.uint8) == separator)
    return b'"' in block or n_separators != len(frame) * (frame.width - 1)


def _records(block: bytes, separator: int) -> tuple[np.ndarray, np.ndarray]:
    """The line, from 0, on which each row of plain CSV starts, and its number of fields."""
    data = np.frombuffer(block, np.uint8)
    is_bare = ~np.logical_xor.accumulate(data == _QUOTE)
    line_ends = np.flatnonzero(data == _LINE_FEED)
    last_lines = np.flatnonzero(is_bare[line_ends])
    n_before = np.searchsorted(np.flatnonzero((data == separator) & is_bare), line_ends[last_lines])
    return np.append(0, last_lines[:-1] + 1), np.diff(n_before, prepend=0) + 1


def _are_quotes_plain(block: bytes, separator: int) -> bool:
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)
    is_edge = np.isin(np.arange(256), (separator, _LINE_FEED, _QUOTE))
    outside = data[quotes[::2] - 1], data[quotes[1::2] + 1]  # A block ends in a line feed.
    return len(quotes) % 2 == 0 and all(is_edge[side].all() for side in outside)


def _below_comments(comments: str, rest: str, separator: str) -> tuple[str, int]:
    """Drop the comments above a table, and count them. The last stays if it may hold the names."""
    *above, last = comments[:-1].split("\n")
    last, mark = (last.lstrip("# "), None) if separator == " " else (last, separator)
    first_row = _QUOTED_FIELD.sub("q", rest.lstrip("\n").partition("\n")[0])
    if len(last.split(mark)) == len(first_row.split(mark)):
        return f"{last}\n{rest}", len(above)
    return rest, len(above) + 1


def _separator_of(text: str, context: ReadContext) -> str:
    """The separator that gives most lines the same number of fields."""
    sample = "\n".join(text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
    lines = [line for line in _QUOTED_FIELD.sub("q", sample).split("\n") if line.strip()]
    if not lines or (
        lines[0].strip() in context.wanted and context.like and len(context.like.columns) <= 2
    ):
        return ";" if context.like and any("," in line for line in lines) else ","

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
