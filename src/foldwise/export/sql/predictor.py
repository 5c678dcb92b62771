"""Members, calibration, blend and decision rule, joined into one SELECT."""

import csv
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from foldwise.classifiers.bayes.form import Bayes
from foldwise.classifiers.form import ABSENT_CLASS_GAP, ClassShares
from foldwise.classifiers.kernel.landmarks import Landmarks
from foldwise.classifiers.linear.form import Linear
from foldwise.classifiers.trees.form import Trees
from foldwise.export.sql import forms
from foldwise.export.sql.derived import derived_inputs
from foldwise.export.sql.inputs import Input, read_column
from foldwise.export.sql.query import Query, TooLarge
from foldwise.export.sql.trees import TreeWriter
from foldwise.export.sql.values import Value, call, cast
from foldwise.io.names import unused
from foldwise.model.calibration import CURVATURE, LINEAR_REACH, PROBABILITY_FLOOR, WIDEST_GAP
from foldwise.model.caution import cautions
from foldwise.model.decision import Decision
from foldwise.model.points import card_of
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime.messages import Message, Setting, warn
from foldwise.runtime.outputs import SQL_SIGNATURE
from foldwise.runtime.version import VERSION
from foldwise.study.methods import NAMES

_SCORERS: dict[type, Callable[[Query, Any, list[Input]], list[Any]]] = {
    Bayes: forms.bayes_scores,
    ClassShares: forms.baseline_scores,
    Landmarks: forms.landmark_scores,
    Linear: forms.linear_scores,
}


def select(predictor: Predictor, table: str, dialect: str, keep: Sequence[str]) -> str:
    query = Query(dialect)
    _refuse_unfit(predictor)
    path = next(csv.reader([table], delimiter="."))
    if not (0 < len(path) <= 3 and all(path)):
        raise ValueError(f"{table!r} names no table. Write it like customers or crm.customers.")
    comments = [f"{SQL_SIGNATURE} {VERSION}, for {query.engine.title}"]
    try:
        answers, kept = _answers(query, predictor), dict[str, Value]()
        for name in keep:
            kept[unused(name, kept, answers)] = query.given(name)
        return query.text(path, kept | answers, comments + [f.message for f in cautions(predictor)])
    except TooLarge as limit:
        raise ValueError(_too_large(predictor, query, str(limit))) from None


def _refuse_unfit(predictor: Predictor) -> None:
    schema = predictor.schema
    for name in (each.name for each in schema.columns if each.is_text and not each.separator):
        found = f"The model reads the words of column {name!r}, which SQL cannot. Fit again with "
        remedy = Setting("drop", column=name), " or ", Setting("text", (False,), name), "."
        raise ValueError(Message(found, *remedy))
    for member in predictor.members:
        if type(member.form) not in (Trees, *_SCORERS):
            found = f"The model holds {member.method}, which has no form in SQL. Compare without "
            raise ValueError(
                Message(found, Setting("keep_rows", (True,)), ", or fit another method.")
            )


def _names_in_table(predictor: Predictor, query: Query) -> dict[str, str]:
    """DuckDB and SQLite ignore case, so a later twin has the name that DuckDB gives it."""
    schema, reading = predictor.schema, predictor.origin.reading
    names, taken = {}, set()
    for name in dict.fromkeys([*(reading.columns if reading else ()), *schema.names]):
        others = (f"{name}_{copy}" if copy else name for copy in count())
        names[name] = next(each for each in others if each.encode().lower() not in taken)
        if query.dialect != "postgres":
            taken.add(names[name].encode().lower())
        if names[name] != name and name in schema.names:
            twin = f"To {query.engine.title}, column {name!r} has the name of an earlier one"
            warn(f"{twin}, so the query reads it as {names[name]!r}.", stacklevel=5)
    return names


def _too_large(predictor: Predictor, query: Query, limit: str) -> Message:
    """Offer the methods that were well within the limit, and as many columns as surely fit."""
    most, n_classes, schema = query.engine.most_terms, len(predictor.classes), predictor.schema
    sizes = Counter({"logistic": 0})
    for member in predictor.members:
        form, n_copies = member.form, n_classes if member.estimator._output != "logit" else 1
        if isinstance(form, Trees) and member.method in NAMES:
            sizes[member.method] += len(form.column) // 2 * n_copies
    small = [method for method, size in sizes.items() if size * len(sizes) < most / 2]
    if len(small) == len(sizes):  # Their number of nodes is not the cause.
        small = ["logistic"]
    n_features = np.maximum(2 * schema.level_counts, 4).mean()
    n_columns = max(int(min(query.engine.most_columns / 8, most / n_classes / n_features)), 1)
    fewer = Message(" ", Setting("max_columns", (n_columns,))) if n_columns < len(schema) else ""
    found = f"As SQL, this model is past the limit for {query.engine.title} of {limit}. "
    return Message(found, "Compare again with ", Setting("methods", (",".join(small),)), fewer, ".")


def _answers(query: Query, predictor: Predictor) -> dict[str, Value]:
    missing = predictor.origin.reading.missing if predictor.origin.reading else ()
    names = _names_in_table(predictor, query)
    given = [read_column(query, names[c.name], c, missing) for c in predictor.schema.columns]
    weights = np.array([member.weight for member in predictor.members])
    by_class = zip(*(_logits(query, member, given) for member in predictor.members), strict=True)
    logits = [query.named(query.total(forms.weighted(each, weights))) for each in by_class]
    top = query.named(query.greatest(*logits))
    odds = [query.named(forms.exponential(query, logit - top)) for logit in logits]
    total = query.named(query.total(odds))
    chances = [query.named(each / total) for each in odds]

    classes = predictor.classes
    labels = classes.tolist() if classes.dtype.kind in "biuf" else [*map(str, classes)]
    answers = {"prediction": _prediction(query, predictor.decision, chances, labels)}
    for code in predictor.sorted_codes:
        answers[unused(f"p_{classes[code]}", answers)] = chances[code]
    if card := card_of(predictor):
        points = (logits[1 - card.event] - logits[card.event]) * float(card.factor)
        answers["points"] = cast(call("ROUND", points + float(card.offset)), "INT")
    return answers


def _logits(query: Query, member: Member, inputs: list[Input]) -> list[Value]:
    fitted, calibration = member.estimator._fitted, member.calibration
    are_shares = member.estimator._output == "probability"
    if member.transformer is not None:
        inputs = derived_inputs(query, member.transformer, inputs)
    inputs = [
        each.coded_by(c.levels, query)
        for each, c in zip(inputs, fitted.schema.columns, strict=True)
    ]
    if isinstance(fitted.form, Trees):
        found = TreeWriter(query, fitted.form, inputs, fitted.schema).scores(are_shares)
    else:
        found = _SCORERS[type(fitted.form)](query, fitted.form, inputs)
    present = dict(zip(fitted.present.tolist(), map(query.named, found), strict=True))
    highest_loss = query.greatest(*(each * -1.0 for each in present.values()))
    absent = query.named(0.0 if are_shares else (highest_loss + ABSENT_CLASS_GAP) * -1.0)
    scores = [present.get(code, absent) for code in range(len(fitted.classes))]
    if are_shares:
        floored = (
            s + PROBABILITY_FLOOR if calibration else query.greatest(s, 1e-300) for s in scores
        )
        scores = [query.named(call("LN", each)) for each in floored]
    if calibration is None:
        return scores
    best, logits = query.named(query.greatest(*scores)), []
    for score, bias in zip(scores, calibration.bias, strict=True):
        gap = query.least(best - score, WIDEST_GAP) / float(calibration.unit)
        terms = query.least(gap, LINEAR_REACH), call("LN", gap * CURVATURE + 1.0)
        logits.append(query.total(forms.weighted(terms, -calibration.slopes), bias))
    return logits


def _prediction(query: Query, decision: Decision, chances: list[Value], labels: list[Any]) -> Value:
    merits, tests = dict(enumerate(chances)), []
    if decision.threshold is not None:
        is_reached = merits.pop(decision.positive) >= float(decision.threshold)
        tests.append((is_reached, labels[decision.positive]))
    elif decision.costs is not None:
        gains = (query.total(forms.weighted(chances, -costs)) for costs in decision.costs.T)
        merits = dict(enumerate(map(query.named, gains)))
    best = query.greatest(*merits.values())
    best = query.named(best) if len(merits) > 2 else best
    *earlier, last = merits
    tests += [(merits[code] >= best, labels[code]) for code in earlier]
    return query.case(tests, labels[last])
