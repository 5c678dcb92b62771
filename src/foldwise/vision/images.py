"""Images in and out: files and arrays to grey bytes, and a picture with its boxes drawn."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from foldwise.runtime.arrays import Bytes, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.outputs import FileKind, require_output, writing

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BOX_COLOUR = (255, 64, 0)


def as_grey(image: Any, name: str = "The image") -> Bytes:
    """An image file, or an array of (height, width) or (height, width, channels), as grey bytes."""
    if isinstance(image, str | os.PathLike):
        image, name = _opened(Path(image)), repr(str(image))
    if hasattr(image, "getbands"):  # A Pillow image, whose array may hold palette numbers.
        if image.mode == "I":  # How Pillow holds the 16-bit levels of some formats.
            image = image.convert("I;16")
        image = image if image.mode[0] in "IF" else image.convert("L")
    pixels = np.asarray(image)
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise ValueError(
            f"{name} has shape {pixels.shape}. Give a path, or an array of (height, width) grey "
            "levels or (height, width, 3) colours."
        )
    pixels = as_bytes(pixels, name)
    if pixels.ndim == 3:
        colour = pixels.shape[2] >= 3
        pixels = np.rint(pixels[..., :3] @ _LUMA) if colour else pixels[..., 0]
    return np.require(pixels, np.uint8, ["C", "W"])


def as_greys(images: Any, name: str) -> list[Bytes]:
    """A folder of image files, or a stack or sequence of whatever `as_grey` takes."""
    if images is None:
        return []
    if isinstance(images, str | os.PathLike):
        images = image_files(Path(images))
    elif isinstance(images, np.ndarray) and images.dtype != object:
        if images.ndim < 3 and images.size:
            raise ValueError(
                f"{name} has shape {images.shape}. Give an array of (count, height, width), a "
                "list of images, or a folder."
            )
        images = as_bytes(images, name) if images.size else []
    elif not isinstance(images, Iterable):
        raise ValueError(
            f"{name} is one {type(images).__name__}. Give a list of images or a folder."
        )
    greys, n_bytes = [], 0
    for number, image in enumerate(images):
        greys.append(as_grey(image, f"{name}[{number}]"))
        n_bytes += greys[-1].nbytes
        require_memory(2 * n_bytes, f"Reading the {name}", "Give fewer or smaller pictures.")
    return greys


def as_bytes(pixels: np.ndarray, name: str) -> Bytes:
    """Grey levels run to 255; or to 65,535 in uint16, and to 1 in floats that go no higher."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {pixels.dtype} values. Give grey levels as numbers.")
    low, high = float(pixels.min()), float(pixels.max())
    white = 1 if pixels.dtype.kind in "bf" and high <= 1 else 255
    if pixels.dtype.kind == "u" and pixels.itemsize == 2 and high > 255:
        white = 65_535
    if not 0 <= low <= high <= white:
        raise ValueError(
            f"{name} holds values from {low:g} to {high:g}. Scale its grey levels to run from 0 "
            "to 255, or from 0 to 1."
        )
    return np.rint(pixels * np.float32(255 / white)).astype(np.uint8)


def image_files(path: Path) -> list[Path]:
    """The files under a folder that are named as images and are not hidden; or the one file."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path)!r}. Check the path.")
    pillow = _pillow().Image
    suffixes = {end for end, kind in pillow.registered_extensions().items() if kind in pillow.OPEN}
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in suffixes
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise ValueError(f"The folder {str(path)!r} holds no images. Put PNG or JPEG files in it.")
    return files


def _is_picture(image_format: str, path: Path) -> bool:
    """Whether a file is one picture of this format, rather than an animation or a stack."""
    pillow = _pillow().Image
    try:
        with pillow.open(path, formats=[image_format]) as picture:
            return getattr(picture, "n_frames", 1) == 1
    except (OSError, pillow.DecompressionBombError):
        return False


# Each title is Pillow's name for the format.
PICTURES = tuple(
    FileKind(image_format, endings, partial(_is_picture, image_format))
    for image_format, endings in {
        "PNG": (".png",),
        "JPEG": (".jpg", ".jpeg"),
        "WEBP": (".webp",),
        "TIFF": (".tif", ".tiff"),
        "BMP": (".bmp",),
        "GIF": (".gif",),
        "PPM": (".ppm",),
    }.items()
)


def save_annotated(source: Path, boxes: Ints, path: Path) -> None:
    """Write a copy of the picture at `source` with each box drawn, in the format of its suffix."""
    pillow, kind = _pillow(), require_output(path, *PICTURES)
    picture = _opened(source)
    if picture.mode[0] in "IF":
        picture = pillow.Image.fromarray(as_grey(picture))
    picture = picture.convert("RGB")
    pen, thickness = pillow.ImageDraw.Draw(picture), 1 + max(picture.size) // 500
    for x, y, width, height in boxes.tolist():
        pen.rectangle((x, y, x + width - 1, y + height - 1), outline=_BOX_COLOUR, width=thickness)
    with writing(path, kind) as draft:
        picture.save(draft, kind.title)


def _opened(path: Path) -> Any:
    pillow = _pillow()
    if not path.exists():
        raise FileNotFoundError(f"There is no image {str(path)!r}. Check the path.")
    try:
        with pillow.Image.open(path) as picture:
            return pillow.ImageOps.exif_transpose(picture)  # Upright, as a viewer shows it.
    except (OSError, SyntaxError, ValueError, pillow.Image.DecompressionBombError) as error:
        raise OSError(
            f"{str(path)!r} cannot be read as an image ({error}). Replace it or remove it."
        ) from error


def _pillow() -> ModuleType:
    try:
        import PIL.Image
        import PIL.ImageDraw
        import PIL.ImageOps
    except ImportError as error:
        raise ImportError(
            "Image files need Pillow, from Foldwise's `vision` extra: run `pip install pillow`. "
            "Arrays of pixels work without it."
        ) from error
    return PIL
