"""Stored records and estimators as JSON plus plain arrays, and back. Nothing is pickled."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from foldwise.classifiers.fitted import Fitted, FormScorer, StoredClassifier
from foldwise.classifiers.form import Output
from foldwise.export import scalars
from foldwise.runtime import rules
from foldwise.runtime.stored import BY_NAME, BY_TYPE, WireFormat, all_within, require

_MOST_REPEATS = 10**7
FORMS: dict[str, tuple[str, Output]] = {
    "AdaBoostClassifier": ("trees.form", "logit"),
    "AdditiveClassifier": ("trees.form", "logit"),
    "Baseline": ("form", "probability"),
    "DecisionTreeClassifier": ("trees.form", "probability"),
    "GradientBoostingClassifier": ("trees.form", "logit"),
    "KNeighborsClassifier": ("neighbours.form", "probability"),
    "KernelPerceptron": ("kernel.form", "margin"),
    "KernelRidgeClassifier": ("kernel.landmarks", "margin"),
    "LinearSVC": ("linear.form", "margin"),
    "LogisticRegression": ("linear.form", "logit"),
    "NaiveBayes": ("bayes.form", "logit"),
    "Perceptron": ("linear.form", "margin"),
    "RandomForestClassifier": ("trees.form", "probability"),
    "SVC": ("kernel.form", "margin"),
    "ScorecardClassifier": ("scorecard.card", "logit"),
}
"""For each method's estimator, the module that defines its form, and what its scores are."""
_NOT_AT_THE_TOP = {
    "Baseline": "classifiers.baseline",
    "HaarDetector": "vision",
    "ScorecardClassifier": "classifiers.scorecard.estimator",
}


def encoded(value: Any, arrays: list[np.ndarray], name: str = "the model") -> Any:
    """Return `value` as JSON, appending its arrays to `arrays`. `name` is for messages."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, sparse.csr_array):
        return {"csr": encoded((value.data, value.indices, value.indptr, value.shape), arrays)}
    if isinstance(value, tuple):
        # A sparse table of terms has one column, tens of thousands of times over.
        if len(value) > 1 and type(value[0]) in BY_TYPE and all(v is value[0] for v in value):
            return {"repeated": encoded(value[0], arrays, name), "times": len(value)}
        return [encoded(item, arrays, name) for item in value]
    if isinstance(value, np.ndarray | list):
        tag = "list" if isinstance(value, list) else "objects"
        return {tag: encoded(tuple(value), arrays, name)}
    if isinstance(value, Mapping):
        return {"dict": encoded(tuple(value.items()), arrays, name)}
    if hasattr(value, "get_params") and not isinstance(value, type):
        return _encoded_estimator(value, arrays)
    if isinstance(value, np.random.RandomState):
        return None  # Its draws are already in the fitted arrays.
    if wire := BY_TYPE.get(type(value)):
        fields = {key: getattr(value, attribute) for attribute, key in wire.fields.items()}
        return {"record": wire.name, "fields": _encoded_each(fields, arrays)}
    if tagged := scalars.as_parts(value):
        return {tagged[0]: encoded(tagged[1], arrays, name)}
    what = "a function" if callable(value) else f"a {type(value).__name__}"
    raise ValueError(
        f"Cannot save {name}: it holds {what}, {getattr(value, '__name__', value)!r}, and a model "
        "file holds only plain data. Use a built-in option in its place, or pickle the object."
    )


def decoded(node: Any, array_at: Callable[[int], np.ndarray], forms_only: bool = False) -> Any:
    """Undo `encoded`, checking every record's types and every estimator's arrays.

    With `forms_only`, a method's estimator becomes a `StoredClassifier`.
    """

    def each(nodes: Mapping[str, Any]) -> dict[str, Any]:
        return {name: decoded(item, array_at, forms_only) for name, item in nodes.items()}

    match node:
        case list():
            return tuple(decoded(item, array_at, forms_only) for item in node)
        case {"array": int(number)}:
            return array_at(number)
        case {"repeated": item, "times": int(times)}:
            require(times <= _MOST_REPEATS, "it repeats a record too often")
            return (decoded(item, array_at),) * times
        case {"csr": list(parts)}:
            return _checked_csr(*decoded(parts, array_at))
        case {"objects": list(items)}:
            return np.fromiter(decoded(items, array_at), dtype=object)
        case {"list": list(items)}:
            return list(decoded(items, array_at))
        case {"dict": list(items)}:
            return dict(decoded(items, array_at))
        case {"record": str(name), "fields": dict(fields)}:
            return _checked_record(BY_NAME[name], each(fields))
        case {"estimator": str(name)} if forms_only and name in FORMS:
            return _stored_classifier(node, array_at)
        case {"estimator": str(name), "parameters": dict(parameters), "fitted": fitted}:
            estimator = _estimator_type(name)(**each(parameters))
            if fitted is not None:
                _restore(estimator, decoded(fitted, array_at))
            return estimator
        case dict():
            ((tag, parts),) = node.items()
            return scalars.from_parts(tag, decoded(parts, array_at))
    return node


def _encoded_each(values: Mapping[str, Any], arrays: list[np.ndarray]) -> dict[str, Any]:
    return {name: encoded(value, arrays, f"`{name}`") for name, value in values.items()}


def _encoded_estimator(estimator: Any, arrays: list[np.ndarray]) -> dict[str, Any]:
    name = type(estimator).__name__
    parameters = estimator.get_params(deep=False)
    ours = _estimator_type(name)
    if ours is not type(estimator):
        # Another library's unfitted tree only describes the trees that a booster grows.
        if ours is None or any(attribute.endswith("_") for attribute in vars(estimator)):
            raise ValueError(
                f"Cannot save a {type(estimator).__module__}.{name}: a model file holds only "
                "Foldwise's own classifiers. Save the one inside it, or pickle the object."
            )
        parameters = {key: parameters[key] for key in ours().get_params() if key in parameters}
    return {
        "estimator": name,
        "parameters": _encoded_each(parameters, arrays),
        "fitted": encoded(vars(estimator).get("fitted_"), arrays),
    }


def _estimator_type(name: str) -> Any:
    """The class of ours by that name, or None. Importing it also registers its records."""
    if name in _NOT_AT_THE_TOP:
        return getattr(import_module(f"foldwise.{_NOT_AT_THE_TOP[name]}"), name)
    found = getattr(import_module("foldwise"), name, None)
    return found if isinstance(found, type) and issubclass(found, FormScorer) else None


def _restore(estimator: Any, fitted: Any) -> None:
    if hasattr(estimator, "_output"):  # A detector has no classes.
        estimator._check_parameters()
        _check_classes(fitted)
    estimator.fitted_ = fitted
    estimator._check_loaded()


def _stored_classifier(node: Any, array_at: Callable[[int], np.ndarray]) -> StoredClassifier:
    """Scoring reads no record of training but a scorecard's, and no parameter but `n_jobs`."""
    module, output = FORMS[node["estimator"]]
    import_module(f"foldwise.classifiers.{module}")
    is_scorecard = node["estimator"] == "ScorecardClassifier"
    fields = node["fitted"]["fields"] | ({} if is_scorecard else {"record": None})
    fitted = decoded(node["fitted"] | {"fields": fields}, array_at)
    _check_classes(fitted)
    fitted.form.check(fitted.schema, len(fitted.present))
    if is_scorecard:
        fitted.record.check(fitted.schema)
    n_jobs = node["parameters"].get("n_jobs", 1)
    rules.JOBS.check("n_jobs", n_jobs)
    return StoredClassifier(fitted, output, n_jobs)


def _check_classes(fitted: Any) -> None:
    require(
        isinstance(fitted, Fitted)
        and fitted.classes.ndim == fitted.present.ndim == 1
        and len(fitted.present) > 1
        and all_within(fitted.present, 0, len(fitted.classes))
        and (np.diff(fitted.present) > 0).all(),
        "its classes are out of range",
    )


def _checked_csr(values: Any, columns: Any, starts: Any, shape: Any) -> sparse.csr_array:
    matrix = sparse.csr_array((values, columns, starts), shape, np.float64)
    matrix.check_format()
    is_ordered = (np.diff(matrix.indptr) >= 0).all() and matrix.has_canonical_format
    require(matrix.ndim == 2 and is_ordered, "its sparse rows are out of order")
    return matrix


def _checked_record(wire: WireFormat, fields: dict[str, Any]) -> Any:
    if wire.record_type is dict:
        return fields
    hints = _hints(wire.record_type)
    attributes = {key: attribute for attribute, key in wire.fields.items()}
    fields = wire.migrate(fields) if wire.migrate else fields
    for key, value in fields.items():
        require(key in attributes, f"{wire.name}.{key} is unknown, perhaps from a newer Foldwise")
        require(_conforms(value, hints[attributes[key]]), f"{wire.name}.{key} has the wrong type")
    return wire.record_type(**{attributes[key]: value for key, value in fields.items()})


_hints = cache(get_type_hints)


def _conforms(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_conforms(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str | int) and value in arguments
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        if arguments[-1] is not ...:
            return len(value) == len(arguments) and all(map(_conforms, value, arguments))
        return all(type(item) is arguments[0] or _conforms(item, arguments[0]) for item in value)
    if scalar_types := _scalar_types(hint):
        return isinstance(value, np.ndarray) and any(
            value.dtype.isnative and np.issubdtype(value.dtype, kind) for kind in scalar_types
        )
    if hint is float:
        return isinstance(value, float | int)
    kind = origin or hint
    return hint is Any or not isinstance(kind, type) or isinstance(value, kind)


def _scalar_types(hint: Any) -> list[type]:
    """The dtypes that an array annotation allows; how deep they sit varies with NumPy's version."""
    if isinstance(hint, type) and issubclass(hint, np.generic):
        return [hint]
    return [kind for argument in get_args(hint) for kind in _scalar_types(argument)]
