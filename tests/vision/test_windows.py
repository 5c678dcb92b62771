"""The parts of the sliding window, each against a slow and obvious version."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from foldwise.classifiers.cascade.stages import Stage
from foldwise.vision.boxes import merged
from foldwise.vision.features import KINDS, Patches, all_fit, random_features
from foldwise.vision.form import HaarCascade
from foldwise.vision.pyramid import Pyramid, rotation, warp
from foldwise.vision.scan import scan

WINDOW = (9, 12)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def random_cascade(seed):
    random = np.random.default_rng(seed)
    features = random.permutation(random_features(WINDOW, 100, random))[:18]
    cuts, votes = (random.normal(size=shape).astype(np.float32) for shape in (18, (18, 2)))
    ends = np.arange(3, 19, 3)
    stages = tuple(Stage(3, float(votes[:end].mean(axis=1).sum()), 1, 0.5) for end in ends)
    return HaarCascade(*WINDOW, features, cuts, votes, stages, "")


def test_features_are_weighted_sums_of_standardised_pixels():
    patches, features = noise(5, *WINDOW), random_features(WINDOW, 300, np.random.default_rng(0))
    assert all_fit(features, WINDOW)
    assert set(features[:, 0]) == set(range(len(KINDS)))
    standard = np.array([(patch - patch.mean()) / patch.std() for patch in patches])
    for (kind, top, left, *cell), values in zip(
        features, Patches(patches).values(features), strict=True
    ):
        mask = np.kron(KINDS[kind], np.ones(cell))
        covered = standard[:, top : top + mask.shape[0], left : left + mask.shape[1]]
        np.testing.assert_allclose(values, (covered * mask).sum(axis=(1, 2)), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_scanning_passes_the_windows_that_pass_as_patches(seed):
    cascade, image = random_cascade(seed), noise(60, 150, seed=seed)
    image[:20, :40] //= 100  # Flat enough for the least spread to matter.
    windows = sliding_window_view(image, WINDOW)
    expected = cascade.margins(windows.reshape(-1, *WINDOW)).reshape(windows.shape[:2]) > 0
    hits = scan(image, cascade.program)
    assert 0 < expected.mean() < 0.5
    np.testing.assert_array_equal((hits.tops, hits.lefts), np.nonzero(expected))


def test_a_patch_scores_its_least_lead_over_any_threshold():
    cascade, patches = random_cascade(0), noise(20, *WINDOW)
    values = Patches(patches).values(cascade.features).T
    for patch_values, margin in zip(values, cascade.margins(patches), strict=True):
        votes = cascade.votes[np.arange(18), (patch_values > cascade.cuts).astype(int)]
        leads = votes.cumsum()[2::3] - [stage.threshold for stage in cascade.stages]
        assert margin == pytest.approx(leads.min(), abs=1e-5)


def test_integral_images_may_overflow():
    cascade, image = random_cascade(0), noise(400, 400) | 128
    whole, corner = scan(image, cascade.program), scan(image[300:, 300:].copy(), cascade.program)
    assert len(corner.scores)
    inside = (whole.tops >= 300) & (whole.lefts >= 300)
    np.testing.assert_array_equal(whole.scores[inside], corner.scores)


@pytest.mark.parametrize("shape", [(30, 20), (1, 7), (2, 1)])
def test_warping_agrees_with_scipy(shape):
    image, out = noise(*shape), np.empty((50, 41), np.uint8)
    centre, steps = np.array([11.3, 7.9]), rotation(0.7) * [1.3, -0.8]
    warp(image, centre, steps, out)
    offset = centre - 0.5 - steps @ [24.5, 20]
    expected = ndimage.affine_transform(image / 1, steps, offset, out.shape, order=1, mode="mirror")
    np.testing.assert_allclose(out, expected, atol=2.5)


def test_tiles_hold_each_window_once():
    image = noise(53, 71)
    pyramid, visits = Pyramid(image), np.zeros((53 - 8, 71 - 11), int)
    for tile in pyramid.tiles(1.0, WINDOW, (16, 25)):
        _, top, left, height, width = tile
        visits[top : top + height - 8, left : left + width - 11] += 1
        part = image[top : top + height, left : left + width]
        np.testing.assert_array_equal(pyramid.pixels(tile), part)
    assert (visits == 1).all()


def test_shrinking_averages_fine_detail():
    image = noise(64, 96)
    means = image.reshape(8, 8, 12, 8).mean(axis=(1, 3))
    np.testing.assert_allclose(Pyramid(image).resized((8, 12)), means, atol=1.5)


def test_merging_averages_groups_and_drops_the_lonely_and_the_hidden():
    small = [[x, 10, 20, 20] for x in (9, 10, 11)]
    large = [[100, y, 60, 60] for y in (46, 48, 52, 54)]
    lonely, hidden = [[300, 300, 20, 20]], [[110, 60, 20, 20]] * 3
    windows = np.array(small + large + lonely + hidden, float)
    boxes = merged(windows, np.arange(11.0), min_neighbors=2)
    assert boxes.tolist() == [[100, 50, 60, 60], [10, 10, 20, 20]]
    assert len(merged(windows, np.arange(11.0), min_neighbors=0)) == 3
    assert merged(np.empty((0, 4)), np.empty(0), 0).shape == (0, 4)


@pytest.mark.parametrize(("width", "count"), [(49, 1), (51, 0)])
def test_windows_agree_down_to_two_fifths_of_their_union(width, count):
    windows = np.array([[0, 0, 20, 20], [0, 0, width, 20]], float)
    assert len(merged(windows, np.array([2.0, 1.0]), min_neighbors=1)) == count


@pytest.mark.parametrize(
    "damage",
    [
        {"height": 4},
        {"width": 10**9},
        {"features": np.full((18, 5), 2**31 - 1, np.int32)},
        {"features": np.tile(np.int32([0, 2**31 - 1, 0, 2**31 - 1, 1]), (18, 1))},
        {"features": np.full((18, 5), -1, np.int32)},
        {"cuts": np.zeros(17, np.float32)},
        {"votes": np.full((18, 2), np.nan, np.float32)},
        {"stages": ()},
        {"stages": (Stage(19, 0, 1, 1), Stage(-1, 0, 1, 1))},
    ],
)
def test_a_damaged_cascade_is_refused(damage):
    random_cascade(0).check()
    with pytest.raises(ValueError, match=r"window|stump|stages"):
        replace(random_cascade(0), **damage).check()
