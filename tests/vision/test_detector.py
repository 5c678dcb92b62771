"""Training and running a detector of drawn targets: a dark ring around a dark dot."""

import json
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import support
from foldwise import DecisionTreeClassifier, NaiveBayes, load, save
from foldwise.runtime.messages import DataWarning
from foldwise.vision import HaarDetector
from foldwise.vision.images import as_grey

pytestmark = pytest.mark.filterwarnings("ignore:Stopped after")

QUICK = {"n_samples": 600, "n_features": 300, "random_state": 0}
PLACES = [(20, 30, 18), (120, 20, 40), (200, 110, 70)]


def clutter(height, width, seed):
    random = np.random.default_rng(seed)
    image = 128 + 300 * ndimage.gaussian_filter(random.normal(size=(height, width)), 3)
    for top, left, tall, wide, shade in random.random((height * width // 500, 5)):
        y, x = int(top * height), int(left * width)
        image[y : y + int(25 * tall), x : x + int(25 * wide)] = 255 * shade
    return image.clip(0, 255).astype(np.uint8)


def target(size, seed):
    radius = np.hypot(*(np.indices((size, size)) + 0.5) / size * 2 - 1)
    dark, light = np.random.default_rng(seed).integers([0, 150], [90, 255])
    face = np.where((radius < 0.3) | (radius > 0.65), dark, light)
    return np.where(radius < 1, face, clutter(size, size, seed)).astype(np.uint8)


def scene():
    image = clutter(200, 300, seed=99)
    for x, y, size in PLACES:
        image[y : y + size, x : x + size] = target(size, 1000 + size)
    return image


def assert_finds_the_targets(boxes):
    assert len(boxes) == len(PLACES)
    for box, (x, y, size) in zip(sorted(map(list, boxes)), PLACES, strict=True):
        np.testing.assert_allclose(box, [x, y, size, size], atol=0.2 * size)


POSITIVES = np.array([target(16, seed) for seed in range(80)])
BACKGROUNDS = [clutter(150, 150, seed) for seed in range(2)]


@pytest.fixture(scope="module")
def detector():
    return HaarDetector(**QUICK).fit(POSITIVES, backgrounds=BACKGROUNDS)


def test_it_finds_objects_of_every_size_and_nothing_else(detector):
    assert_finds_the_targets(detector.detect(scene()))


def test_sizes_can_be_limited(detector):
    ((x, y, *_),) = detector.detect(scene(), min_size=30, max_size=50)
    assert (x, y) == pytest.approx((120, 20), abs=6)


@pytest.mark.parametrize("shape", [(1, 1), (15, 400), (16, 16), (80, 80)])
def test_a_tiny_or_blank_image_has_no_boxes(detector, shape):
    assert detector.detect(np.zeros(shape)).shape == (0, 4)


def test_every_spelling_of_an_image_gives_the_same_boxes(detector, tmp_path):
    image = scene()
    files = tmp_path / "deep.png", tmp_path / "deep.pgm"
    for file in files:
        Image.fromarray(image.astype(np.uint16) * 257).save(file)
    colour, palette = np.dstack([image] * 3), Image.fromarray(image).convert("P")
    for same in (image / 255, image / 1, colour, palette, image.T.copy().T, *files):
        np.testing.assert_array_equal(detector.detect(same), detector.detect(image))


def test_patches_of_any_size_are_ranked_even_when_rejected(detector):
    objects = detector.decision_function([target(size, size) for size in range(16, 60)])
    others = detector.decision_function([clutter(16, 16, seed) for seed in range(200, 300)])
    assert (objects > 0).mean() > 0.8
    assert others.max() < 0
    assert len(np.unique(others)) > 3
    assert detector.decision_function([]).shape == (0,)


def test_brightness_and_contrast_change_nothing(detector):
    faint = POSITIVES // 3
    scores = [detector.decision_function(patches) for patches in (faint, faint * 2 + 60)]
    np.testing.assert_allclose(*scores)


def test_threads_change_nothing(detector):
    for n_jobs in (1, 3):
        other = HaarDetector(**QUICK, n_jobs=n_jobs).fit(POSITIVES, backgrounds=BACKGROUNDS)
        assert list(map(vars, other.stages_)) == list(map(vars, detector.stages_))
        np.testing.assert_array_equal(other.detect(scene()), detector.detect(scene()))


def test_one_small_background_ends_training_with_a_reason():
    with pytest.warns(DataWarning, match="negatives ran out.*more backgrounds"):
        detector = HaarDetector(**QUICK).fit(POSITIVES, backgrounds=[clutter(24, 24, 0)])
    assert 0 < len(detector.stages_) < detector.max_stages
    assert "negatives ran out" in detector.stop_reason_


def test_the_window_takes_the_usual_shape_of_the_positives():
    positives = [target(size, size)[size // 4 : -size // 4] for size in (40, 60, 80, 100)]
    assert HaarDetector(**QUICK).fit(positives, BACKGROUNDS).window_ == (12, 24)


def test_it_learns_real_faces():
    train = np.load(support.shared("faces/cbcl_train.npz"))
    faces, others = train["faces"], train["nonfaces"]
    detector = HaarDetector(**QUICK).fit(faces[:1200], others[:2000])
    scores = detector.decision_function(np.concatenate([faces[-500:], others[-500:]]))
    assert roc_auc_score(np.arange(1000) < 500, scores) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((POSITIVES,), "no negatives"),
        ((POSITIVES, None, [clutter(7, 40, 0)]), "at least 16 x 16"),
        ((POSITIVES[:1], POSITIVES), "1 positive"),
        ((POSITIVES[0], POSITIVES), r"positives has shape \(16, 16\)"),
        ((POSITIVES, None, Image.fromarray(BACKGROUNDS[0])), "backgrounds is one Image"),
        ((POSITIVES[:, :2], POSITIVES), "16 x 2"),
        ((POSITIVES, POSITIVES * np.nan), "negatives holds values from nan"),
    ],
)
def test_bad_training_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        HaarDetector(**QUICK).fit(*arguments)


def test_bad_searches_are_named(detector):
    with pytest.raises(NotFittedError):
        HaarDetector().detect(scene())
    with pytest.raises(ValueError, match="scale_step"):
        detector.detect(scene(), scale_step=1)
    with pytest.raises(ValueError, match="shape"):
        detector.detect(np.zeros(30))


def test_files_need_pillow_and_arrays_do_not(detector, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match="vision"):
        as_grey(tmp_path / "any.png")
    assert len(detector.detect(scene()))


def test_a_saved_detector_is_the_same_detector(detector, tmp_path):
    save(detector, tmp_path / "targets.fw")
    loaded = load(tmp_path / "targets.fw")
    assert (loaded.get_params(), loaded.stages_[0].size) == (
        detector.get_params(),
        detector.stages_[0].size,
    )
    np.testing.assert_array_equal(loaded.detect(scene()), detector.detect(scene()))


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, images in {"targets": POSITIVES, "scenes": BACKGROUNDS}.items():
        (tmp_path / name / ".cache").mkdir(parents=True)
        (tmp_path / name / ".cache" / "0.png").write_text("Hidden.")
        (tmp_path / name / "notes.txt").write_text("Not an image.")
        for number, image in enumerate(images):
            Image.fromarray(image).save(f"{name}/{number}.png")
    Image.fromarray(scene()).save("scene.png")
    return tmp_path


TRAIN = "detector train --positives targets --backgrounds scenes --samples 600 --out targets.fw"


def test_the_command_line_trains_and_finds(folders, foldwise):
    trained = foldwise(*TRAIN.split())
    assert trained.status == 0
    assert "80 positives" in trained.err
    assert "Stage 2:" in trained.err
    found = foldwise("detector", "find", "targets.fw", "scene.png", "--out", "found.png")
    boxes = json.loads(found.out)["boxes"]
    assert_finds_the_targets([box.values() for box in boxes])
    assert Image.open("found.png").getpixel((boxes[0]["x"], boxes[0]["y"])) == (255, 64, 0)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("detector find targets.fw scene.png --out scene.png", "would overwrite the input"),
        ("detector find targets.fw scene.png --out found.txt", "End the name in .png"),
        ("detector find targets.fw absent.png", "no image 'absent.png'"),
        ("detector find targets.fw targets/notes.txt", "notes.txt' cannot be read"),
        ("detector find tree.fw scene.png", "a model for tables"),
        ("detector train --positives absent --out new.fw", "no folder 'absent'"),
        ("detector train --positives targets --out new.fw", "no negatives"),
    ],
)
def test_mistakes_on_the_command_line_are_named(folders, foldwise, detector, command, message):
    save(detector, "targets.fw")
    save(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), "tree.fw")
    ran = foldwise(*command.split())
    assert (ran.status, ran.out) == (1, "")
    assert message in ran.err
    assert not list(folders.glob("*new.fw*"))


@pytest.mark.parametrize("kept", [0, 10, 150])
def test_an_unreadable_image_is_named_and_the_old_detector_kept(folders, foldwise, kept):
    broken = folders / "targets" / "7.png"
    broken.write_bytes(broken.read_bytes()[:kept])
    save(NaiveBayes().fit([[0], [1]], [0, 1]), folders / "targets.fw")
    earlier = (folders / "targets.fw").read_bytes()
    ran = foldwise(*TRAIN.split())
    assert ran.status == 1
    assert "7.png" in ran.err
    assert (folders / "targets.fw").read_bytes() == earlier
