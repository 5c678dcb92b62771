"""Compressed files, and zip archives of one table."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO, Any

from foldwise.io.context import ReadContext, damage_explained
from foldwise.io.expansion import unpacked_size
from foldwise.io.signatures import not_a_table
from foldwise.runtime.messages import listed

PACKINGS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open, "zip": None}
# zipfile raises RuntimeError for a password, and bz2 OSError for damage.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, OSError, UnicodeError, OverflowError),
)

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "xl/_rels/workbook.xml.rels"}
_OTHER_PACKAGES = {
    "arrays/0.npy": "a Foldwise model file",
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "Index/Document.iwa": "an Apple Numbers or Pages document",
}
_NOTES = ("readme", "license", "licence", "index", "thumbs")
_NOTE_ENDINGS = (".names", ".md", ".pdf", ".doc", ".docx", ".html", ".rtf")


def unpacked(file: IO[bytes], packing: str, context: ReadContext) -> IO[bytes] | None:
    """What a packed file holds, once a first pass has measured it. None for a workbook."""
    with damage_explained(context.name, "xlsx or zip" if packing == "zip" else packing, *DAMAGE):
        if packing != "zip":
            stream = PACKINGS[packing](file)
        elif _is_workbook(archive := zipfile.ZipFile(file)):
            return None
        else:
            stream = archive.open(_only_table(archive, context))
        unpacked_size(stream, context, "If it is what you expect, unpack it first.")
    return stream


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    names = {name.replace("\\", "/").lower() for name in archive.namelist()}
    return bool(names & _WORKBOOK_PARTS) or {"mimetype", "content.xml"} <= names


def _only_table(archive: zipfile.ZipFile, context: ReadContext) -> zipfile.ZipInfo:
    """The archive's one file, apart from hidden files and documentation."""
    names = archive.namelist()
    for part, what in _OTHER_PACKAGES.items():
        if part in names:
            raise not_a_table(context, what)
    if names == ["manifest.json"]:
        raise not_a_table(context, "a Foldwise model file")
    files = [part for part in archive.infolist() if not _is_hidden(part.filename)]
    tables = [part for part in files if not _is_note(part.filename)] or files
    if not tables:
        raise ValueError(f"{context.name} is an empty zip archive. Check the step that made it.")
    if len(tables) > 1:
        raise ValueError(
            f"{context.name} is a zip archive of several files: "
            f"{listed([part.filename for part in tables])}. Unpack it, and name one."
        )
    if tables[0].flag_bits & 1:
        raise ValueError(f"{context.name} is a zip archive with a password. Unpack it first.")
    return tables[0]


def _is_hidden(name: str) -> bool:
    return name.endswith("/") or "__MACOSX/" in name or PurePosixPath(name).name.startswith(".")


def _is_note(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return path.suffix in _NOTE_ENDINGS or (
        path.stem in _NOTES and path.suffix in ("", ".txt", ".db")
    )
