"""The vote of the nearest training rows, with ties shared as they are natively."""

from dataclasses import replace

import numpy as np

from foldwise.classifiers.neighbours.deduplicated import require_voters
from foldwise.classifiers.neighbours.form import Neighbours
from foldwise.classifiers.neighbours.metric import LARGEST_FEATURE, PARALLEL
from foldwise.classifiers.neighbours.voting import TIE
from foldwise.export.onnx.columns import Columns, as_constant
from foldwise.export.onnx.graph import Graph, Value

_TINY = np.finfo(float).tiny


def neighbours_scores(form: Neighbours, columns: Columns) -> Value:
    if callable(form.weighting):
        raise ValueError(
            "A function for weights cannot be expressed in ONNX. Fit again with weights "
            "'uniform' or 'distance'."
        )
    require_voters(form.k, form.weights.sum())
    if form.features.is_sparse:  # Gower's sparse rows are not centred.
        shift = form.metric.encoding.centre / form.metric.encoding.spread
        form = replace(form, matrix=as_constant(form.matrix) - shift)
    measure = {"minkowski": _minkowski, "cosine": _cosine, "gower": _gower}[form.metric.name]

    def vote(_: Graph, row: Value) -> Value:
        n_dense = form.matrix.shape[1]
        dense = row.apply("Slice", [0], [n_dense]) if n_dense else None
        codes = [row.take([n_dense + column], 0) for column in range(form.codes.shape[1])]
        return _shares(form, measure(form, dense, codes))

    return columns.graph.row_by_row(_features(form, columns), vote, int(form.labels.max()) + 1)


def _features(form: Neighbours, columns: Columns) -> Value:
    """As `Metric.features` gives them, side by side; a missing category is NaN."""
    graph, encoding, parts = columns.graph, form.metric.encoding, []
    if (dense := columns.dense_features(encoding)) is not None:
        if form.metric.name != "cosine":
            dense = dense.clipped(-LARGEST_FEATURE, LARGEST_FEATURE)
        if form.metric.name == "gower":
            dense = graph.where(columns.numbers(encoding.numeric).apply("IsNaN"), np.nan, dense)
        parts.append(dense)
    if len(encoding.wide):
        parts.append(columns.cells(encoding.wide))
    return graph.joined(parts)


def _is_known(value: Value) -> Value:
    return value.apply("IsNaN").apply("Not").as_double()


def _matches(form: Neighbours, codes: list[Value]) -> tuple[Value, Value]:
    """How many categories the row shares with each training row, and how many it has."""
    equal = [
        c.equals(known * 1.0).as_double() for c, known in zip(codes, form.codes.T, strict=True)
    ]
    known = [_is_known(code) for code in codes]
    return sum(equal[1:], equal[0]), sum(known[1:], known[0])


def _minkowski(form: Neighbours, dense: Value | None, codes: list[Value]) -> Value:
    power, largest = float(form.metric.p), []
    if dense is not None:
        gaps = (dense - form.matrix).apply("Abs")
        largest.append(gaps.reduced("Max", keep=False))
    if codes:
        matches, n_known = _matches(form, codes)
        ones = n_known - matches * 2.0 + (form.codes >= 0).sum(axis=1) * 1.0
        largest.append(ones.clipped(0, 1))
    unit = largest[0].apply("Max", *largest[1:])
    if power == np.inf:
        return unit
    # Powers of gaps over the largest neither overflow nor vanish.
    divisor, terms = unit.apply("Max", _TINY), []
    if dense is not None:
        scaled = gaps / divisor.apply("Unsqueeze", [1])
        terms.append(scaled.apply("Pow", power).reduced("Sum", keep=False))
    if codes:
        terms.append(ones * divisor.apply("Max", 1.0).apply("Pow", -power))
    return unit * sum(terms[1:], terms[0]).apply("Pow", 1 / power)


def _cosine(form: Neighbours, dense: Value | None, codes: list[Value]) -> Value:
    """Half the squared gap between unit vectors, which keeps the digits that 1 - cos loses."""
    points, sizes, terms = form.points, [], []
    if dense is not None:
        sizes.append((dense * dense).reduced("Sum"))
    if codes:
        matches, n_known = _matches(form, codes)
        sizes.append(n_known)
    size = sum(sizes[1:], sizes[0])
    height = size.apply("Max", _TINY).apply("Pow", -0.5)
    if dense is not None:
        gaps = dense * height - points.matrix[:, :-2]
        terms.append((gaps * gaps).reduced("Sum", keep=False))
    if codes:
        rise, theirs = height - points.heights, (form.codes >= 0).sum(axis=1) * 1.0
        terms.append(matches * rise * rise + (n_known - matches) * height * height)
        terms.append((matches - theirs) * -(points.heights**2))
    squares = sum(terms, size.equals(0.0).as_double()) + points.matrix[:, -1]
    return size.graph.where(squares < 2 * PARALLEL, 0.0, squares * 0.5)


def _gower(form: Neighbours, dense: Value | None, codes: list[Value]) -> Value:
    totals, counts = [], []
    if dense is not None:
        gaps = (dense - form.matrix).apply("Abs")
        totals.append(gaps.graph.where(gaps.apply("IsNaN"), 0.0, gaps).reduced("Sum", keep=False))
        counts.append(_is_known(gaps).reduced("Sum", keep=False))
    for code, known in zip(codes, form.codes.T, strict=True):
        counts.append(_is_known(code) * ((known >= 0) * 1.0))
        totals.append(counts[-1] - code.equals(known * 1.0).as_double())
    total, count = sum(totals[1:], totals[0]), sum(counts[1:], counts[0])
    return count.graph.where(count > 0.0, total / count, 1.0)


def _shares(form: Neighbours, distances: Value) -> Value:
    graph, needed = distances.graph, form.k * (1 - TIE)
    weights = graph.constant(form.weights)
    # Even the lightest rows fill the places within this depth.
    depth = 1 + np.count_nonzero(np.sort(form.weights).cumsum()[:-1] < needed)
    nearest, found = graph.ops("TopK", 2, distances, [int(depth)], largest=0)
    filled = weights.take(found, 0).apply("CumSum", 0) >= needed
    edge = graph.where(filled, nearest, nearest.reduced("Max")).reduced("Min")
    inside = weights * (distances < edge * (1 - TIE)).as_double()
    tied = weights * (distances <= edge * (1 + TIE)).as_double() - inside
    votes = inside - tied * ((inside.reduced("Sum") - float(form.k)) / tied.reduced("Sum"))
    if form.weighting == "distance":
        least = nearest.reduced("Min")
        votes *= graph.where(distances > least, least / distances, 1.0)
    zeros = np.zeros(form.labels.max() + 1)
    by_class = graph.op("ScatterElements", zeros, form.labels, votes, reduction="add")
    top = by_class.reduced("Max")
    return graph.where(by_class >= top * (1 - TIE), top, by_class) / by_class.reduced("Sum")
