"""Train the face detector with its defaults, and run it beside OpenCV's stock frontal cascade.

python benchmarks/detector.py [--seed N] [--pictures FOLDER]
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

import harness
from contenders import CORES
from datasets import SHARED
from foldwise.vision import HaarDetector
from foldwise.vision.images import as_grey, save_annotated

FACES = SHARED / "faces"
SCALE_STEP = 1.1
SMALLEST_FACE = 24  # OpenCV's window; it finds nothing smaller.
REPEATS = 5


def face_centres():
    """Each photograph's faces as (x, y), all model-labelled."""
    solvay = json.loads((FACES / "photos" / "solvay_1927.json").read_text())["centres"]
    return {
        "astronaut.png": [(224, 113)],
        "grace_hopper.jpg": [(266, 215)],
        "solvay_1927.jpg": solvay,
    }


def count_hits(boxes, centres):
    """A box hits a face whose centre lies in its middle half. Each is matched at most once."""
    left = [np.array(centre) for centre in centres]
    for box in np.reshape(boxes, (-1, 4)):
        inside = [(np.abs(centre - box[:2] - box[2:] / 2) <= box[2:] / 4).all() for centre in left]
        if any(inside):
            del left[inside.index(True)]
    return len(centres) - len(left)


def fastest(run):
    """Return the result of `run` and its best warm time in milliseconds."""
    result, times = run(), []
    for _ in range(REPEATS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return result, 1000 * min(times)


def train(seed):
    patches, test = np.load(FACES / "cbcl_train.npz"), np.load(FACES / "cbcl_test.npz")
    start = time.perf_counter()
    detector = HaarDetector(n_jobs=CORES, random_state=seed, verbose=True)
    detector.fit(patches["faces"], patches["nonfaces"], backgrounds=FACES / "backgrounds")
    seconds, megabytes = time.perf_counter() - start, harness.megabytes("VmHWM")
    scores = detector.decision_function(np.concatenate([test["faces"], test["nonfaces"]]))
    auc = roc_auc_score(np.arange(len(scores)) < len(test["faces"]), scores)
    passed = f"{np.mean(scores[: len(test['faces'])] > 0):.0%}"
    sizes = [stage.size for stage in detector.stages_]
    harness.print_table(
        ["Training seconds", "Peak MB", "Stages", "Features", "AUC on cbcl_test", "Faces passed"],
        [[f"{seconds:.0f}", f"{megabytes:.0f}", len(sizes), sum(sizes), f"{auc:.3f}", passed]],
    )
    return detector


def compare(detector, pictures):
    cv2.setNumThreads(CORES)
    stock = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    rows = []
    for name, centres in face_centres().items():
        path = FACES / "photos" / name
        image = as_grey(path)
        ours = partial(detector.detect, image, scale_step=SCALE_STEP)
        runs = {
            "Foldwise": partial(ours, min_size=SMALLEST_FACE),
            "OpenCV": partial(
                stock.detectMultiScale, image, SCALE_STEP, minSize=(SMALLEST_FACE, SMALLEST_FACE)
            ),
            "Foldwise, all sizes": ours,
        }
        for who, run in runs.items():
            boxes, milliseconds = fastest(run)
            hits = count_hits(boxes, centres)
            found = f"{hits} of {len(centres)}"
            rows.append([name, who, found, len(boxes) - hits, f"{milliseconds:.1f}"])
            if pictures:
                save_annotated(
                    path, np.reshape(boxes, (-1, 4)), pictures / f"{path.stem} {who}.png"
                )
    harness.print_table(["Photograph", "Detector", "Faces", "False boxes", "Milliseconds"], rows)
    print(
        f"OpenCV {cv2.__version__}; {CORES} threads; scale step {SCALE_STEP}; smallest face "
        f"{SMALLEST_FACE} pixels, or {detector.window_[1]} for all sizes; otherwise defaults."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pictures", type=Path, help="write the annotated photographs here")
    options = parser.parse_args()
    compare(train(options.seed), options.pictures)


if __name__ == "__main__":
    main()
