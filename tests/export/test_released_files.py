"""What each release stored still opens, and gives the answers that it gave then."""

import json
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foldwise as fw
from estimators import DEFAULTS
from foldwise.runtime.stored import BY_NAME
from support import entries

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
PROMISES = FIXTURES / "format-1-promises"
ESTIMATORS = sorted(FIXTURES.glob("*/[A-Z]*.fw"))
MODELS = sorted(PROMISES.glob("*.fw"))
each_model = pytest.mark.parametrize("stored", MODELS, ids=lambda path: path.stem)


def test_every_stored_record_type_is_in_a_fixture():
    for module in pkgutil.walk_packages(fw.__path__, "foldwise."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    manifests = [entries(path)["manifest.json"].decode() for path in FIXTURES.glob("*/*.fw")]
    assert set(re.findall(r'"record": "(\w+)"', "".join(manifests))) == set(BY_NAME)


def test_every_kind_of_model_has_a_stored_file():
    kinds = {type(estimator).__name__ for estimator in DEFAULTS} | {"Model", "HaarDetector"}
    assert {path.stem for path in ESTIMATORS} == kinds


@pytest.mark.parametrize("stored", ESTIMATORS, ids=lambda path: path.stem)
def test_an_estimator_gives_its_scores(stored):
    expected = json.loads(stored.with_name("expected.json").read_text())
    model, rows = fw.load(stored), pl.DataFrame(expected["rows"])
    if stored.stem == "HaarDetector":
        patches = np.arange(2 * 19 * 19).reshape(2, 19, 19) ** 2 % 251
        scores = model.decision_function(patches)
    else:
        scores = model.predict_proba(rows) if isinstance(model, fw.Model) else model._scores(rows)
    np.testing.assert_allclose(scores, expected["scores"][stored.stem], rtol=1e-6, atol=1e-9)


@each_model
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_model_gives_its_classes_probabilities_and_sets(stored, is_saved_again, foldwise):
    if is_saved_again:
        fw.save(fw.load(stored), "again.fw")
    model = "again.fw" if is_saved_again else stored
    ran = foldwise("predict", model, PROMISES / "new.csv", "--coverage", 0.9, "--out", "now.csv")
    assert ran.status == 0, ran.err
    assert_frame_equal(pl.read_csv("now.csv"), pl.read_csv(stored.with_suffix(".csv")))


@each_model
def test_a_model_gives_each_class_its_probability_in_python(stored):
    model, expected = fw.load(stored), pl.read_csv(stored.with_suffix(".csv"))
    rows = pl.read_csv(PROMISES / "new.csv", separator=";", infer_schema=False)
    by_class = expected.select(f"p_{label}" for label in model.classes_)
    np.testing.assert_allclose(model.predict_proba(rows), by_class, rtol=1e-5, atol=1e-8)
    assert model.predict(rows).tolist() == expected["prediction"].to_list()
    sets = [set(model.classes_[held]) for held in model.predict_set(rows, 0.9)]
    assert sets == [set(each.split("|")) if each else set() for each in expected["set"]]


@each_model
def test_a_model_keeps_its_promise_and_its_summary_of_training(stored, foldwise):
    def values(measures, part):
        found = {name: each[part] if part else each for name, each in measures.items()}
        return {name: each["value"] for name, each in found.items() if each}

    then = json.loads(stored.with_suffix(".validation.json").read_text())
    now = json.loads(foldwise("validate", stored, PROMISES / "new.csv", "--json").out)
    assert set(then) <= set(now)
    for part in (None, "promised"):
        measured, expected = values(now["measures"], part), values(then["measures"], part)
        assert {name: measured[name] for name in expected} == pytest.approx(expected)
    assert now["answers"]["held_out"] == then["answers"]["held_out"]
    assert {each["column"]: each["drifted"] for each in now["drift"]} == {
        each["column"]: each["drifted"] for each in then["drift"]
    }


def test_a_scorecard_keeps_its_points_for_the_class_that_they_were_for():
    model = fw.load(PROMISES / "additive.fw").with_decision(positive="stayed")
    card, then = model.scorecard(), pl.read_csv(PROMISES / "additive.card.csv")
    assert_frame_equal(card["column", "points"], then["column", "points"])
    assert_frame_equal(card.filter(column="visits").drop("class"), then.filter(column="visits"))
    assert all(span.endswith("%") for span in card.filter(column="discount")["range"][:-1])
