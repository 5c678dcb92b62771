"""The scores of the forms that are sums: linear, naive Bayes, kernel ridge and the baseline."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from foldwise.classifiers.bayes.form import LARGEST_TERM, Bayes
from foldwise.classifiers.form import ClassShares
from foldwise.classifiers.kernel.landmarks import Landmarks
from foldwise.classifiers.linear.form import Linear
from foldwise.data.encoding import Encoding
from foldwise.data.fences import Fences
from foldwise.export.sql.inputs import Input
from foldwise.export.sql.query import Query
from foldwise.export.sql.values import Value, call, cast
from foldwise.runtime.arrays import Floats

# PostgreSQL raises an error where a product overflows or underflows. Within these, none does.
_LARGEST, _SMALLEST = 1e101, 1e-100
_LEAST_EXPONENT = -100.0


def exponential(query: Query, exponent: Value) -> Value:
    return call("EXP", query.greatest(exponent, _LEAST_EXPONENT))


def weighted(values: Iterable[Value], weights: Floats) -> list[Value]:
    return [value * w for value, w in zip(values, weights, strict=True) if abs(w) > _SMALLEST]


def baseline_scores(query: Query, form: ClassShares, inputs: list[Input]) -> list[Any]:
    return list(form.shares)


def linear_scores(query: Query, form: Linear, inputs: list[Input]) -> list[Any]:
    encoding, margins = form.encoding, []
    numbers = _numeric_features(query, encoding, inputs)
    for weights in form.weights:
        terms = weighted(numbers, weights[1 : 1 + len(numbers)])
        for column in (*encoding.narrow, *encoding.wide):
            by_level = enumerate(weights[1:][encoding.sources == column])
            terms.append(query.looked_up(inputs[column].value, by_level, 0.0))
        margins.append(query.total(terms, weights[0]))
    return _as_scores(margins)


def bayes_scores(query: Query, form: Bayes, inputs: list[Input]) -> list[Any]:
    scores = []
    for label, prior in enumerate(form.log_priors):
        terms = []
        bells = zip(form.gaussian, form.means[label], form.deviations[label], strict=True)
        for column, mean, deviation in bells:
            value = _tamed(query, inputs, column, form.fences)
            square = call("POWER", _standardised(query, value, mean, deviation), 2)
            log_peak = -np.log(deviation) - 0.5 * np.log(2 * np.pi)
            evidence = query.least(square, LARGEST_TERM) * -0.5 + log_peak
            terms.append(query.case([(value.is_null(), 0.0)], evidence))
        counts = (
            call("COALESCE", _tamed(query, inputs, c, form.fences), 0.0) for c in form.counted
        )
        terms += weighted(
            (_standardised(query, c, 0.0, 1.0) for c in counts), form.log_rates[label]
        )
        for column in np.flatnonzero(np.diff(form.level_starts)):
            by_level = form.log_likelihoods[label, slice(*form.level_starts[column : column + 2])]
            terms.append(query.looked_up(inputs[column].value, enumerate(by_level), 0.0))
        scores.append(query.total(terms, prior))
    return scores


def landmark_scores(query: Query, form: Landmarks, inputs: list[Input]) -> list[Any]:
    sources, numbers = form.encoding.sources, _numeric_features(query, form.encoding, inputs)

    def feature(at: int) -> Value:
        if at < len(numbers):
            return numbers[at]
        level = int(at - np.argmax(sources == sources[at]))
        return query.named(query.looked_up(inputs[sources[at]].value, [(level, 1.0)], 0.0))

    # -gamma |x - p|^2, multiplied out, so that a landmark costs one product for each feature.
    features, gamma = [*map(feature, form.features)], float(form.gamma)
    squares = weighted((each * each for each in features), -gamma * form.scales**2)
    length, values = query.named(query.total(squares)), []
    row = query.named(call("LIST_VALUE", *features))
    for point in form.points:
        weights = 2 * gamma * form.scales * point
        if query.dialect == "duckdb" and features:  # It has a buffer for each term of a sum.
            terms = [call("LIST_DOT_PRODUCT", row, cast(str(weights.tolist()), "DOUBLE[]"))]
        else:
            terms = weighted(features, weights)
        exponent = query.least(query.total([*terms, length], -gamma * point @ point), 0.0)
        value = exponential(query, exponent)
        values.append(value if len(form.intercepts) == 1 else query.named(value))
    outputs = zip(form.coefficients.T, form.intercepts, strict=True)
    return _as_scores([query.total(weighted(values, each), start) for each, start in outputs])


def _as_scores(outputs: list[Any]) -> list[Any]:
    """Only the difference between two classes' scores counts."""
    return [0.0, *outputs] if len(outputs) == 1 else outputs


def _numeric_features(query: Query, encoding: Encoding, inputs: list[Input]) -> list[Value]:
    """An encoding's first features: its numbers, and its flags for missing ones."""
    tamed = {at: _tamed(query, inputs, at, encoding.fences) for at in encoding.numeric}
    statistics = zip(tamed, encoding.fill, encoding.centre, encoding.spread, strict=True)
    features = []
    for at, fill, centre, spread in statistics:
        filled = query.case([(tamed[at].is_null(), fill)], tamed[at])  # Quicker than COALESCE.
        is_bounded = _is_fenced(encoding.fences, at)
        features.append(_standardised(query, filled, centre, spread, is_bounded))
    features += [query.case([(tamed[at].is_null(), 1.0)], 0.0) for at in encoding.flagged]
    return [*map(query.named, features)]


def _is_fenced(fences: Fences | None, at: int) -> bool:
    return fences is not None and bool(np.isfinite([fences.low[at], fences.high[at]]).all())


def _tamed(query: Query, inputs: list[Input], at: int, fences: Fences | None) -> Value:
    value = inputs[at].value
    if fences is None or not _is_fenced(fences, at):
        return value
    below, above = (
        None if np.isnan(each[at]) else each[at] for each in (fences.below, fences.above)
    )
    wild = [(value < fences.low[at], below), (value > fences.high[at], above)]
    return query.named(query.case(wild, value))


def _standardised(
    query: Query, value: Value, centre: float, spread: float, is_bounded: bool = False
) -> Value:
    offset, reach = value - centre, min(float(spread) * _LARGEST, 1e300)
    scaled = offset if is_bounded else query.least(query.greatest(offset, -reach), reach)
    scaled /= spread
    if query.dialect != "postgres":
        return scaled
    return query.case([(call("ABS", offset) < float(spread) * _SMALLEST, 0.0)], scaled)
