"""Which Foldwise this is."""

import hashlib
from pathlib import Path

VERSION = "0.1.0"
PACKAGE = Path(__file__).parents[1]


def source_digest() -> str:
    """A digest of the package's source as it is on disk. Two commits may share a `VERSION`."""
    digest = hashlib.sha256(VERSION.encode())
    for name in sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")):
        if (PACKAGE / name).is_file():  # An editor's lock may be a dangling link.
            digest.update(name.encode() + (PACKAGE / name).read_bytes())
    return digest.hexdigest()[:16]
