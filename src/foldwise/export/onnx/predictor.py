"""Members, calibration, blend and decision rule, joined into one ONNX model."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf.message import EncodeError
from onnx import TensorProto, helper

from foldwise.classifiers.bayes.form import Bayes
from foldwise.classifiers.form import ABSENT_CLASS_GAP, ClassShares
from foldwise.classifiers.kernel.form import Expansion
from foldwise.classifiers.kernel.landmarks import Landmarks
from foldwise.classifiers.linear.form import Linear
from foldwise.classifiers.neighbours.form import Neighbours
from foldwise.classifiers.trees.form import Trees
from foldwise.export.onnx.additive import baseline_scores, bayes_scores, linear_scores
from foldwise.export.onnx.columns import Columns
from foldwise.export.onnx.derived import derived_inputs, refuse_texts
from foldwise.export.onnx.graph import OPSETS, Graph, Value
from foldwise.export.onnx.kernel import expansion_scores, landmark_scores
from foldwise.export.onnx.neighbours import neighbours_scores
from foldwise.export.onnx.trees import trees_scores
from foldwise.model.calibration import CURVATURE, LINEAR_REACH, PROBABILITY_FLOOR, WIDEST_GAP
from foldwise.model.decision import Decision
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.version import VERSION

_IR_VERSION = 8
_OUTPUTS = ("prediction", "probabilities")
_SCORERS: dict[type, Callable[[Any, Columns], Value]] = {
    Bayes: bayes_scores,
    ClassShares: baseline_scores,
    Expansion: expansion_scores,
    Landmarks: landmark_scores,
    Linear: linear_scores,
    Neighbours: neighbours_scores,
    Trees: trees_scores,
}


def serialised(predictor: Predictor) -> bytes:
    refuse_texts(predictor.schema)
    names = predictor.schema.names
    for name in set(names) & {"", *_OUTPUTS}:
        raise ValueError(
            f"An ONNX input cannot be named {name!r}. Rename that column and fit again."
        )
    graph = Graph("_" * (1 + max(len(name) - len(name.lstrip("_")) for name in names)))
    logits = [_logits(member, graph) * float(member.weight) for member in predictor.members]
    probabilities = sum(logits[1:], logits[0]).apply("Softmax", axis=1)
    labels = _label_array(predictor.classes)
    prediction = graph.constant(labels).take(
        _codes(predictor.decision, probabilities, len(labels)), 0
    )
    in_sorted_order = probabilities.take(predictor.sorted_codes)
    for value, name in zip((prediction, in_sorted_order), _OUTPUTS, strict=True):
        graph.nodes.append(helper.make_node("Identity", [value.name], [name]))

    described = helper.make_tensor_value_info
    inputs = [
        described(name, TensorProto.STRING if is_text else TensorProto.DOUBLE, ["n", 1])
        for name, is_text in zip(names, predictor.schema.categorical, strict=True)
    ]
    outputs = [
        described(_OUTPUTS[0], helper.np_dtype_to_tensor_dtype(labels.dtype), ["n"]),
        described(_OUTPUTS[1], TensorProto.DOUBLE, ["n", len(labels)]),
    ]
    read = {name for node in graph.nodes for name in _inputs_of(node)}
    model = helper.make_model(
        helper.make_graph(
            graph.nodes, "foldwise", inputs, outputs, [c for c in graph.constants if c.name in read]
        ),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="foldwise",
        producer_version=VERSION,
    )
    properties = {"classes": json.dumps(labels[predictor.sorted_codes].tolist())}
    if predictor.origin.order is not None:
        properties["order"] = json.dumps(labels.tolist())
    helper.set_model_props(model, properties)
    try:
        return model.SerializeToString()
    except (EncodeError, ValueError):
        raise ValueError(
            "The model is over ONNX's limit of 2 GB. Fit a smaller one, such as boosting."
        ) from None


def _inputs_of(node: Any) -> list[str]:
    inner = [name for a in node.attribute for each in a.g.node for name in _inputs_of(each)]
    return [*node.input, *inner]


def _logits(member: Member, graph: Graph) -> Value:
    fitted, calibration = member.estimator._fitted, member.calibration
    if type(fitted.form) not in _SCORERS:
        raise ValueError(
            f"A {type(member.estimator).__name__} cannot be expressed in ONNX. Export one of the "
            "methods that `compare` picks from."
        )
    inputs = None if member.transformer is None else derived_inputs(member.transformer, graph)
    scores = _SCORERS[type(fitted.form)](fitted.form, Columns(graph, fitted.schema, inputs))
    are_shares = member.estimator._output == "probability"
    if len(fitted.present) < len(fitted.classes):
        lowest = scores.reduced("Min")
        absent = lowest * 0.0 if are_shares else lowest - ABSENT_CLASS_GAP
        places = np.full(len(fitted.classes), len(fitted.present))
        places[fitted.present] = np.arange(len(fitted.present))
        scores = graph.joined([scores, absent]).take(places)
    if are_shares:
        floored = scores + PROBABILITY_FLOOR if calibration else scores.apply("Max", 1e-300)
        scores = floored.apply("Log")
    if calibration is None:
        return scores
    gaps = (scores.reduced("Max") - scores).clipped(0, WIDEST_GAP) / float(calibration.unit)
    straight, bent = gaps.clipped(0, LINEAR_REACH), (gaps * CURVATURE + 1.0).apply("Log")
    return straight * -calibration.slopes[0] + bent * -calibration.slopes[1] + calibration.bias


def _codes(decision: Decision, probabilities: Value, n_classes: int) -> Value:
    graph, ranked = probabilities.graph, probabilities
    if decision.threshold is not None:
        forced = graph.where(probabilities >= float(decision.threshold), 2.0, -1.0)
        is_positive = graph.constant(np.arange(n_classes) == decision.positive)
        ranked = graph.where(is_positive, forced, probabilities)
    elif decision.costs is not None:
        ranked = probabilities @ -decision.costs
    return ranked.apply("ArgMax", axis=1, keepdims=0)


def _label_array(classes: np.ndarray) -> np.ndarray:
    """Booleans, whole numbers and fractions keep their type; any other label is spelt."""
    labels = np.array(classes.tolist())
    if labels.dtype.kind in "bif" and classes.dtype.kind not in "mM":
        return labels
    return np.array([str(label) for label in classes], dtype=object)
