"""The model file: a zip of a versioned JSON manifest and plain arrays.

`load_predictor` needs no scikit-learn, which is slow to import, so the others import it late.
"""

import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.export.records import decoded, encoded
from foldwise.model.predictor import Predictor
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import shortened
from foldwise.runtime.outputs import MODEL, writing
from foldwise.runtime.stored import require
from foldwise.runtime.version import VERSION

FORMAT = 1
_LARGE_BYTES = 2**22
_MANIFEST = "manifest.json"

PathLike = str | os.PathLike[str]


def save(model: Any, path: PathLike) -> None:
    """Write a model, a fitted Foldwise estimator or a detector to one file, atomically.

    The file holds the schema and all preparation, and no pickle. A `GridSearchCV` is saved as
    its best estimator. The name ends in .fw, and only an earlier model file is replaced.
    """
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import check_is_fitted

    from foldwise.model.guests import refuse_guests
    from foldwise.model.model import Model

    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, BaseEstimator):
        raise TypeError(
            f"Cannot save a {type(model).__name__}. Pass a fitted estimator, or `study.model`."
        )
    check_is_fitted(model)
    if isinstance(model, Model):
        refuse_guests(model._predictor, "save")
    arrays: list[np.ndarray] = []
    content = encoded(model._predictor if isinstance(model, Model) else model, arrays)
    manifest = {"format": FORMAT, "foldwise": VERSION, "content": content}
    with (
        writing(path, MODEL) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        # Entries opened by name carry no date, so one model always gives the same bytes.
        with archive.open(_MANIFEST, "w") as entry:
            entry.write(json.dumps(manifest, allow_nan=False).encode())
        for number, array in enumerate(arrays):
            name = f"arrays/{number}.npy"
            member = name if _is_worth_deflating(array) else zipfile.ZipInfo(name)
            with archive.open(member, "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(array, order="C"), allow_pickle=False)


def _is_worth_deflating(array: np.ndarray) -> bool:
    """Training rows of measurements hardly shrink, and trying would take seconds."""
    if array.nbytes < _LARGE_BYTES:
        return True
    sample = array.flat[array.size // 2 : array.size // 2 + 8192].tobytes()
    return len(zlib.compress(sample, 1)) < 0.8 * len(sample)


def load(path: PathLike) -> Any:
    """Read back what `save` wrote. Loading runs no code from the file, and checks its arrays."""
    from foldwise.model.model import Model

    content = _read(path, forms_only=False)
    return Model(content) if isinstance(content, Predictor) else content


def load_predictor(path: PathLike) -> Predictor:
    """Read a model only to score rows: a study's members come without their estimator classes."""
    content = _read(path, forms_only=True)
    if isinstance(content, Predictor):
        return content
    from foldwise.model.model import predictor_of

    return predictor_of(content)


def _read(path: PathLike, forms_only: bool) -> Any:
    name = str(path)
    if not Path(path).is_file():
        raise FileNotFoundError(
            f"There is no model file at {name!r}. Check the path; `compare` writes model.fw "
            "in its output folder."
        )
    with Path(path).open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            unpacked = sum(entry.file_size for entry in archive.infolist())
            require_memory(2 * unpacked, "Unpacking it", "Use a machine with more")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] <= FORMAT:
                return _content(archive, manifest, forms_only)
        except Exception as error:  # Damage can surface from zip, JSON, NumPy or any check.
            raise ValueError(
                f"{name!r} is damaged, or is not a Foldwise model file "
                f"({shortened(str(error), 160)}). Copy it again, or fit the model again."
            ) from error
    raise ValueError(
        f"{name!r} has format {manifest['format']}, from a newer Foldwise; this version "
        f"({VERSION}) reads formats up to {FORMAT}. Upgrade Foldwise to open it."
    )


def _content(archive: zipfile.ZipFile, manifest: dict[str, Any], forms_only: bool) -> Any:
    unread = set(archive.namelist()) - {_MANIFEST}

    def array_at(number: int) -> np.ndarray:
        entry = io.BytesIO(archive.read(name := f"arrays/{number}.npy"))
        unread.discard(name)
        return np.require(
            np.lib.format.read_array(entry, allow_pickle=False), requirements=["C", "W"]
        )

    require(manifest["format"] >= 1, "its format is unknown")
    node = manifest["content"]
    content = decoded(node, array_at, forms_only and "record" in node)
    if isinstance(content, Predictor):
        content.check()
    else:
        require(hasattr(content, "fitted_"), "it holds no model")
    for name in unread if forms_only else ():
        archive.read(name)  # Reading an entry whole checks its CRC.
    return content
