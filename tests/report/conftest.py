import os
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot

import foldwise as fw
from support import mixed_table

matplotlib.use("agg")

CHROMIUM = "/usr/bin/chromium"


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def costed_study():
    """Two classes with unequal costs. Of the columns, `noise` alone says nothing."""
    X, y = mixed_table(rows=300, classes=2)
    X = X.with_columns(noise=np.random.default_rng(1).normal(size=len(X)))
    return fw.compare(X, y, ["logistic", "tree"], costs={"b": 3}, folds=3, progress=False)


@pytest.fixture(scope="session")
def awkward_words():
    return ["<script>", "[/b]", "$x^{$", "=1+1", "花瓣长度", "_{{ 7*7 }}"]


@pytest.fixture(scope="session")
def awkward_study(awkward_words):
    """Each awkward word is a class, a category and a column's name."""
    codes, random = np.arange(180) % 6, np.random.default_rng(0)
    first, *others = words = np.array(awkward_words)
    X = pl.DataFrame(
        {str(first): words[np.where(random.random(180) < 0.8, codes, 0)]}
        | {str(name): codes + random.normal(0, 2, 180) for name in others}
    )
    y = pl.Series("</title><img src=x>", words[codes])
    return fw.compare(X, y, ["bayes", "tree"], folds=3, progress=False)


@pytest.fixture(scope="module")
def browser():
    if not Path(CHROMIUM).exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is absent")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)
