"""A study's winner and its estimate, with what a reader must know beside them."""

import math
from collections import defaultdict
from collections.abc import Iterator

from foldwise.data.weights import effective_size
from foldwise.model.constraint import percent
from foldwise.model.decision import Decision
from foldwise.model.kept_rows import privacy_notices
from foldwise.model.predictor import Predictor
from foldwise.runtime.messages import Message, Setting, listed
from foldwise.study.methods import BASELINE, BLEND, SCORECARD
from foldwise.study.methods.registry import LEARNERS
from foldwise.study.results.outcome import Outcome
from foldwise.study.results.ranking import LEVEL, MethodResult
from foldwise.study.sampled import sample_sentences

COPIES = ("duplicate_rows", "copies_in_class")
_MOST_NAMED = 10
_FEW_GROUPS = 30
_MOST_OFF_CAPACITY = 0.2
_LEAST_SHOWN = 5e-5  # Scores are given to four places.


def verdict(outcome: Outcome) -> str:
    """The one sentence on the winner."""
    expected = f"expect {outcome.estimate} on new rows"
    if outcome.winner.name == BASELINE:
        better = "better" if outcome.winner is outcome.ranking[0] else "measurably better"
        which = "No method that keeps no rows" if outcome.estimate_with_rows else "No method"
        return f"{which} did {better} than ignoring the features; {expected}."
    if any(finding.kind in COPIES for finding in outcome.findings):
        expected += ", but only if they repeat the training rows as these rows repeat each other"
    if outcome.winner.name == SCORECARD:  # It was asked for, and won nothing.
        return f"The model is a scorecard; {expected}."
    return f"The winner is {described(outcome.winner)}; {expected}."


def described(result: MethodResult) -> str:
    if result.name != BLEND:
        return LEARNERS[result.name].title if result.name in LEARNERS else result.name
    return "a blend of " + _joined(list(dict.fromkeys(m["name"] for m in result.params["members"])))


def qualifications(outcome: Outcome) -> list[str]:
    return [*comparisons(outcome), *conditions(outcome), *decision_rule(outcome)]


def comparisons(outcome: Outcome) -> list[str]:
    """How the winner stands against the other methods and the baseline."""
    sentences = []
    rivals = [row for row in outcome.ranking if row.name not in (BASELINE, outcome.winner.name)]
    close = [row.name for row in rivals if not row.p_value < LEVEL]
    if outcome.estimate_with_rows:  # A test on the rows has told those from it.
        close = [name for name in close if name not in outcome.withheld]
    if outcome.estimate_of_best is not None:
        sentences.append(_price_of_simplicity(outcome, outcome.estimate_of_best.value))
    elif close:
        sentences.append(f"This much data cannot tell it from {_joined(close, 'or')}.")
    elif rivals and all(row.is_worse for row in rivals):
        sentences.append("Every other method is measurably worse.")
    return [*sentences, *_against_baseline(outcome), *_best_single_method(outcome)]


def _best_single_method(outcome: Outcome) -> Iterator[str]:
    """The best method where it is not the winner, and why it is not."""
    best, gain = outcome.best_method, outcome.blend_gain
    lead = f"The best single method is {described(best)}, at {score_text(best.estimate.value)}"
    if gain is not None and gain >= _LEAST_SHOWN:
        yield f"{lead}; the blend adds {gain:.4f}."
    elif best.name in outcome.withheld:
        yield f"{lead}, but its model would hold training rows."
    elif gain is not None:
        scores = f"scores {-gain:.4f} worse" if -gain >= _LEAST_SHOWN else "scores the same"
        yield f"{lead}; the blend {scores}, but a top score is partly luck."


def conditions(outcome: Outcome) -> list[str]:
    """What the model file holds, what the model promises, and what the rows are worth."""
    sentences = sample_sentences(outcome.problem, outcome.predictor)
    if outcome.storable:
        ours = outcome.storable.row
        sentences.append(
            f"A model file holds no pickle, so model.fw is not the winner but {described(ours)}, "
            f"the best of Foldwise's own methods here: expect {ours.estimate} from it. To store "
            "the winner, call joblib.dump(study.model, path)."
        )
    if with_rows := outcome.estimate_with_rows:
        gain = abs(with_rows.value - outcome.estimate.value)
        trade = (
            f" would gain {gain:.4f} in {with_rows.title}, for {score_text(with_rows.value)}, "
            "but whoever has that model can read training rows."
        )
        sentences.append(Message("Using ", Setting("keep_rows", (True,)), trade))
    held = {"The model": outcome.predictor}
    if outcome.storable:
        held = {"study.model": outcome.predictor, "model.fw": outcome.storable.predictor}
    for subject, model in held.items():
        sentences += privacy_notices(model, outcome.problem.labels, subject)
    if outcome.options.keep_rows:
        sentences.append("The report shows cells of some rows, and says of how many.")
    if outcome.fold_panels:
        sentences.append(_on_panel(outcome))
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
    return sentences


def decision_rule(outcome: Outcome) -> list[str]:
    """How probabilities become answers, and what those cost."""
    sentences = []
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
        sentences += _on_constraint(rule)
    elif len(outcome.objective.classes) == 2 and positive not in outcome.objective.measure.title:
        sentences.append(f"The positive class is {positive}.")
    return sentences


def _on_constraint(rule: Decision) -> Iterator[str]:
    level = percent(rule.level)
    if rule.constraint == "capacity":
        is_tied = abs(rule.flagged / rule.level - 1) > _MOST_OFF_CAPACITY
        tied = ", since many rows tie" if is_tied else ""
        yield f"That flags about {100 * rule.flagged:.2g}% of rows{tied}."
        yield f"A ranked list that is limited to {level} has just that share."
    elif rule.minimum_of and not rule.shortfall:
        yield f"That keeps its {rule.minimum_of} at {level} or more, with a margin for luck."


def _on_panel(outcome: Outcome) -> str:
    size, width = len(outcome.predictor.schema), len(outcome.problem.table.schema)
    shown = list(outcome.times_chosen.items())[: min(size, _MOST_NAMED)]
    n_folds = len(outcome.fold_panels)
    named = [f"{listed([name])} ({times}/{n_folds})" for name, times in shown]
    if size > len(shown):
        named.append(f"{size - len(shown):,} more")
    return (
        f"It needs only {size:,} of the {width:,} columns: {_joined(named)}. The estimate allows "
        "for that choice: each fold made its own, and brackets show how many chose that column."
    )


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
    best, measure = outcome.reference, outcome.objective.measure
    cost = measure.sign * (outcome.estimate.value - of_best)
    price = f"costs {cost:.4f}" if cost >= _LEAST_SHOWN else "costs nothing"
    rival = "It is also the best."
    if best is not outcome.winner:
        rival = f"A paired test on the rows cannot tell it from the best, {described(best)}."
    return (
        f"{rival} Preferring a simple method {price} in {measure.title}: without that, expect "
        f"{score_text(of_best)}."
    )


def _against_baseline(outcome: Outcome) -> Iterator[str]:
    row, rule, measure = outcome.baseline, outcome.no_skill, outcome.objective.measure
    how, is_plain = "", outcome.objective.decision.is_plain and not outcome.objective.tunes_decision
    if rule.constant is None:
        how = " by guessing at random"
    elif measure.needs == "labels":
        how = f" by always answering {listed([rule.classes[rule.constant]])}"
    scores = f"scores {score_text(row.estimate.value)}{how}"
    if row is not outcome.winner:
        relation = "beats" if row.is_worse else "cannot be shown to beat"
        yield (
            f"It {relation} the baseline, which ignores the features and {scores} "
            f"(p {p_text(row.p_value, '= ')})."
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


def _joined(words: list[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]


def score_text(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"


def p_text(value: float, equals: str = "") -> str:
    if math.isnan(value):
        return "unknown" if equals else "-"
    return "<0.001" if value < 0.001 else f"{equals}{value:.3f}"
