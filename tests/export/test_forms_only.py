"""`load_predictor` reads a model without its estimator classes, and answers as `load` does."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.classifiers.fitted import StoredClassifier
from foldwise.export.model_file import load_predictor
from foldwise.export.records import FORMS
from foldwise.model.model import predictor_of
from foldwise.study.methods import scorecard
from foldwise.study.methods.registry import LEARNERS
from support import entries, rewrite

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
BLEND = FIXTURES / "format-1" / "Model.fw"
BARE = [path for name in FORMS for path in FIXTURES.glob(f"*/{name}.fw")]


def as_model(stored, folder):
    fw.save(fw.Model(predictor_of(fw.load(stored))), path := folder / stored.name)
    return path


def test_every_method_has_its_form_listed():
    estimators = [learner.estimator for learner in (*LEARNERS.values(), scorecard.LEARNER)]
    listed = {name: output for name, (_, output) in FORMS.items()}
    assert {type(each).__name__: each._output for each in estimators} == listed


@pytest.mark.parametrize("stored", BARE, ids=lambda path: path.stem)
def test_a_form_alone_gives_the_estimators_answers(stored, tmp_path):
    rows = pl.DataFrame(json.loads(stored.with_name("expected.json").read_text())["rows"])
    path = as_model(stored, tmp_path)
    light, whole = load_predictor(path), predictor_of(fw.load(path))
    assert isinstance(light.members[0].estimator, StoredClassifier)
    np.testing.assert_array_equal(
        light.apply(light.rows(rows))[1], whole.apply(whole.rows(rows))[1]
    )


def test_no_form_imports_scikit_learn(tmp_path):
    models = [as_model(path, tmp_path) for path in BARE] + [*FIXTURES.glob("*-promises/*.fw")]
    program = """
import sys
from foldwise.export.model_file import load_predictor
for path in sys.argv[1:]:
    load_predictor(path)
assert not {"sklearn", "pandas", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, *models], check=True)


def test_damage_is_refused_even_in_an_array_that_scoring_skips(tmp_path):
    whole, path = BLEND.read_bytes(), tmp_path / "model.fw"
    with zipfile.ZipFile(BLEND) as archive:
        for entry in archive.infolist():
            crc = entry.CRC.to_bytes(4, "little")
            path.write_bytes(whole.replace(crc, bytes([crc[0] ^ 1]) + crc[1:]))
            with pytest.raises(ValueError, match="damaged"):
                load_predictor(path)


def test_a_form_that_points_outside_its_table_is_refused(tmp_path):
    path = as_model(FIXTURES / "format-1" / "DecisionTreeClassifier.fw", tmp_path)
    held = entries(path)
    member = json.loads(held["manifest.json"])["content"]["fields"]["members"][0]
    form = member["fields"]["estimator"]["fitted"]["fields"]["form"]
    name, changed = f"arrays/{form['fields']['column']['array']}.npy", io.BytesIO()
    np.save(changed, np.load(io.BytesIO(held[name])) + 100)
    rewrite(path, held | {name: changed.getvalue()})
    with pytest.raises(ValueError, match="damaged"):
        load_predictor(path)
