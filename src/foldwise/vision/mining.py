"""Hard negatives: the windows of background images that a cascade still mistakes for objects."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from foldwise.runtime.arrays import Bytes, Floats32
from foldwise.runtime.threads import Workers
from foldwise.vision.pyramid import Pyramid, Shape, Tile, rotation, scales
from foldwise.vision.scan import Program, scan

_TILE = (192, 192)
_SCALE_STEP = 1.3
_MOST_ZOOM = 2.0  # Enlarged backgrounds are smooth, as blurred photographs are.
_MOST_VARIATIONS = 100
_MOST_VIEWS = 100_000
_LEAST_VIEWS_PER_HAUL = 500
_BATCH = 64


class View(NamedTuple):
    """A part of a background image in which to seek false alarms."""

    background: Pyramid
    tile: Tile
    variation: int  # 0 is the tile as it is; any other number seeds a distortion.


class Miner:
    """Works through the views of the backgrounds, dropping each once it has no more to give.

    A window that one cascade rejects stays rejected as stages are added, so all of training
    scans most views only once.
    """

    def __init__(
        self, backgrounds: list[Bytes], window: Shape, vary: bool, random: np.random.Generator
    ) -> None:
        self._window, self._random = window, random
        pyramids = [Pyramid(background) for background in backgrounds]
        views = [View(pyramid, tile, 0) for pyramid, tile in self._tiles(pyramids, 1.0)]
        if vary and views:
            places = self._tiles(pyramids, 1 / _MOST_ZOOM)
            count = min(_MOST_VARIATIONS * len(places), _MOST_VIEWS)
            picks = random.integers(len(places), size=count).tolist()
            chosen = enumerate((places[pick] for pick in picks), 1)
            views += [View(pyramid, tile, number) for number, (pyramid, tile) in chosen]
        self._views = deque(views[position] for position in random.permutation(len(views)))

    def mine(self, program: Program, wanted: int, workers: Workers) -> tuple[Bytes, Floats32]:
        """Return about `wanted` windows that pass `program` and their scores, or all there are."""
        # Taking few from each view keeps the haul varied.
        quota = math.ceil(wanted / min(_LEAST_VIEWS_PER_HAUL, len(self._views) or 1))
        patches, scores = [np.empty((0, *self._window), np.uint8)], [np.empty(0, np.float32)]

        def search(job: tuple[View, int]) -> tuple[Bytes, Floats32, bool]:
            view, seed = job
            pixels = _rendered(view)
            hits = scan(pixels, program)
            taken = np.arange(len(hits.scores))
            if len(taken) > quota:
                taken = np.random.default_rng(seed).choice(len(taken), quota, replace=False)
            windows = sliding_window_view(pixels, self._window)
            found = windows[hits.tops[taken], hits.lefts[taken]]
            return found, hits.scores[taken], len(taken) < len(hits.scores)

        unseen = len(self._views)
        while wanted > 0 and unseen:
            batch = [self._views.popleft() for _ in range(min(_BATCH, unseen))]
            unseen -= len(batch)
            jobs = zip(batch, self._random.integers(2**32, size=len(batch)).tolist(), strict=True)
            for view, (found, marks, has_more) in zip(
                batch, workers.map(search, jobs), strict=True
            ):
                patches.append(found)
                scores.append(marks)
                wanted -= len(found)
                if has_more:
                    self._views.append(view)
        return np.concatenate(patches), np.concatenate(scores)

    def _tiles(self, pyramids: list[Pyramid], first_scale: float) -> list[tuple[Pyramid, Tile]]:
        return [
            (pyramid, tile)
            for pyramid in pyramids
            for scale in scales(pyramid.shape, self._window, first_scale, _SCALE_STEP).tolist()
            for tile in pyramid.tiles(scale, self._window, _TILE)
        ]


def _rendered(view: View) -> Bytes:
    """The view's pixels: as they are, or turned, stretched, and perhaps mirrored and inverted."""
    if not view.variation:
        return view.background.pixels(view.tile)
    turn, tall, wide, upright, mirror, invert = np.random.default_rng(view.variation).random(6)
    # Scenes are full of level and upright edges, so half of the turns are right angles.
    quarters = math.floor(4 * turn) if upright < 0.5 else 4 * turn
    stretch = [1.5 ** (2 * tall - 1), math.copysign(1.5 ** (2 * wide - 1), mirror - 0.5)]
    pixels = view.background.pixels(view.tile, rotation(quarters * math.pi / 2) * stretch)
    return ~pixels if invert < 0.5 else pixels
