"""Model files with wrong arrays. `test_bounds.py` runs this with bounds checking on."""

import io

import numpy as np
import pytest
from sklearn.base import clone

import foldwise as fw
from estimators import DEFAULTS, is_binary_only, name_of
from support import entries, mixed_table, rewrite

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("estimator", DEFAULTS, ids=name_of)
def test_wrong_arrays_are_refused_or_harmless(estimator, tmp_path):
    X, y = mixed_table(classes=2 if is_binary_only(estimator) else 3)
    model, path = clone(estimator).fit(X, y), tmp_path / "model.fw"
    fw.save(model, path)
    content, refused = entries(path), 0
    for name in (name for name in content if name.endswith(".npy")):
        array = np.load(io.BytesIO(content[name]))
        if array.dtype.kind not in "if" or not array.size:
            continue
        for wrong in (array[:-1], array[None], array + 10**6, -array - 5, array.astype(np.float16)):
            changed = io.BytesIO()
            np.save(changed, wrong)
            rewrite(path, content | {name: changed.getvalue()})
            try:
                loaded = fw.load(path)
            except ValueError:
                refused += 1
            else:
                assert len(loaded.predict(X)) == len(X)
    assert refused > 5
