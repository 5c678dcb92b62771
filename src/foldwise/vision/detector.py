"""The detector that users train and run."""

import math
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from foldwise.classifiers.cascade.stages import Stage
from foldwise.classifiers.cascade.training import (
    GOAL_RULES,
    HELD_OUT,
    NEGATIVE,
    POSITIVE,
    Examples,
    Goals,
    held_out,
)
from foldwise.classifiers.parameters import with_parameters
from foldwise.runtime import rules
from foldwise.runtime.arrays import Bytes, Floats, Ints
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import DataWarning, counted, warn
from foldwise.runtime.progress import Progress
from foldwise.runtime.stored import require
from foldwise.runtime.threads import Workers, blocks, thread_count, thread_map
from foldwise.vision.boxes import merged
from foldwise.vision.form import LARGEST_WINDOW, SMALLEST_WINDOW, HaarCascade
from foldwise.vision.images import as_grey, as_greys
from foldwise.vision.mining import Miner
from foldwise.vision.pyramid import Pyramid, Shape, Tile, scales
from foldwise.vision.scan import scan
from foldwise.vision.training import HaarTrainer, varied

_RULES = GOAL_RULES | {
    "window_size": rules.whole(SMALLEST_WINDOW, LARGEST_WINDOW),
    "n_samples": rules.whole(1),
    "n_features": rules.whole(1),
    "mirror": rules.FLAG,
    "vary_backgrounds": rules.FLAG,
    "verbose": rules.FLAG | rules.whole(0),
    "n_jobs": rules.JOBS,
    "random_state": rules.SEED,
}
_HELD_OUT_RUNS = 100
_TILE = (256, 512)
_PATCHES_PER_TASK = 2048


@with_parameters
class HaarDetector(BaseEstimator):
    """Finds one kind of object in images, with a boosted cascade of Haar features.

    Parameters
    ----------
    window_size : int, default=24
        The most pixels on the window's longer side, up to 64. Larger patches are shrunk to it.
    max_stages : int, default=20
        Training ends here, or earlier if the negatives run out.
    max_stage_size : int, default=200
        The most features in one stage.
    stage_recall : float, default=0.995
        The share of held-out positives that each stage must pass.
    stage_false_alarm_rate : float, default=0.5
        A stage is complete once it passes no more than this share of its negatives.
    validation_fraction : float, default=0.2
        The share of positives held out to set the thresholds.
    n_samples : int, default=10000
        Positives are made up to this number with altered copies, and each stage's negatives by
        mining the backgrounds.
    n_features : int, default=3000
        The Haar features drawn for each stage to choose from.
    mirror : bool, default=True
        Whether the object's mirror image counts as the object.
    vary_backgrounds : bool, default=True
        Also mine turned, stretched and inverted backgrounds. Turn it off if that could make
        something in them look like the object.
    n_jobs : int, optional
        Threads; all usable cores by default.
    random_state : int or RandomState, optional
        Chooses the held-out positives, the copies, the features and the order of mining.
    verbose : bool, default=False
        Report each stage on standard error.

    Attributes
    ----------
    window_ : tuple of int
        The window's (height, width), which is also the smallest object that can be found.
    stages_ : tuple
        Each stage's `size`, `threshold`, `recall` and `false_alarm_rate`.
    stop_reason_ : str
        Why training ended.

    Notes
    -----
    This is Viola and Jones's method. The window takes the positives' median shape. Some positives
    are held out, in runs of neighbouring files so that frames of one shot mostly stay together, and
    each part is made up with copies that are shifted, turned, blurred and relit. Each stage adds
    stumps on Haar features until it meets both its rates. The negatives are then topped up with
    background windows that still pass every stage. Detection tries every pixel of every scale, and
    averages the windows that overlap the best one into a box.

    Folders are read with their subfolders, in name order, leaving out hidden files and those
    without an image suffix. An image that cannot be read stops training, and is named.
    """

    _: KW_ONLY
    window_size: int = 24
    max_stages: int = 20
    max_stage_size: int = 200
    stage_recall: float = 0.995
    stage_false_alarm_rate: float = 0.5
    validation_fraction: float = 0.2
    n_samples: int = 10_000
    n_features: int = 3000
    mirror: bool = True
    vary_backgrounds: bool = True
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    def fit(self, positives: Any, negatives: Any = None, backgrounds: Any = None) -> Self:
        """Learn to tell the object from everything else.

        Each argument is a folder, a list of image files or arrays, or one stacked array.

        Parameters
        ----------
        positives
            Patches cropped to the object, all framed alike.
        negatives
            Patches of anything else.
        backgrounds
            Whole images without the object, from which hard negatives are mined.
        """
        self._check_parameters()
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        objects, others = as_greys(positives, "positives"), as_greys(negatives, "negatives")
        scenes, progress = as_greys(backgrounds, "backgrounds"), Progress(self.verbose)
        examples = self._examples(objects, others, random)
        height, width = examples.items.shape[1:]
        progress.say(
            f"Training a {width} x {height} window on {counted(len(objects), 'positive')}, "
            f"{counted(len(others), 'negative')} and {counted(len(scenes), 'background')}."
        )
        miner = Miner(scenes, (height, width), self.vary_backgrounds, random)
        with Workers(thread_count(self.n_jobs)) as workers:
            trainer = HaarTrainer(
                examples,
                Goals.of(self),
                miner,
                n_features=self.n_features,
                n_negatives=self.n_samples,
                random=random,
                workers=workers,
            )
            stop_reason = trainer.train(progress.say)
        if not trainer.stages:
            raise ValueError(
                "There are no negatives to learn from. Give patches of other things, or "
                f"backgrounds of at least {width} x {height} pixels."
            )
        self.fitted_ = trainer.cascade(stop_reason)
        if len(trainer.stages) < self.max_stages:
            warn(stop_reason, DataWarning, stacklevel=2)
        else:
            progress.say(stop_reason)
        return self

    def decision_function(self, patches: Any) -> Floats:
        """Score patches, resized to the window if need be. Those above 0 pass every stage.

        A score is the patch's least lead over any stage's threshold, so rejected patches rank too.
        """
        cascade = self._cascade
        pixels = _stacked(as_greys(patches, "patches"), cascade.window)
        parts = [pixels[part] for part in blocks(len(pixels), _PATCHES_PER_TASK)]
        return np.concatenate([[], *thread_map(cascade.margins, parts, thread_count(self.n_jobs))])

    def detect(
        self,
        image: Any,
        *,
        scale_step: float = 1.1,
        min_size: int | None = None,
        max_size: int | None = None,
        min_neighbors: int = 3,
    ) -> Ints:
        """Return a row of (x, y, width, height) for each object found, the surest first.

        Parameters
        ----------
        image : path or array
            Grey or colour.
        scale_step : float, default=1.1
            The ratio between one size of window and the next.
        min_size, max_size : int, optional
            The least and greatest width to look for, in pixels. The least is `window_`'s or more.
        min_neighbors : int, default=3
            How many more windows must agree with the best one. More gives fewer false boxes.
        """
        program, (height, width) = self._cascade.program, self.window_
        rules.number(1.01, ends="[)").check("scale_step", scale_step)
        (rules.NONE | rules.whole(1, 10**6)).check("min_size", min_size)
        least = max(min_size or width, width)
        (rules.NONE | rules.whole(least)).check("max_size", max_size)
        rules.whole(0).check("min_neighbors", min_neighbors)
        pyramid = Pyramid(as_grey(image))
        tiles = [
            tile
            for scale in scales(pyramid.shape, self.window_, least / width, scale_step).tolist()
            if max_size is None or round(scale * width) <= max_size
            for tile in pyramid.tiles(scale, self.window_, _TILE)
        ]

        def search(tile: Tile) -> Floats:
            hits = scan(pyramid.pixels(tile), program)
            found = np.empty((len(hits.scores), 5))
            found[:, 0], found[:, 1] = hits.lefts + tile.left, hits.tops + tile.top
            found[:, 2:4], found[:, 4] = (width, height), hits.scores
            found[:, :4] *= tile.scale
            return found

        if not tiles:
            return np.empty((0, 4), np.int64)
        found = np.concatenate(thread_map(search, tiles, thread_count(self.n_jobs)))
        return merged(found[:, :4], found[:, 4], min_neighbors)

    @property
    def window_(self) -> Shape:
        return self._cascade.window

    @property
    def stages_(self) -> tuple[Stage, ...]:
        return self._cascade.stages

    @property
    def stop_reason_(self) -> str:
        return self._cascade.stop_reason

    @property
    def _cascade(self) -> HaarCascade:
        if "fitted_" not in vars(self):
            raise NotFittedError("This HaarDetector is not fitted yet. Call fit first.")
        return self.fitted_

    def _examples(
        self, positives: list[Bytes], negatives: list[Bytes], random: np.random.Generator
    ) -> Examples:
        # Neighbours are often frames of one shot, which would flatter recall if they were parted.
        run = 1 + len(positives) // _HELD_OUT_RUNS
        held = held_out(len(positives), self.validation_fraction, random, run)
        window = _window_for(positives, self.window_size)
        count = max(len(positives), self.n_samples) + max(len(negatives), self.n_samples)
        require_memory(
            count * (4 * self.n_features + 16 * math.prod(window)),
            f"Training on {count:,} patches",
            "Lower n_samples or n_features, or give fewer patches.",
        )
        patches = _stacked(positives, window)
        examples = Examples.of(_stacked(negatives, window), NEGATIVE)
        # Copies are made after the split, so that none of a held-out patch is trained on.
        for role, chosen in ((POSITIVE, ~held), (HELD_OUT, held)):
            wanted = round(self.n_samples * chosen.mean())
            examples += Examples.of(varied(patches[chosen], wanted, self.mirror, random), role)
        return examples

    def _check_parameters(self) -> None:
        for name, rule in _RULES.items():
            rule.check(f"HaarDetector's {name}", getattr(self, name))

    def _check_loaded(self) -> None:
        require(isinstance(self._cascade, HaarCascade), "the detector holds no cascade")
        self._cascade.check()

    def __sklearn_is_fitted__(self) -> bool:
        return "fitted_" in vars(self)


def _window_for(positives: list[Bytes], window_size: int) -> Shape:
    """The positives' usual shape, shrunk until its longer side is at most `window_size`."""
    usual = np.median([patch.shape for patch in positives], axis=0)
    height, width = (round(side) for side in usual * min(1, window_size / usual.max()))
    if min(height, width) < SMALLEST_WINDOW:
        raise ValueError(
            f"The positives give a window of {width} x {height} pixels, and each side needs at "
            f"least {SMALLEST_WINDOW}. Crop them less narrowly, or raise window_size."
        )
    return height, width


def _stacked(patches: list[Bytes], window: Shape) -> Bytes:
    fitted = [each if each.shape == window else Pyramid(each).resized(window) for each in patches]
    return np.array(fitted, np.uint8).reshape(-1, *window)
