"""Shared data and assertions for the tests."""

import os
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from foldwise.classifiers.sweep import sweep
from foldwise.data.labels import as_labels
from foldwise.data.splits import Split
from foldwise.schema.frames import as_table

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(relative):
    """The path of a shared data file. Without the folder a test skips, or fails under CI."""
    if not SHARED.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("the shared data folder is absent")
    return SHARED / relative


@cache
def real_table(name, rows=None):
    """A shared table, shuffled and cut to `rows`: a Polars frame and an array of labels."""
    frame = pl.read_parquet(shared(f"tables/{name}.parquet"))
    frame = frame[np.random.default_rng(0).permutation(len(frame))[:rows]]
    return frame.drop("target"), frame["target"].to_numpy()


def mixed_table(rows=120, classes=3, seed=0):
    """A learnable table with numbers, categories, gaps and a rare level."""
    random = np.random.default_rng(seed)
    codes = np.arange(rows) % classes
    size = codes + random.normal(0, 0.7, rows)
    size[random.random(rows) < 0.1] = np.nan
    shade = np.where(random.random(rows) < 0.6, codes, random.integers(0, 4, rows)) % 4
    colour = [("red", "green", "blue", None)[code] for code in shade]
    colour[-1] = "mauve"
    frame = pl.DataFrame(
        {"size": size, "colour": colour, "weight": 100 * random.normal(codes % 2, 1, rows)}
    )
    return frame, np.array(list("abcdefgh"))[codes]


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            archive.writestr(name, data)


def assert_sweep_equals_fits(estimator, X, y, settings, tolerance=1e-9):
    table = as_table(X)
    labels = as_labels(y, len(table))
    folds = StratifiedKFold(3, shuffle=True, random_state=0).split(labels.codes, labels.codes)
    splits = [Split(*fold) for fold in folds]
    swept = {(i, j): scores for i, j, scores in sweep(estimator, table, labels, splits, settings)}
    assert len(swept) == len(splits) * len(settings)
    for (i, j), scores in swept.items():
        alone = (
            clone(estimator).set_params(**settings[j]).fit(X[splits[i].train], y[splits[i].train])
        )
        expected = alone._scores(X[splits[i].test])
        np.testing.assert_allclose(scores, expected, atol=tolerance, err_msg=str(settings[j]))


def is_older(package, release):
    """Whether the installed package is before `release`, a tuple: `.ci/oldest` has such."""
    return tuple(map(int, version(package).split(".")[:2])) < release
