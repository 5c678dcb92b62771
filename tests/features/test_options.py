"""Cells that list ticked options: each option is learnt, in any order and any combination."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foldwise as fw

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.DataWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures" / "0.2.0"
OPTIONS = ["email", "phone", "post", "in person", "text message", "app", "fax", "web chat"]


def survey(rows, seed, spell=", ".join):
    """Its label is yes where just one of two options is ticked."""
    random = np.random.default_rng(seed)
    ticks = random.random((rows, len(OPTIONS))) < 0.45
    ticks[~ticks.any(axis=1), -1] = True
    cells = [spell(random.permutation(np.array(OPTIONS)[row]).tolist()) for row in ticks]
    frame = pl.DataFrame({"contact": cells, "age": random.integers(18, 80, rows)})
    return frame, ticks[:, 0] ^ ticks[:, 1]


@pytest.mark.parametrize("spell", [", ".join, ";".join, " | ".join, json.dumps])
def test_each_option_is_learnt(spell, tmp_path):
    fw.save(fw.fit(*survey(400, 0, spell), "boosting"), tmp_path / "m.fw")
    model, (X, y) = fw.load(tmp_path / "m.fw"), survey(300, 1, spell)
    assert model.score(X, y) > 0.97
    assert model.score(X.with_columns(pl.col("contact").str.to_uppercase()), y) > 0.97
    assert fw.reasons(model, X[:1], n=1)[0][0].startswith("contact is ")


def test_a_study_of_a_file_learns_reports_and_validates_them(foldwise):
    for seed, name in enumerate(["old.csv", "new.csv"]):
        X, y = survey(300, seed)
        X.with_columns(y=y).write_csv(name)
    assert foldwise("compare", "old.csv", "--target", "y", "--folds", 2).status == 0
    results = json.loads(Path("run/results.json").read_text())
    assert results["derived"]["ticked options"] == ["contact"] and not results["failures"]
    checked = json.loads(foldwise("validate", "run/model.fw", "new.csv", "--json").out)
    assert checked["measures"]["accuracy"]["value"] > 0.95 and not checked["drifted"]


@pytest.mark.parametrize(
    "form", ["Town {0}, State {1}", "{0}/{1}/x", "Room {0}", "It was fine, on day {0} of {2}."]
)
def test_other_cells_with_those_signs_are_no_options(form, foldwise):
    cells = [form.format(row % 30, row % 7, row) for row in range(300)]
    pl.DataFrame({"cell": cells, "n": np.arange(300) % 3}).write_csv("t.csv")
    assert (
        json.loads(foldwise("inspect", "t.csv", "--json").out)["columns"][0]["read_as"] != "options"
    )


def test_a_stored_model_gives_its_answers():
    expected = json.loads((FIXTURES / "options.json").read_text())
    chances = fw.load(FIXTURES / "options.fw").predict_proba(expected["rows"])
    np.testing.assert_allclose(chances, expected["probabilities"], rtol=1e-6)
