"""Telling a file's format from its first bytes."""

import re
from pathlib import Path

from foldwise.io.context import ReadContext
from foldwise.runtime.messages import Message, Setting

HEAD_LENGTH = 1024

ENGINES = {"sqlite": rb"SQLite format 3\x00", "duckdb": rb".{8}DUCK..\x00{6}"}
_READ = {
    **ENGINES,
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1",
    "xlsx": rb"\xd0\xcf\x11\xe0",
    "spss": rb"\$FL[23]|.{40,200}SPSS PORT FILE",
    "stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sas": rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
}
_REFUSED = {
    "an Arrow or Feather file": rb"ARROW1\x00|FEA1\x00",
    "an Avro file": rb"Obj\x01",
    "an HDF5 file": rb"\x89HDF\r\n",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a NumPy array": rb"\x93NUMPY",
    "an ORC file": rb"ORC[\x00-\x08\x0a\x11].{0,60}\x00",
    "an R data file": rb"RD[ABX][23]\n|X\n\x00\x00\x00",
    "a Pickle file": rb"\x80[\x02-\x05]",
    "a Portable Network Graphics image": rb"\x89PNG",
    "a JPEG image": rb"\xff\xd8\xff",
    "a Zstandard, 7z or RAR archive": rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a",
    "a tar archive": rb".{257}ustar(\x00|  \x00)",
    "a PDF document": rb"%PDF-",
    "an RTF document": rb"\{\\rtf",
    "a web page": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|table)[\s>]",
    "an XML document": rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE)\s",
}


def format_of(head: bytes, context: ReadContext) -> str | None:
    """The name of a binary format that can be read, or None for what may be text."""
    for name, signature in _READ.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for name, signature in _REFUSED.items():
        if context.options.format is None and re.match(signature, head, re.DOTALL):
            raise not_a_table(context, name)
    return None


def engine_of_file(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(HEAD_LENGTH)
    return next((name for name, sign in ENGINES.items() if re.match(sign, head, re.DOTALL)), None)


def not_a_table(context: ReadContext, what: str) -> ValueError:
    return ValueError(
        f"{context.name} is {what}, which Foldwise cannot read as a table. "
        "Export the data as CSV, Parquet or xlsx."
    )


def not_text(context: ReadContext) -> ValueError:
    return ValueError(
        Message(
            f"{context.name} is not {context.options.encoding} text, nor in another format that "
            "Foldwise reads. Save it as UTF-8, or name its encoding with ",
            Setting("encoding", ("cp1252", "utf-16")),
            ".",
        )
    )
