"""What drives it? The columns that matter, and which way each points."""

from collections.abc import Iterator

import numpy as np

from foldwise.explanation.telling_words import TellingWords
from foldwise.explanation.wording import in_a_row, one_line
from foldwise.report.blocks import Block, Driver, Drivers, Listing, Paragraph
from foldwise.report.diagnostics import Diagnostics
from foldwise.report.effects import Effect
from foldwise.runtime.messages import listed
from foldwise.study.results.outcome import Outcome

_MOST_DRIVERS = 6
_SLIGHT_SWING, _LEAST_SWING = 0.12, 0.3  # Of the largest.
_MOST_RIVALS = 5
_LEAST_CHANGE = 0.005
_MOST_TURNING_BACK = 0.2  # Of a trend's whole rise.
_MOST_WORDS, _MOST_WORDED_CLASSES = 8, 12


def headline(diagnostics: Diagnostics) -> str:
    if not diagnostics.advice.has_skill:
        return "Nothing that these rows can show."
    names = diagnostics.outcome.problem.table.schema.names
    clear = [listed([names[position]]) for position in _relied_on(diagnostics)[:5]]
    if not clear:
        return "These rows single out no one column that it relies on."
    return f"It relies most on {in_a_row(clear)}."


def headline_if_known(diagnostics: Diagnostics) -> str:
    """For the terminal. It starts no refits: where they failed, the report says why."""
    is_known = diagnostics.has_shuffled or not diagnostics.advice.has_skill
    return headline(diagnostics) if is_known else ""


def drivers(diagnostics: Diagnostics) -> Iterator[Block]:
    yield Paragraph(headline(diagnostics), "finding")
    if diagnostics.outcome.fold_panels:
        yield _panel(diagnostics.outcome)
    if not diagnostics.advice.has_skill:
        return
    clear, effects = _relied_on(diagnostics), diagnostics.effects
    # A measure of a few hundred answers is too coarse to vouch for every column that moves them.
    by_swing = sorted(effects, key=lambda position: -effects[position].swing)
    least = _LEAST_SWING * effects[by_swing[0]].swing
    moving = [position for position in by_swing if effects[position].swing > least]
    shown = list(dict.fromkeys([*clear, *moving]))[:_MOST_DRIVERS]
    if shown:
        cards, caption = [_driver(diagnostics, at, at in clear) for at in shown], []
        if any(card.bars for card in cards):
            caption.append(
                "Bars show how far a value moves the probability from its average, in percentage "
                "points, with the other columns as they are. They come from refits of the winner, "
                "tried on held-out rows."
            )
            if len(diagnostics.outcome.objective.classes) > 2:
                caption.append("Each column is shown for the class that it raises most.")
        caption.append("This is what the model does, not what causes what.")
        if not set(shown) <= set(clear):
            caption.append("* It moves the answers, but these rows cannot show that it helps.")
        yield Drivers(cards, " ".join(caption))


def _panel(outcome: Outcome) -> Listing:
    panel, n_folds = outcome.predictor.schema.names, len(outcome.fold_panels)
    rows = [
        [one_line(name), "yes" if name in panel else "no", f"{times} of {n_folds}"]
        for name, times in list(outcome.times_chosen.items())[: len(panel) + _MOST_RIVALS]
    ]
    caption = (
        "Each fold chose its own columns. One that few chose may be there by luck, or have a "
        "stand-in that serves as well."
    )
    return Listing(["Column", "In the model", "Folds that chose it"], rows, [2], caption)


def _relied_on(diagnostics: Diagnostics) -> list[int]:
    """Of many columns some look important by luck, but those hardly move the probabilities."""
    found, effects = diagnostics.importance, diagnostics.effects
    least = _SLIGHT_SWING * max(effect.swing for effect in effects.values())
    return [at for at in found.columns[found.is_clear].tolist() if effects[at].swing > least]


def _driver(diagnostics: Diagnostics, position: int, is_clear: bool) -> Driver:
    outcome, effect = diagnostics.outcome, diagnostics.effects[position]
    column, classes = outcome.problem.table.schema.columns[position], outcome.objective.classes
    name = one_line(column.name) + ("" if is_clear else " *")
    code = outcome.objective.decision.positive
    if column.is_text:
        words = _telling_words(diagnostics, position)
        return Driver(name, "Its most telling words:" if words else "A text.", words=words)
    if len(classes) > 2:
        code = int(effect.changes.max(axis=0).argmax())
    label, changes = listed([classes[code]]), effect.changes[:, code]
    order = np.arange(len(changes)) if effect.n_ordered else np.argsort(-changes, kind="stable")
    bars = [(one_line(effect.names[at], 40), 100 * float(changes[at])) for at in order]
    if sign := outcome.problem.monotone.get(column.name):
        sentence = f"Higher values never make {label} {'less likely' if sign > 0 else 'likelier'}."
    else:
        sentence = _direction(effect, code, label, column.kind == "date")
    return Driver(name, sentence, bars)


def _direction(effect: Effect, code: int, label: str, is_date: bool) -> str:
    changes = effect.changes[:, code]
    if np.ptp(changes) < max(min(_LEAST_CHANGE, effect.swing), effect.swing / 4, 1e-9):
        return "It has no one direction: what it does depends on the other columns."
    ordered = changes[: effect.n_ordered]
    if len(ordered) > 1 and np.ptp(ordered) > np.ptp(changes) / 2:
        rise, steps = ordered[-1] - ordered[0], np.diff(ordered)
        if np.abs(steps[steps * rise <= 0]).sum() < _MOST_TURNING_BACK * abs(rise):
            values = "Later dates" if is_date else "Higher values"
            return f"{values} make {label} {'likelier' if rise > 0 else 'less likely'}."
    most, least = (one_line(effect.names[at], 40) for at in (changes.argmax(), changes.argmin()))
    return f"{label} is likeliest with {most}, and least likely with {least}."


def _telling_words(diagnostics: Diagnostics, position: int) -> list[tuple[str, list[str]]]:
    """For the positive class and then the commonest, the delivered model's words."""
    outcome, words = diagnostics.outcome, TellingWords(diagnostics.delivered)
    classes, position = outcome.objective.classes, diagnostics.columns.tolist().index(position)
    codes = np.argsort(-outcome.problem.labels.counts, kind="stable")[:_MOST_WORDED_CLASSES]
    if len(classes) == 2:
        codes = np.array([0, 1]) ^ outcome.objective.decision.positive
    found = [(listed([classes[c]]), words.overall(position, c, _MOST_WORDS)) for c in codes]
    return [(label, [one_line(word, 30) for word in each]) for label, each in found if each]
