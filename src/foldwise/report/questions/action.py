"""What should I do with it?"""

import shlex
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from foldwise.evaluation.metrics.measure_kinds import TopClassesMeasure
from foldwise.evaluation.metrics.predictions import row_weights
from foldwise.model.constraint import percent
from foldwise.report.blocks import Block, DecisionControl, Listing, Paragraph, ThresholdControl
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.thresholds import Thresholds
from foldwise.runtime.messages import listed
from foldwise.study.results import verdict
from foldwise.study.results.delivered_scores import DeliveredScores
from foldwise.study.results.outcome import Outcome

_PREDICT = "foldwise predict model.fw new.csv{} --keep-all --out scored.csv"
_FLAGGED_SHARES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
_SURENESS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
_FEWEST_SURE_ROWS = 20
_MOST_CLASSES = 20  # The control offers the positive class, and the commonest others.


def action(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome, advice = diagnostics.outcome, diagnostics.advice
    if not advice.has_skill:
        yield Paragraph(" ".join(advice.remedies), "finding")
        yield from _rule(outcome)
        return
    total = max(1_000, advice.tally.total)
    truth = outcome.forecast.tested.predictions.truth
    counts, positive = np.bincount(truth), outcome.predictor.decision.positive
    codes = sorted(np.flatnonzero(counts).tolist(), key=lambda c: (c != positive, -counts[c]))
    found = {}
    for code in codes[:_MOST_CLASSES]:
        with suppress(ValueError):  # In time order, the last periods may have none of a class.
            found[code] = Thresholds.of(outcome, code)
    rule, measure = outcome.predictor.decision, outcome.objective.measure
    if isinstance(measure, TopClassesMeasure):
        sentence = (
            f"Offer its {measure.k} likeliest classes: the true one is among them in "
            f"{_percent(outcome.estimate.value)} of rows."
        )
        call = f".predict_top(rows, {measure.k})"
        yield from _advised(outcome, sentence, f" --top-classes {measure.k}", call)
    if rule.constraint == "capacity":
        share, label = percent(rule.level), listed([outcome.objective.classes[positive]])
        sentence = f"Sort each batch of rows by its probability of {label}. Review the top {share}."
        yield from _advised(outcome, sentence, f" --limit {share}", ".predict_proba(rows)")
    elif len(outcome.objective.classes) > 2:
        yield from _sureness(outcome)
    elif positive in found:
        names = (listed([outcome.objective.classes[code]]) for code in (positive, 1 - positive))
        yield Paragraph(_where_to_start(found[positive], *names), "finding")
    if found:
        yield Paragraph(
            "It gives each row a probability of each class, and can flag the row if one reaches a "
            "threshold. A lower threshold catches more, and raises more false alarms."
        )
        controls = [_control(outcome, code, each, total) for code, each in found.items()]
        yield DecisionControl(controls)
    yield from _rule(outcome)


def _rule(outcome: Outcome) -> Iterator[Block]:
    if sentences := verdict.decision_rule(outcome):
        yield Paragraph(" ".join(sentences), "own-rule")


def _control(outcome: Outcome, code: int, found: Thresholds, total: int) -> ThresholdControl:
    rule, label = outcome.predictor.decision, outcome.objective.classes.tolist()[code]
    is_pair, costs = len(outcome.objective.classes) == 2, 1 - np.eye(2)
    if is_pair and rule.costs is not None:
        costs = rule.costs[np.ix_([code, 1 - code], [code, 1 - code])]
    flagged = found.caught + found.alarms
    shares = np.array(_FLAGGED_SHARES) * min(1, 4 * found.positives, 4 * (1 - found.positives))
    shares = shares if found.positives <= 0.5 else 1 - shares
    listed_stops = {found.own, *np.abs(flagged - shares[:, None]).argmin(axis=1).tolist()}
    flag, call = " --threshold {}", ".with_decision(threshold={}).predict(rows)"
    if rule.is_positive_guessed or found.own is None or not is_pair:
        flag += f" --positive={shlex.quote(str(label))}"
        call = f".with_decision(threshold={{}}, positive={label!r}).predict(rows)"
    said = outcome.forecast.tested.predictions
    is_called, is_yes = said.predicted == code, said.truth == code
    recall, false_share = (
        np.average(is_called, weights=row_weights(said) * side) for side in (is_yes, ~is_yes)
    )
    positives = round(total * found.positives)
    return ThresholdControl(
        code=code,
        positive=listed([label]),
        total=total,
        positives=positives,
        stops=[
            (np.format_float_positional(value, trim="-"), round(total * hit), round(total * alarm))
            for value, hit, alarm in zip(found.values, found.caught, found.alarms, strict=True)
        ],
        recalls=(100 * found.caught / found.positives).round(1).tolist(),
        own=found.own,
        unset=(round(positives * recall), round((total - positives) * false_share)),
        listed=sorted(place for place in listed_stops if place is not None),
        costs=costs.ravel().tolist(),
        gains=found.gains.tolist(),
        commands=list(_commands(outcome, flag, call)),
        rows=_rows_described(outcome),
    )


def _rows_described(outcome: Outcome) -> str:
    like = "new rows" if outcome.problem.times is None else "rows like those of the last period"
    return like if outcome.problem.weights is None else f"{like}, each counted by its weight"


def _where_to_start(found: Thresholds, positive: str, other: str) -> str:
    """The rarer class is the one worth looking for, in about its own share of the rows."""
    share, is_rarer = found.positives, found.positives <= 0.5
    tenths = max(round(10 * min(share, 1 - share)), 1)
    gain = found.gains[(tenths if is_rarer else 10 - tenths) * (len(found.gains) - 1) // 10]
    if not is_rarer:
        gain = (tenths / 10 - share * (1 - gain)) / (1 - share)
    return (
        f"Sort rows by their score, and start with the {'highest' if is_rarer else 'lowest'}: the "
        f"first {tenths}0% hold {_percent(gain)} of all the {positive if is_rarer else other} rows."
    )


def _sureness(outcome: Outcome) -> Iterator[Block]:
    sureness, is_right, weights, n_repeats = DeliveredScores.of(
        outcome,
        lambda said: np.asarray(said.probabilities)[np.arange(len(said)), said.predicted],
        lambda said: said.truth == said.predicted,
    )
    lines: dict[int, tuple[float, float, float]] = {}
    for least in _SURENESS:
        kept = sureness >= least
        if weights[kept].any() and (not least or kept.sum() >= _FEWEST_SURE_ROWS * n_repeats):
            share, right = weights[kept].sum() / weights.sum(), weights[kept & is_right].sum()
            lines.setdefault(int(kept.sum()), (least, share, right / weights[kept].sum()))
    rows = list(lines.values())
    flag, advice = (
        "",
        "Score new rows with it, and have a person check those where it is least sure.",
    )
    if most := [row for row in rows[1:] if row[1] >= 0.5 and row[2] > rows[0][2]]:
        halving = (row for row in most if 2 * (1 - row[2]) <= 1 - rows[0][2])
        least, share, right = next(halving, most[-1])
        flag = f" --abstain-below {least}"
        advice = (
            f"Accept its answer where it is at least {least:.0%} sure, and have a person check "
            f"the rest. That settles about {_percent(share)} of rows, and "
            f"{_percent(right)} of those are right."
        )
    yield from _advised(outcome, advice, flag, ".predict_proba(rows)")
    yield Listing(
        ["Accept an answer that is", "Rows settled", "Of those, right", "Left to check"],
        [
            [f"at least {least:.0%} sure" if least else "however unsure"]
            + [_percent(each) for each in (share, right, 1 - share)]
            for least, share, right in rows
        ],
        numbers=(1, 2, 3),
        caption=f"For {_rows_described(outcome)}. How sure it is of an answer is that class's "
        "probability, which the output gives for every row.",
        is_wide=True,
    )


def _advised(outcome: Outcome, advice: str, flag: str, call: str) -> Iterator[Block]:
    yield Paragraph(advice, "finding")
    for lead, command in _commands(outcome, flag, call):
        yield Paragraph(lead)
        yield Paragraph(command, "code")


def _commands(outcome: Outcome, flag: str, call: str) -> Iterator[tuple[str, str]]:
    """Each way to score new rows, after the words that lead to it."""
    if not outcome.storable:  # Or the file holds another model than these figures are of.
        yield "To score a file of new rows, run this beside model.fw:", _PREDICT.format(flag)
    if outcome.storable or not outcome.problem.source.command:
        yield "To score new rows in Python:", f"study.model{call}"


def _percent(share: float) -> str:
    """With a decimal where a whole number would claim all or none."""
    is_near_end = 1e-9 < min(share, 1 - share) < 0.01
    return f"{np.clip(share, 0.001, 0.999):.1%}" if is_near_end else f"{abs(share):.0%}"
