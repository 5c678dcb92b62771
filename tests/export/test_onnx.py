import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from sklearn.base import clone

import foldwise as fw
from estimators import EVERY, is_binary_only, name_of
from foldwise.model.model import predictor_of
from foldwise.study.methods.registry import LEARNERS
from support import mixed_table, real_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def agrees(tmp_path):
    def check(model, frame, tolerance=1e-4):
        path = tmp_path / "model.onnx"
        fw.export_onnx(model, path)
        onnx.checker.check_model(path)
        session = onnxruntime.InferenceSession(path)
        feed = {}
        for given in session.get_inputs():
            cells = frame[given.name]
            is_text = given.type == "tensor(string)"
            feed[given.name] = (cells.fill_null("") if is_text else cells.cast(float)).to_numpy()[
                :, None
            ]
        labels, probabilities = session.run(["prediction", "probabilities"], feed)
        predictor = predictor_of(model)
        expected = predictor.apply(predictor.rows(frame))[1][:, np.argsort(predictor.classes)]
        np.testing.assert_allclose(probabilities, expected, atol=tolerance)
        assert labels.tolist() == model.predict(frame).tolist()

    return check


def with_many_levels(frame, seed):
    shops = np.random.default_rng(seed).integers(0, 100, len(frame))
    return frame.with_columns(shop=pl.Series([f"s{shop}" if shop else None for shop in shops]))


@pytest.mark.parametrize("estimator", [e for e in EVERY if not is_binary_only(e)], ids=name_of)
@pytest.mark.parametrize("classes", [2, 3])
def test_every_estimator_on_a_mixed_table(estimator, classes, agrees):
    X, y = mixed_table(200, classes)
    model = clone(estimator).fit(with_many_levels(X, 0), y)
    new = mixed_table(60, classes, seed=1)[0].with_columns(pl.col("colour").replace("mauve", "new"))
    agrees(model, with_many_levels(new, 1))


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize("table", ["credit_g", "soybean", "letter"])
def test_every_calibrated_method_on_real_tables(method, table, agrees):
    X, y = real_table(table, 600)
    few = {"n_estimators": 15} if method in ("forest", "boosting") else {}
    agrees(fw.fit(X[:450], y[:450], method, few), X[450:])


@pytest.mark.parametrize("rule", [{}, {"costs": {"b": 4}}, {"threshold": 0.2, "positive": "c"}])
def test_a_blend_with_a_decision_rule(rule, agrees, monkeypatch):
    monkeypatch.setattr(
        "foldwise.study.results.nested_selection.NestedSelection._best", lambda *_: "blend"
    )
    X, y = mixed_table(150)
    study = fw.compare(X, y, ["bayes", "knn", "tree", "blend"], "log_loss", folds=3, **rule)
    assert len(study.model.estimators_) > 1
    agrees(study.model, mixed_table(80, seed=1)[0])


def whole_numbers(rows, width, seed):
    cells = np.random.default_rng(seed).integers(0, 6, (rows, width))
    noisy = cells.sum(axis=1) + np.random.default_rng(seed + 9).integers(0, 4, rows)
    return pl.DataFrame(cells), noisy // 4 % 3


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("metric", ["l2", "l1", "chebyshev", "minkowski", "cosine", "gower"])
def test_neighbours_that_tie_share_their_places(metric, scale, weights, agrees):
    for width in (1, 2, 5):
        model = fw.KNeighborsClassifier(7, metric=metric, p=3, scale=scale, weights=weights)
        X, y = whole_numbers(200, width, 0)
        model.fit(X, y, sample_weight=1 + np.arange(200) % width / 10)
        agrees(model, whole_numbers(80, width, 1)[0], 1e-9)


def test_neighbours_that_tie_inside_a_blend(agrees):
    X, y = whole_numbers(200, 3, 0)
    knn, bayes = (fw.fit(X, y, method)._predictor for method in ("knn", "bayes"))
    blend = fw.Model(replace(knn, members=knn.members + bayes.members))
    agrees(blend, whole_numbers(80, 3, 1)[0], 1e-9)


def test_ordered_classes_come_out_sorted(agrees, tmp_path):
    X, y = mixed_table()
    agrees(fw.fit(X, y, "bayes", order=["b", "c", "a"]), X)
    told = {p.key: json.loads(p.value) for p in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert told == {"classes": ["a", "b", "c"], "order": ["b", "c", "a"]}


def test_a_threshold_and_its_float_neighbours(agrees):
    model = fw.DecisionTreeClassifier().fit(pl.DataFrame({"x": [0.1, 0.3]}), ["a", "b"])
    threshold = model._fitted.form.threshold[0]
    near = pl.DataFrame({"x": [np.nextafter(threshold, 0), threshold, np.nextafter(threshold, 1)]})
    assert model.predict(near).tolist() == ["a", "a", "b"]
    agrees(model, near)


def test_dates_whole_number_labels_and_a_class_without_weight(agrees):
    X = pl.DataFrame({"_1": [date(2024, 1, 1) + timedelta(day) for day in range(9)]})
    agrees(fw.NaiveBayes().fit(X, np.repeat([3, 5, 7], 3), [0] * 3 + [1] * 6), X)


@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (fw.SVC(kernel=lambda a, b: a @ b.T), "callable kernel"),
        (fw.KNeighborsClassifier(weights=np.ones_like), "weights"),
        (fw.CascadeClassifier(), "CascadeClassifier"),
    ],
)
def test_what_onnx_cannot_express_is_refused_by_name(estimator, named, tmp_path):
    with pytest.raises(ValueError, match=named):
        fw.export_onnx(estimator.fit(*mixed_table(classes=2)), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_loop_declares_the_shapes_that_older_runtimes_need(tmp_path):
    fw.export_onnx(fw.KNeighborsClassifier().fit(*mixed_table()), tmp_path / "m.onnx")
    [scan] = [node for node in onnx.load(tmp_path / "m.onnx").graph.node if node.op_type == "Scan"]
    [result] = onnx.helper.get_node_attr_value(scan, "body").output
    assert [each.dim_value for each in result.type.tensor_type.shape.dim] == [3]
