"""A pass over a workbook's XML, for what its reader does not tell.

That reader loads a sheet as a full rectangle, copies a shared string into every cell that uses it,
and aborts the process where those do not fit. Nor does it say which cells are errors or text.
"""

import posixpath
import zipfile
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from xml.parsers import expat

Attributes = dict[str, str]

_TEXT_TYPES = ("s", "str", "inlineStr")


@dataclass
class Survey:
    """The extent of a sheet's values, and the (row, column) pairs, from 0, of some kinds of cell.

    text_length : the characters in its cells that come from shared or repeated strings.
    """

    height: int = 0
    width: int = 0
    text_length: int = 0
    texts: array = field(default_factory=lambda: array("q"))
    errors: array = field(default_factory=lambda: array("q"))
    error_names: set[str] = field(default_factory=set)

    @property
    def corner(self) -> str:
        letters, rest = "", self.width
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(65 + letter) + letters
        return f"{letters}{self.height}"


class Surveyor:
    """Surveys the sheets of one xlsx archive."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        self.sheet_parts = self._sheet_parts()
        self._string_lengths = self._shared_lengths()

    def survey(self, sheet: str) -> Survey:
        found, lengths = Survey(), self._string_lengths
        row, column, kind, value = -1, -1, "n", list[str]()
        parser = _parser()

        def start(tag: str, attributes: Attributes) -> None:
            nonlocal row, column, kind
            tag = _local(tag)
            if tag == "c":
                kind, column = attributes.get("t", "n"), column + 1
                if place := attributes.get("r"):
                    letters = place.rstrip("0123456789")
                    row, column = int(place[len(letters) :]) - 1, _column_of(letters)
            elif tag in ("v", "is"):
                if row >= found.height:
                    found.height = row + 1
                if column >= found.width:
                    found.width = column + 1
                if kind in _TEXT_TYPES:
                    found.texts.extend((row, column))
                if kind in ("s", "e"):  # Other values are not needed, and calls are costly.
                    parser.CharacterDataHandler, parser.EndElementHandler = value.append, end
            elif tag == "row":
                row, column = int(attributes.get("r", row + 2)) - 1, -1

        def end(_: str) -> None:
            parser.CharacterDataHandler = parser.EndElementHandler = None
            text = "".join(value)
            value.clear()
            if kind == "e":
                found.errors.extend((row, column))
                found.error_names.add(text)
            elif text:
                found.text_length += lengths[int(text)]

        parser.StartElementHandler = start
        self._parse(self.sheet_parts[sheet], parser)
        return found

    def _sheet_parts(self) -> dict[str, str]:
        targets = {
            link.get("Id"): link.get("Target", "")
            for link in self._elements("xl/_rels/workbook.xml.rels", "Relationship")
        }
        parts = {}
        for sheet in self._elements("xl/workbook.xml", "sheet"):
            target = targets[{_local(key): value for key, value in sheet.items()}["id"]]
            path = target if target.startswith("xl/") else posixpath.join("xl", target)
            parts[sheet["name"]] = self._parts[posixpath.normpath(path).lstrip("/").lower()]
        return parts

    def _shared_lengths(self) -> list[int]:
        lengths: list[int] = [0]

        def start(tag: str, _: Attributes) -> None:
            if _local(tag) == "si":
                lengths.append(0)

        def add(text: str) -> None:
            lengths[-1] += len(text.encode())

        parser = _parser()
        parser.StartElementHandler, parser.CharacterDataHandler = start, add
        for key, part in self._parts.items():
            if key.endswith("sharedstrings.xml"):
                self._parse(part, parser)
                break
        return lengths[1:]

    def _elements(self, key: str, name: str) -> list[Attributes]:
        found: list[Attributes] = []

        def start(tag: str, attributes: Attributes) -> None:
            if _local(tag) == name:
                found.append(attributes)

        parser = _parser()
        parser.StartElementHandler = start
        self._parse(self._parts[key], parser)
        return found

    def _parse(self, part: str, parser: expat.XMLParserType) -> None:
        with self._archive.open(part) as xml:
            _feed(parser, xml.read)


def survey_open_document(archive: zipfile.ZipFile) -> Survey:
    """All the sheets of an .ods file as one. A row or cell there may say how often it repeats."""
    found, parser = Survey(), _parser()
    rows_end, n_rows, columns_end, copies = 0, 1, 0, 0

    def start(tag: str, attributes: Attributes) -> None:
        nonlocal rows_end, n_rows, columns_end, copies
        if tag == "table:table":
            rows_end = found.height
        elif tag == "table:table-row":
            n_rows = int(attributes.get("table:number-rows-repeated", 1))
            rows_end, columns_end = rows_end + n_rows, 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            n_columns = int(attributes.get("table:number-columns-repeated", 1))
            columns_end, copies = columns_end + n_columns, n_rows * n_columns
            if any(key.startswith("office:") for key in attributes):
                found.height, found.width = rows_end, max(found.width, columns_end)
            add(attributes.get("office:string-value", ""))
        elif tag == "text:s":
            found.text_length += copies * int(attributes.get("text:c", 1))

    def add(text: str) -> None:
        found.text_length += copies * len(text.strip())

    parser.StartElementHandler, parser.CharacterDataHandler = start, add
    with archive.open("content.xml") as xml:
        _feed(parser, xml.read)
    return found


def _parser() -> expat.XMLParserType:
    def refuse(*_: object) -> None:
        raise ValueError("it declares a document type")

    parser = expat.ParserCreate()
    parser.buffer_text, parser.StartDoctypeDeclHandler = True, refuse
    return parser


def _feed(parser: expat.XMLParserType, read: Callable[[int], bytes]) -> None:
    while piece := read(2**22):
        parser.Parse(piece)
    parser.Parse(b"", True)


def _local(tag: str) -> str:
    return tag.rpartition(":")[2] if ":" in tag else tag


@cache
def _column_of(letters: str) -> int:
    if not (letters.isalpha() and letters.isascii() and len(letters) < 7):
        raise ValueError("a cell has no valid address")
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(letters.upper()[::-1])) - 1
