"""A trained detector, as plain arrays."""

from functools import cached_property

import numpy as np

from foldwise.classifiers.cascade.stages import Stage, check_stages, stage_ends
from foldwise.runtime.arrays import Bytes, Floats, Floats32, Ints32
from foldwise.runtime.stored import require, stored
from foldwise.vision.features import LEAST_SPREAD, Patches, all_fit, corners
from foldwise.vision.scan import Program

SMALLEST_WINDOW = 4
LARGEST_WINDOW = 64  # Beyond it, sums of pixels would outgrow float32.


@stored("HaarCascade")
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
        """Each window-sized patch's least lead over a threshold: above 0 if it passes them all.

        No patch leaves early, as the first stages' few features would rank the rejected coarsely.
        """
        patches, scores = Patches(pixels), np.zeros(len(pixels))
        margins = np.full(len(pixels), np.inf)
        for stage, end in zip(self.stages, stage_ends(self.stages), strict=True):
            stumps = slice(end - stage.size, end)
            above = patches.values(self.features[stumps]) > self.cuts[stumps, None]
            for sides, (low, high) in zip(above, self.votes[stumps], strict=True):
                scores += np.where(sides, high, low)
            margins = np.minimum(margins, scores - stage.threshold)
        return margins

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
