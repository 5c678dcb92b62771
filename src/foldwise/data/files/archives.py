"""Compressed files, and zip archives of one table."""

import bz2
import gzip
import lzma
import shutil
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Any

from foldwise.data.files.cells import Job, damage_explained
from foldwise.data.files.limits import refuse_expansion, require_room
from foldwise.data.files.signatures import not_a_table
from foldwise.runtime.messages import listed

DECOMPRESSORS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
# zipfile raises RuntimeError for a password, and bz2 OSError for damage.
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)

_PIECE = 2**20
_BYTES_A_FIELD = 32
_UNPACK_IT = "If it is what you expect, unpack it first."
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "xl/_rels/workbook.xml.rels"}
_OTHER_PACKAGES = {
    "arrays/0.npy": "a Foldwise model file",
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "Index/Document.iwa": "an Apple Numbers or Pages document",
}
_NOTES = ("readme", "license", "licence", "index", "thumbs")
_NOTE_ENDINGS = (".names", ".md", ".pdf", ".doc", ".docx", ".html", ".rtf")


def spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A copy on disk, of a stream that cannot be read twice."""
    spool = stack.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, spool)
    spool.seek(0)
    return spool


def size_of(file: IO[bytes]) -> int:
    size = file.seek(0, 2)
    file.seek(0)
    return size


def decompressed(file: IO[bytes], format_: str, packed: int, job: Job) -> IO[bytes]:
    """These formats do not state their size reliably, so a first pass measures it."""
    stream = DECOMPRESSORS[format_](file)
    _measure(stream, format_, packed, job)
    stream.seek(0)
    return stream


def _measure(stream: IO[bytes], format_: str, packed: int, job: Job) -> None:
    size = n_fields = 0
    while True:
        with damage_explained(job, format_, *DAMAGE, MemoryError):
            piece = stream.read(_PIECE)
        if not piece:
            break
        size, n_fields = size + len(piece), n_fields + sum(map(piece.count, b",;\t|\n"))
        refuse_expansion(job, packed, size, _UNPACK_IT)
    if job.like is None:  # New rows are streamed.
        require_room(_BYTES_A_FIELD * n_fields, f"Reading {job.name}", "Use a sample of its rows.")


def opened_zip(file: IO[bytes], job: Job) -> zipfile.ZipFile:
    with damage_explained(job, "xlsx or zip", *DAMAGE, ValueError):
        return zipfile.ZipFile(file)


def is_workbook(archive: zipfile.ZipFile) -> bool:
    names = {name.replace("\\", "/").lower() for name in archive.namelist()}
    return bool(names & _WORKBOOK_PARTS) or {"mimetype", "content.xml"} <= names


def only_table(archive: zipfile.ZipFile, packed: int, job: Job) -> IO[bytes]:
    """The archive's one file, apart from hidden files and documentation."""
    names = archive.namelist()
    for part, what in _OTHER_PACKAGES.items():
        if part in names:
            raise not_a_table(job, what)
    if names == ["manifest.json"]:
        raise not_a_table(job, "a Foldwise model file")
    files = [part for part in archive.infolist() if not _is_hidden(part.filename)]
    tables = [part for part in files if not _is_note(part.filename)] or files
    if not tables:
        raise ValueError(f"{job.name} is an empty zip archive. Check the step that made it.")
    if len(tables) > 1:
        raise ValueError(
            f"{job.name} is a zip archive of several files: "
            f"{listed([part.filename for part in tables])}. Unpack it, and name one."
        )
    if tables[0].flag_bits & 1:
        raise ValueError(f"{job.name} is a zip archive with a password. Unpack it first.")
    refuse_expansion(job, packed, tables[0].file_size, _UNPACK_IT)
    with damage_explained(job, "zip", *DAMAGE, ValueError):
        stream = archive.open(tables[0])
    _measure(stream, "zip", packed, job)
    stream.seek(0)
    return stream


def verify(
    archive: zipfile.ZipFile, parts: list[zipfile.ZipInfo], packed: int, job: Job, remedy: str
) -> None:
    """Check the sizes that the parts state, and then that they hold no more."""
    refuse_expansion(job, packed, sum(part.file_size for part in parts), remedy)
    with damage_explained(job, "xlsx or zip", *DAMAGE, ValueError, MemoryError):
        for part in parts:
            with archive.open(part) as stream:
                while stream.read(_PIECE):  # It stops at the stated size, and checks the sum.
                    pass


def _is_hidden(name: str) -> bool:
    return name.endswith("/") or "__MACOSX/" in name or PurePosixPath(name).name.startswith(".")


def _is_note(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return path.suffix in _NOTE_ENDINGS or (
        path.stem in _NOTES and path.suffix in ("", ".txt", ".db")
    )
