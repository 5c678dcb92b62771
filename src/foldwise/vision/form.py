"""A trained detector, as plain arrays."""

from functools import cached_property

import numpy as np

from foldwise.classifiers.cascade.stages import Stage, cascade_margins, check_stages, stage_ends
from foldwise.runtime.arrays import Bytes, Floats, Floats32, Ints, Ints32
from foldwise.runtime.stored import require, stored
from foldwise.vision.features import LEAST_SPREAD, Patches, all_fit, corners
from foldwise.vision.scan import Program

SMALLEST_WINDOW = 4
LARGEST_WINDOW = 64  # Beyond it, sums of pixels would outgrow float32.


@stored
class HaarCascade:
    """Stump i reads `features[i]` in a window of `height` x `width` pixels.

    It adds `votes[i, 1]` to the window's score if the value exceeds `cuts[i]`, else `votes[i, 0]`.
    The stages take the stumps in order.
    """

    height: int
    width: int
    features: Ints32
    cuts: Floats32
    votes: Floats32
    stages: tuple[Stage, ...]
    stop_reason: str

    @property
    def window(self) -> tuple[int, int]:
        return self.height, self.width

    @cached_property
    def program(self) -> Program:
        rows, columns, weights = map(np.ascontiguousarray, corners(self.features))
        return Program(
            self.height,
            self.width,
            LEAST_SPREAD,
            rows,
            columns,
            weights.astype(np.int32),
            self.cuts.copy(),  # A loaded array may be read-only, which would be compiled anew.
            self.votes.copy(),
            stage_ends(self.stages),
            np.array([stage.threshold for stage in self.stages], np.float32),
        )

    def margins(self, pixels: Bytes) -> Floats:
        """Score a stack of window-sized patches. Those above 0 pass every stage."""

        def votes(alive: Ints, stumps: slice) -> Floats:
            above = Patches(pixels[alive]).values(self.features[stumps]) > self.cuts[stumps, None]
            low, high = self.votes[stumps].T[:, :, None].astype(np.float64)
            return np.where(above, high, low).cumsum(axis=0)[-1]  # In order, whatever the batch.

        return cascade_margins(self.stages, len(pixels), votes)

    def check(self) -> None:
        """Raise ValueError unless every shape and index is safe to scan with."""
        sides_fit = all(SMALLEST_WINDOW <= side <= LARGEST_WINDOW for side in self.window)
        require(sides_fit, "the window's size is out of range")
        count = self.cuts.size
        shapes = self.features.shape, self.cuts.shape, self.votes.shape
        require(shapes == ((count, 5), (count,), (count, 2)), "the stumps' arrays do not match")
        require(all_fit(self.features, self.window), "a feature lies outside the window")
        require(np.isfinite(self.cuts).all(), "a stump's cut is not finite")
        require((np.abs(self.votes) < 1e6).all(), "a stump's vote is out of range")
        check_stages(self.stages, count)
