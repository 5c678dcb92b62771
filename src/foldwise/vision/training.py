"""A cascade's training, with image patches as examples and Haar features as columns."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from foldwise.classifiers.adaboost.samme import Round, boost
from foldwise.classifiers.adaboost.stumps import StumpSearch
from foldwise.classifiers.cascade.training import (
    NEGATIVE,
    POSITIVE,
    CascadeTrainer,
    Examples,
    Goals,
)
from foldwise.runtime.arrays import Bools, Bytes, Floats, Floats32, Ints32
from foldwise.runtime.messages import counted
from foldwise.runtime.threads import Workers, blocks, checkpoint
from foldwise.vision.features import Patches, random_features
from foldwise.vision.form import HaarCascade
from foldwise.vision.mining import Miner
from foldwise.vision.pyramid import Shape, rotation, warp

_BINS = 64
_VALUES_PER_TASK = 2**19
_FEWEST_NEGATIVES = 50


class HaarStump(NamedTuple):
    """A threshold on one Haar feature, with a vote for each side."""

    feature: Ints32
    cut: np.float32
    votes: Floats32


class HaarTrainer(CascadeTrainer[HaarStump]):
    """Trains a cascade of Haar stumps on image patches.

    Each stage draws `n_features` afresh, and tops the negatives up to `n_negatives`.
    """

    def __init__(
        self,
        examples: Examples,
        goals: Goals,
        miner: Miner,
        *,
        n_features: int,
        n_negatives: int,
        random: np.random.Generator,
        workers: Workers,
    ) -> None:
        super().__init__(examples, goals)
        self._window: Shape = examples.items.shape[1:]
        self._miner, self._random, self._workers = miner, random, workers
        self._n_features, self._n_negatives = n_features, n_negatives

    def cascade(self, stop_reason: str = "") -> HaarCascade:
        stumps = [latest.tree for latest in self.rounds]
        return HaarCascade(
            *self._window,
            np.array([stump.feature for stump in stumps], np.int32).reshape(-1, 5),
            np.array([stump.cut for stump in stumps], np.float32),
            np.array([stump.votes for stump in stumps], np.float32).reshape(-1, 2),
            self.stages,
            stop_reason,
        )

    def replenish(self) -> str | None:
        wanted = self._n_negatives - self.examples.count(NEGATIVE)
        patches, scores = self._miner.mine(self.cascade().program, wanted, self._workers)
        self.examples += Examples.of(patches, NEGATIVE, scores)
        left = self.examples.count(NEGATIVE)
        if left >= (min(_FEWEST_NEGATIVES, self._n_negatives) if self.stages else 1):
            return None
        return (
            f"a search of them found {counted(left, 'window')} that it does not reject. If it "
            "gives false boxes, add more backgrounds"
        )

    def boosted(
        self, training: Bools, weights: Floats
    ) -> Iterator[tuple[Round[HaarStump], Floats]]:
        features = random_features(self._window, self._n_features, self._random)
        codes, lows, steps = self._binned(features, Patches(self.examples.items[training]))
        labels = (self.examples.roles[training] == POSITIVE).astype(np.int64)
        search = StumpSearch(codes, np.full(len(codes), _BINS), labels, 2, self._workers)
        patches = Patches(self.examples.items)
        for stump, error, say in boost(search.grow, weights, 2):
            feature = features[stump.column]
            cut = np.float32(lows[stump.column] + (stump.cut + 1) * steps[stump.column])
            votes = np.array([say if label else -say for label in stump.classes], np.float32)
            above = patches.values(feature[None])[0] > cut
            yield Round(HaarStump(feature, cut, votes), error, say), votes[above.astype(np.int8)]

    def _binned(self, features: Ints32, patches: Patches) -> tuple[np.ndarray, Floats32, Floats32]:
        """Each value's bin, and each feature's lowest value and width of bin."""
        codes = np.empty((len(features), len(patches)), np.uint16)
        lows, steps = np.empty((2, len(features)), np.float32)

        def fill(part: slice) -> None:
            values = patches.values(features[part])
            lows[part] = values.min(axis=1)
            values -= lows[part, None]
            steps[part] = np.maximum(values.max(axis=1), 1e-3) / (_BINS - 0.5)
            values /= steps[part, None]
            codes[part] = values

        self._workers.map(fill, blocks(len(features), _VALUES_PER_TASK // len(patches) + 1))
        return codes, lows, steps


def varied(patches: Bytes, count: int, mirror: bool, random: np.random.Generator) -> Bytes:
    """The patches, then altered copies up to `count`, as a sliding window would meet them."""
    copies = np.empty((max(count - len(patches), 0), *patches.shape[1:]), np.uint8)
    for part in blocks(len(copies), 1000):
        checkpoint()
        originals = patches[np.arange(part.start, part.stop) % len(patches)]
        copies[part] = _relit(_moved(originals, mirror, random), random)
    return np.concatenate([patches, copies])


def _moved(patches: Bytes, mirror: bool, random: np.random.Generator) -> Bytes:
    moved, middle = np.empty_like(patches), np.divide(patches.shape[1:], 2)
    shifts = random.uniform(-0.6, 0.6, (len(patches), 2))
    angles = random.normal(0, math.radians(4), len(patches))
    stretches = random.uniform(0.93, 1.07, (len(patches), 2))
    if mirror:
        stretches[:, 1] *= random.choice([-1, 1], len(patches))
    for patch, out, shift, angle, stretch in zip(
        patches, moved, shifts, angles, stretches, strict=True
    ):
        warp(patch, middle + shift, rotation(angle) * stretch, out)
    return moved


def _relit(patches: Bytes, random: np.random.Generator) -> Bytes:
    """Blur or sharpen, bend the tones, light from one side, and add grain."""
    count, height, width = patches.shape

    def each(low: float, high: float) -> Floats:
        return random.uniform(low, high, (count, 1, 1))

    light = (patches / 255) ** (2 ** each(-0.7, 0.7))
    light += each(-0.5, 1) * (gaussian_filter(light, 1.0, axes=(1, 2)) - light)
    down, across = np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width)
    light *= 1 + each(-0.15, 0.15) * down + each(-0.3, 0.3) * across
    light += each(0, 0.15) * light.std(axis=(1, 2), keepdims=True) * random.normal(size=light.shape)
    light /= np.maximum(light.max(axis=(1, 2), keepdims=True), 1)
    return np.rint(255 * np.maximum(light, 0)).astype(np.uint8)
