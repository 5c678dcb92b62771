"""A study's outcome in plain words, and as the content of results.json."""

import math
import platform
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from foldwise.data.weights import effective_size
from foldwise.model.predictor import Predictor
from foldwise.runtime.messages import listed
from foldwise.runtime.terminal_text import aligned, printable
from foldwise.runtime.version import VERSION
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.ranking import MethodResult

RESULTS_FORMAT = 1
_SETTINGS_IN_A_ROW = 3
_COPIES = ("duplicate_rows", "copies_in_class")
_FEW_GROUPS = 30


def verdict(outcome: Outcome) -> str:
    """The one sentence on the winner."""
    expected = f"expect {outcome.estimate} on new rows"
    if outcome.winner.name == BASELINE:
        better = "better" if outcome.winner is outcome.ranking[0] else "measurably better"
        return f"No method did {better} than ignoring the features; {expected}."
    if any(finding.kind in _COPIES for finding in outcome.findings):
        expected += ", but only if they repeat the training rows as these rows repeat each other"
    return f"The winner is {described(outcome.winner)}; {expected}."


def described(result: MethodResult) -> str:
    if result.name != BLEND:
        return LEARNERS[result.name].title if result.name in LEARNERS else result.name
    return "a blend of " + _joined(list(dict.fromkeys(m["name"] for m in result.params["members"])))


def qualifications(outcome: Outcome) -> list[str]:
    """What a reader must know beside the verdict: ties, the baseline, costs and the rule."""
    rivals = [row for row in outcome.ranking[1:] if row.name != BASELINE]
    close = [row.name for row in rivals if not row.is_worse]
    sentences = []
    if outcome.estimate_of_best is not None:
        sentences.append(_price_of_simplicity(outcome, outcome.estimate_of_best.value))
    elif close:
        sentences.append(f"This much data cannot tell it from {_joined(close, 'or')}.")
    elif rivals:
        sentences.append("Every other method is measurably worse.")
    sentences += _against_baseline(outcome)
    if outcome.storable:
        ours = outcome.storable.row
        sentences.append(
            f"A model file holds no pickle, so model.fw is not the winner but {described(ours)}, "
            f"the best of Foldwise's own methods here: expect {ours.estimate} from it. To store "
            "the winner, call joblib.dump(study.model, path)."
        )
    if (weights := outcome.problem.weights) is not None:
        worth = f"{effective_size(weights):,.0f} of equal weight"
        sentences.append(f"With their weights, the {len(weights):,} rows are worth {worth}.")
    if monotone := outcome.problem.monotone:
        moves = [
            f"never {'falls' if sign > 0 else 'rises'} as {listed([name])} rises"
            for name, sign in monotone.items()
        ]
        positive = listed([outcome.objective.classes[outcome.objective.decision.positive]])
        sentences.append(f"Its probability of {positive} {_joined(moves)}.")
    groups = outcome.problem.groups
    if groups is not None and (n_groups := int(groups.max()) + 1) < _FEW_GROUPS:
        sentences.append(
            f"The interval is wide because there are only {n_groups} groups: more groups would "
            "narrow it, and more rows would not."
        )
    if outcome.costs:
        cheapest = sorted(outcome.costs.always.items(), key=lambda item: item[1])[:3]
        always = [f"{cost:.3f} for always answering {listed([name])}" for name, cost in cheapest]
        others = _joined([f"{outcome.costs.most_probable:.3f} for the likeliest class", *always])
        cost = outcome.costs.model.value
        sentences.append(f"Its decisions cost {cost:.3f} a row, against {others}.")
    if outcome.problem.origin.order:
        sentences += _on_order(outcome, outcome.problem.origin.order)
    rule = outcome.predictor.decision
    positive = listed([outcome.objective.classes[rule.positive]])
    if rule.threshold is not None:
        sentences.append(f"It answers {positive} from a probability of {rule.threshold:.3g} up.")
    elif len(outcome.objective.classes) == 2 and positive not in outcome.objective.measure.title:
        sentences.append(f"The positive class is {positive}.")
    return sentences


def _on_order(outcome: Outcome, order: tuple[str, ...]) -> Iterator[str]:
    others = [
        str(found) for found in outcome.ordinal.values() if found.title != outcome.estimate.title
    ]
    scale = f"from {listed(order[:1])} to {listed(order[-1:])}"
    yield f"With the classes ordered {scale}, expect {_joined(others)}."
    if outcome.objective.ranks is not None:
        title = outcome.objective.measure.title
        yield f"It answers the class that best serves {title}, which need not be the likeliest."


def _price_of_simplicity(outcome: Outcome, of_best: float) -> str:
    best, measure = outcome.ranking[0], outcome.objective.measure
    cost = measure.sign * (outcome.estimate.value - of_best)
    price = f"costs {cost:.4f}" if cost >= 5e-5 else "costs nothing"
    rival = "It is also the best."
    if best is not outcome.winner:
        rival = f"A paired test on the rows cannot tell it from the best, {described(best)}."
    return (
        f"{rival} Preferring a simple method {price} in {measure.title}: without that, expect "
        f"{_number(of_best)}."
    )


def _against_baseline(outcome: Outcome) -> Iterator[str]:
    row, rule, measure = outcome.baseline, outcome.no_skill, outcome.objective.measure
    how, is_plain = "", outcome.objective.decision.is_plain and not outcome.objective.tunes_decision
    if rule.constant is None:
        how = " by guessing at random"
    elif measure.needs == "labels":
        how = f" by always answering {listed([rule.classes[rule.constant]])}"
    scores = f"scores {_number(row.estimate.value)}{how}"
    if row is not outcome.winner:
        relation = "beats" if row.is_worse else "cannot be shown to beat"
        yield (
            f"It {relation} the baseline, which ignores the features and {scores} "
            f"(p {_p_value(row.p_value, '= ')})."
        )
    elif how:
        yield f"The baseline {scores}."
    if rule.is_perfect:
        yield f"Nothing can: {measure.title} alone shows no skill. Rank by f1, or give costs."
    elif is_plain and measure.sign * (row.estimate.value - outcome.winner.estimate.value) < 0:
        yield "With the threshold 'auto', a method may do better."


def caveats(outcome: Outcome) -> list[str]:
    """Methods that were sampled, left out or failed, and a protocol that was cut down."""
    notes = [*outcome.notes, *(f"{name} failed: {why}" for name, why in outcome.failures.items())]
    if outcome.design.scheme.kind == "holdout":
        notes.append("one split takes the place of folds, to save time. Set folds to have them.")
    return notes


def derived_columns(predictor: Predictor) -> dict[str, list[str]]:
    """For each kind of derived column that the model reads, the user's columns that feed it."""
    sources: dict[str, set[int]] = defaultdict(set)
    for member in predictor.members:
        for kind, column in member.transformer.derivations() if member.transformer else ():
            sources[kind].add(column)
    names = predictor.schema.names
    return {kind: [names[at] for at in sorted(sources[kind])] for kind in sorted(sources)}


def settings_text(result: MethodResult, most: int | None = None) -> str:
    """The tuned settings, briefly."""
    if result.name == BLEND:
        shares: dict[str, float] = {}
        for member in result.params["members"]:
            shares[member["name"]] = shares.get(member["name"], 0.0) + member["weight"]
        return " + ".join(f"{w / sum(shares.values()):.0%} {name}" for name, w in shares.items())
    fixed = LEARNERS[result.name].fixed if result.name in LEARNERS else {}
    if result.name in LEARNERS and (on_terms := LEARNERS[result.name].on_terms):
        fixed = {**fixed, **on_terms["fixed"]}
    tuned = [
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in result.params.items()
        if name not in fixed and name != "monotonic_cst"
    ]
    return ", ".join(tuned if most is None or len(tuned) <= most else [*tuned[:most], "..."])


def ranking_rows(outcome: Outcome) -> tuple[list[str], list[list[str]]]:
    kind = "~95%" if outcome.estimate.approximate else "95%"
    header = ["method", outcome.objective.measure.name, f"{kind} interval", "p vs best", "settings"]
    return header, [
        [
            row.name,
            _number(row.estimate.value),
            f"{_number(row.estimate.low)} to {_number(row.estimate.high)}",
            "" if row is outcome.ranking[0] else _p_value(row.p_value),
            settings_text(row, _SETTINGS_IN_A_ROW),
        ]
        for row in outcome.ranking
    ]


def as_text(outcome: Outcome) -> str:
    answer = [verdict(outcome), *qualifications(outcome)]
    notes = [f"Note: {caveat}" for caveat in caveats(outcome)]
    blocks = [aligned(*ranking_rows(outcome)), "\n".join(answer), "\n".join(notes)]
    return printable("\n\n".join(filter(None, blocks)))


def as_dict(outcome: Outcome) -> dict[str, Any]:
    """Nothing here depends on the clock, the threads or the output folder."""
    problem, rule, costs = outcome.problem, outcome.predictor.decision, outcome.costs
    stored = outcome.storable.row if outcome.storable else outcome.winner
    classes = [str(label) for label in problem.labels.classes]
    return _plain(
        {
            "format": RESULTS_FORMAT,
            "metric": outcome.objective.measure.name,
            "winner": outcome.winner.name,
            "estimate": outcome.estimate.to_dict(),
            "model_file": {
                "name": stored.name,
                "is_winner": stored is outcome.winner,
                "params": stored.params,
                "estimate": (stored.estimate if outcome.storable else outcome.estimate).to_dict(),
            },
            "summary": " ".join([verdict(outcome), *qualifications(outcome)]),
            "methods": [
                {
                    "name": row.name,
                    "params": row.params,
                    "estimate": row.estimate.to_dict(),
                    "p_value": row.p_value,
                    "worse_than_winner": row.is_worse,
                }
                for row in outcome.ranking
            ],
            "baseline": {"beaten": outcome.baseline.is_worse, "p_value": outcome.baseline.p_value},
            "decision": {
                "positive": classes[rule.positive],
                "threshold": rule.threshold,
                "costs": rule.costs,
            },
            "cost": costs
            and {
                "model": costs.model.to_dict(),
                "most_probable": costs.most_probable,
                "always": costs.always,
            },
            "warnings": [asdict(finding) for finding in outcome.findings],
            "notes": outcome.notes,
            "failures": [{"name": name, "error": why} for name, why in outcome.failures.items()],
            "data": {
                "target": problem.origin.target,
                "rows": len(problem.table),
                "effective_rows": effective_size(problem.labels.weights),
                "columns": problem.table.schema.names,
                "classes": dict(zip(classes, problem.labels.counts, strict=True)),
            },
            "protocol": outcome.design.scheme._asdict()
            | {"grouped": problem.groups is not None, "timed": problem.times is not None},
            "derived": derived_columns(outcome.predictor),
            "order": problem.origin.order,
            "ordinal": {name: found.to_dict() for name, found in outcome.ordinal.items()} or None,
            "monotone": dict(problem.monotone),
            "prefer": outcome.options.prefer,
            "estimate_of_best": outcome.estimate_of_best and outcome.estimate_of_best.to_dict(),
            "seed": outcome.seed,
            "budget": outcome.budget,
            "command": problem.source.command,
            "versions": versions(),
            "tasks": outcome.n_tasks,
            "reused_tasks": outcome.reused_tasks,
        }
    )


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "numba", "scikit-learn")}
    return {"foldwise": VERSION, "python": platform.python_version(), **libraries}


def _plain(value: Any) -> Any:
    """Make strict JSON of it: no NumPy types, and null for a number that is undefined."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    # A guest's setting may be any object.
    return value if isinstance(value, str | int | None) else getattr(value, "__name__", repr(value))


def _joined(words: list[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"


def _p_value(value: float, equals: str = "") -> str:
    if math.isnan(value):
        return "unknown" if equals else "-"
    return "<0.001" if value < 0.001 else f"{equals}{value:.3f}"
