"""An image at any scale and angle, cut into tiles small enough to stay in cache."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foldwise.runtime.arrays import Bytes, Floats
from foldwise.runtime.jit.compiling import inline_kernel, kernel

Shape = tuple[int, int]

_FRACTION_BITS = 24


class Tile(NamedTuple):
    """Part of an image that has been shrunk by `scale`, in the shrunk image's pixels."""

    scale: float
    top: int
    left: int
    height: int
    width: int


class Pyramid:
    """An image and its halvings. Reading from the nearest keeps fine detail from aliasing."""

    def __init__(self, image: Bytes) -> None:
        self.shape = image.shape
        self._octaves = [image]

    def tiles(self, scale: float, window: Shape, size: Shape) -> Iterator[Tile]:
        """Tiles that between them hold each window once; each holds up to `size` windows."""
        height, width = (int(side / scale + 1e-9) for side in self.shape)
        for top in range(0, height - window[0] + 1, size[0]):
            for left in range(0, width - window[1] + 1, size[1]):
                bottom = min(top + size[0] + window[0] - 1, height)
                right = min(left + size[1] + window[1] - 1, width)
                yield Tile(scale, top, left, bottom - top, right - left)

    def pixels(self, tile: Tile, distortion: Floats | None = None) -> Bytes:
        """Render a tile, with the 2 x 2 `distortion` applied about its centre."""
        centre = np.array([tile.top + tile.height / 2, tile.left + tile.width / 2]) * tile.scale
        steps = tile.scale * (np.eye(2) if distortion is None else distortion)
        return self._sampled(centre, steps, (tile.height, tile.width), tile.scale)

    def resized(self, shape: Shape) -> Bytes:
        scales = np.divide(self.shape, shape)
        return self._sampled(np.divide(self.shape, 2), np.diag(scales), shape, scales.min())

    def _sampled(self, centre: Floats, steps: Floats, shape: Shape, scale: float) -> Bytes:
        octave = max(0, math.floor(math.log2(scale)))
        octaves = self._octaves
        while len(octaves) <= octave:  # A new list each time, as threads may race here.
            self._octaves = octaves = [*octaves, _halved(octaves[-1])]
        pixels = np.empty(shape, np.uint8)
        warp(octaves[octave], centre / 2**octave, steps / 2**octave, pixels)
        return pixels


def scales(shape: Shape, window: Shape, first: float, step: float) -> Floats:
    """From `first`, in multiples of `step`, the scales at which `window` still fits in `shape`."""
    last = min(shape[0] / window[0], shape[1] / window[1])
    return first * step ** np.arange(math.floor(math.log(last / first, step) + 1e-9) + 1)


def rotation(angle: float) -> Floats:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _halved(image: Bytes) -> Bytes:
    pairs = image[:-1:2].astype(np.uint16) + image[1::2]
    return ((pairs[:, :-1:2] + pairs[:, 1::2] + 2) >> 2).astype(np.uint8)


@kernel
def warp(image: Bytes, centre: Floats, steps: Floats, out: Bytes) -> None:
    """Fill `out` by bilinear sampling; past its edges the image is mirrored.

    The middle of `out` shows the point `centre` (y, x) of the image, measured from its corner.
    Moving (down, right) in `out` moves by `steps @ (down, right)` in the image.
    """
    one = 1 << _FRACTION_BITS
    last_y, last_x = image.shape[0] - 1, image.shape[1] - 1
    step_y, step_x = int(steps[0, 1] * one), int(steps[1, 1] * one)
    right = (1 - out.shape[1]) / 2
    for row in range(out.shape[0]):
        down = row + (1 - out.shape[0]) / 2
        start_y = int((centre[0] - 0.5 + steps[0, 0] * down + steps[0, 1] * right) * one)
        start_x = int((centre[1] - 0.5 + steps[1, 0] * down + steps[1, 1] * right) * one)
        for column in range(out.shape[1]):
            y, below, y_share = _neighbours(start_y + column * step_y, last_y)
            x, beside, x_share = _neighbours(start_x + column * step_x, last_x)
            upper = image[y, x] * (256 - x_share) + image[y, beside] * x_share
            lower = image[below, x] * (256 - x_share) + image[below, beside] * x_share
            out[row, column] = (upper * (256 - y_share) + lower * y_share + (1 << 15)) >> 16


@inline_kernel
def _neighbours(position: int, last: int) -> tuple[np.uint64, np.uint64, int]:
    """The pixels either side of a fixed-point position, and the second's share in 256ths."""
    end = last << _FRACTION_BITS
    onward = 1
    if position < 0 or position >= end:
        position = end - abs(position % max(2 * end, 1) - end)
        onward = int(position < end)
    pixel = position >> _FRACTION_BITS
    return np.uint64(pixel), np.uint64(pixel + onward), (position >> (_FRACTION_BITS - 8)) & 255
