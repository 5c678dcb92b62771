import io
import json
from datetime import date

import numpy as np
import pytest
from sklearn import tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import foldwise as fw
from estimators import EVERY, is_binary_only, name_of
from support import entries, mixed_table, rewrite

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fw"


def fitted(estimator):
    X, y = mixed_table(classes=2 if is_binary_only(estimator) else 3)
    return clone(estimator).fit(X, y), X


@pytest.mark.parametrize("estimator", EVERY, ids=name_of)
def test_an_estimator_round_trips_exactly(estimator, path):
    model, X = fitted(estimator)
    fw.save(model, path)
    loaded, first_bytes = fw.load(path), path.read_bytes()
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded._scores(X), model._scores(X))
    fw.save(loaded, path)
    assert path.read_bytes() == first_bytes


@pytest.mark.parametrize(
    "labels", [[1, "1"], [date(2020, 1, 1), date(2021, 1, 1)], [False, True], ["是", "<b>"]]
)
def test_labels_keep_their_type(labels, path):
    fw.save(fw.DecisionTreeClassifier().fit([[0], [1]], labels), path)
    restored = fw.load(path).predict([[0], [1]]).tolist()
    assert restored == labels
    assert list(map(type, restored)) == list(map(type, labels))


def test_parameters_that_json_lacks_survive(path):
    model = fw.SVC(C=np.inf, kernel="linear", class_weight={0: 2}).fit([[0], [1]], [0, 1])
    fw.save(model, path)
    assert (fw.load(path).C, fw.load(path).class_weight) == (np.inf, {0: 2})


def test_a_foreign_description_of_a_tree_is_saved_as_ours(path):
    model, _ = fitted(fw.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2)))
    fw.save(model, path)
    assert fw.load(path).estimator.max_depth == 2


def test_what_cannot_be_saved_is_refused_by_name_and_destroys_nothing(path):
    path.write_bytes(b"earlier")
    with pytest.raises(ValueError, match=r"kernel.*function"):
        fw.save(fw.SVC(kernel=lambda a, b: a @ b.T).fit([[0], [1]], [0, 1]), path)
    with pytest.raises(ValueError, match="sklearn"):
        fw.save(tree.DecisionTreeClassifier().fit([[0], [1]], [0, 1]), path)
    with pytest.raises(NotFittedError):
        fw.save(fw.SVC(), path)
    assert path.read_bytes() == b"earlier"
    assert list(path.parent.iterdir()) == [path]


def test_a_newer_format_says_to_upgrade(path):
    rewrite(path, {"manifest.json": json.dumps({"format": 2})})
    with pytest.raises(ValueError, match=r"newer.*Upgrade"):
        fw.load(path)


def test_damaged_bytes_never_give_another_model(path):
    model, X = fitted(fw.DecisionTreeClassifier())
    fw.save(model, path)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for _ in range(200):
        at = random.integers(len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        for damaged in (whole[:at], flipped, random.bytes(at)):
            path.write_bytes(damaged)
            try:
                loaded = fw.load(path)
            except ValueError as error:
                assert "damaged" in str(error)
            else:
                np.testing.assert_array_equal(loaded._scores(X), model._scores(X))


def test_a_pickled_array_is_refused(path):
    fw.save(fitted(fw.NaiveBayes())[0], path)
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], dtype=object), allow_pickle=True)
    rewrite(path, entries(path) | {"arrays/0.npy": pickled.getvalue()})
    with pytest.raises(ValueError, match="damaged"):
        fw.load(path)
