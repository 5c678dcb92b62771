"""The kernel methods: expansions over training rows, and over landmarks."""

from itertools import pairwise

import numpy as np

from foldwise.classifiers.kernel.form import Expansion, class_pairs, contests
from foldwise.classifiers.kernel.landmarks import Landmarks
from foldwise.export.onnx.additive import TWO_SIDES
from foldwise.export.onnx.columns import Columns, as_constant
from foldwise.export.onnx.graph import Value


def expansion_scores(form: Expansion, columns: Columns) -> Value:
    if form.kernel.name in ("callable", "precomputed"):
        raise ValueError(
            f"A {form.kernel.name} kernel cannot be expressed in ONNX. Fit again with kernel "
            "'linear', 'poly', 'sigmoid' or 'rbf'."
        )
    n_classes = len(form.basis.counts)
    values = _kernel_values(form, columns)
    if form.rule == "direct":
        outputs = values @ form.coefficients.T + form.intercepts
        return outputs * TWO_SIDES if n_classes == 2 else outputs

    starts, (first, second) = form.basis.starts, class_pairs(n_classes)
    by_class = columns.graph.joined(
        [
            values.apply("Slice", [start], [stop], [1]) @ form.coefficients[:, start:stop].T
            if stop > start
            else columns.repeated(np.zeros(n_classes - 1))
            for start, stop in pairwise(starts)
        ]
    )
    width = n_classes - 1
    outputs = by_class.take(first * width + second - 1) + by_class.take(second * width + first)
    pairs, signs = contests(n_classes)
    margins = (outputs + form.intercepts).take(pairs) * signs.astype(np.float64)
    if form.rule == "margin":
        return margins.reduced("Min", 2, keep=False)
    total = margins.reduced("Sum", 2, keep=False)
    votes = (margins > 0.0).as_double().reduced("Sum", 2, keep=False)
    return votes + total / ((total.apply("Abs") + 1.0) * 3.0)


def landmark_scores(form: Landmarks, columns: Columns) -> Value:
    encoding, sources, parts = form.encoding, form.encoding.sources, []
    if (dense := columns.dense_features(encoding)) is not None:
        parts.append(dense.take(form.features[form.features < encoding.n_dense]))
    for column in encoding.wide:
        levels = form.features[sources[form.features] == column] - np.argmax(sources == column)
        parts.append(columns.codes(column).equals(levels).as_double())
    rows = columns.graph.joined(parts or [columns.repeated(np.empty(0))]) * form.scales
    lengths = np.square(form.points).sum(axis=1)
    distances = (rows * rows).reduced("Sum") - rows @ (2 * form.points.T) + lengths
    values = (distances * -float(form.gamma)).clipped(-60, 0).apply("Exp")
    outputs = values @ form.coefficients + form.intercepts
    return outputs * TWO_SIDES if len(form.intercepts) == 1 else outputs


def _kernel_values(form: Expansion, columns: Columns) -> Value:
    """(rows, vectors)."""
    basis, kernel = form.basis, form.kernel
    vectors = as_constant(basis.matrix) - basis.centre
    products, squares = columns.repeated(np.zeros(1)), columns.repeated(np.zeros(1))
    if (features := columns.dense_features(basis.encoding)) is not None:
        centred = features - basis.centre
        products, squares = centred @ vectors.T, (centred * centred).reduced("Sum")
    for column, codes in zip(basis.encoding.wide, basis.codes.T, strict=True):
        products += columns.codes(column).equals(codes.astype(np.int64)).as_double()
        squares += (columns.codes(column) < basis.encoding.level_counts[column]).as_double()
    products = products.apply("Expand", [1, len(basis)])
    gamma = float(kernel.gamma)
    if kernel.name == "rbf":
        lengths = (vectors**2).sum(axis=1) + (basis.codes >= 0).sum(axis=1)
        return ((products * 2.0 - squares - lengths) * gamma).clipped(-60, 0).apply("Exp")
    if kernel.name == "linear":
        return products
    inner = products * gamma + float(kernel.coef0)
    return (
        inner.apply("Pow", float(kernel.degree)) if kernel.name == "poly" else inner.apply("Tanh")
    )
