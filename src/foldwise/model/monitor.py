"""Watching the rows that a model is given, and its answers, for a shift since training."""

from collections.abc import Sequence

import numpy as np

from foldwise.data.distribution import ColumnCounts
from foldwise.data.shift import Change, Shares, clearest_changes, column_changes
from foldwise.data.table import Table
from foldwise.model.predictor import Predictor
from foldwise.model.promise import Answers
from foldwise.model.words import WordCounts
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, listed

_FEWEST_TO_WARN = 100
_GROSS_IN_DECISIONS, _GROSS_IN_A_COLUMN = 0.5, 0.8  # Cohen's medium and large effects.
_GROSS_P_VALUE = 0.001
_MOST_SAMPLED = 2_000


class ShiftMonitor:
    """Counts batches of rows and answers, in constant memory. It is blind without a summary.

    `sampled` looks at only some of each batch's cells, which is enough for `gross_shift`.
    """

    def __init__(self, predictor: Predictor, sampled: bool = False) -> None:
        self._predictor, self._is_sampled = predictor, sampled
        profile = predictor.origin.profile
        self.trained = profile.distribution if profile else None
        self.counts: ColumnCounts | None = None
        self._words: dict[int, WordCounts] | None = None
        self.answers: Answers | None = None

    def add(self, table: Table, codes: Ints, probabilities: Floats) -> None:
        """Count the columns too, which would slow a small call by much."""
        self.add_answers(codes, probabilities)
        profile = self._predictor.origin.profile
        if profile is None or self.trained is None:
            return
        self.add_words(table)
        if self._is_sampled and len(table) > _MOST_SAMPLED:
            rows = np.random.default_rng(0).choice(len(table), _MOST_SAMPLED, replace=False)
            table = Table(table.schema, table.cells[rows])
        if self.counts is None:
            ranges = np.column_stack([profile.low, profile.high])
            self.counts = ColumnCounts(self._predictor.schema, self.trained.cuts, ranges)
        self.counts.add(table)

    def add_answers(self, codes: Ints, probabilities: Floats) -> None:
        answers = Answers.of(codes, probabilities)
        self.answers = answers if self.answers is None else self.answers + answers

    def add_words(self, table: Table) -> None:
        if self._words is None and self.trained is not None:
            self._words = WordCounts.of_model(self._predictor, self.trained.n_rows)
        for words in (self._words or {}).values():
            words.add(table)

    def column_changes(self) -> dict[str, list[Change]] | None:
        """By name, for the columns of which anything was counted."""
        trained, schema = self.trained, self._predictor.schema
        if trained is None:
            return None
        of_words = {at: words.shares(trained) for at, words in (self._words or {}).items()}
        return column_changes(schema, trained, self.counts, of_words)

    def answer_changes(self) -> list[Change] | None:
        """How decisions and mean probabilities moved from those on held-out rows.

        Held-out answers come from the folds' models, and the model's own on its training rows are
        too sure. Its answers on unshifted rows may lie anywhere between, which is no alarm.
        """
        predictor, now = self._predictor, self.answers
        promise = predictor.origin.promise
        if promise is None or now is None or self.trained is None:
            return None
        classes, effect = predictor.classes, self.trained.design_effects.max()
        codes = [predictor.decision.positive] if len(classes) == 2 else list(range(len(classes)))

        def shares(kind: str, words: str, totals: str) -> Shares:
            held_out, in_sample = (
                Shares.of(
                    kind,
                    lambda at: f"{words} {listed([classes[codes[at]]])}",
                    (getattr(before, totals)[codes], getattr(now, totals)[codes]),
                    (before.n_rows, now.n_rows),
                    effect,
                )
                for before in (promise.held_out, promise.in_sample)
            )
            agree = (held_out.now > held_out.before) == (in_sample.now > in_sample.before)
            p_values = np.where(agree, np.maximum(held_out.p_values, in_sample.p_values), 1.0)
            return held_out._replace(p_values=p_values)

        families = [shares("scores", "mean probability of", "expected")]
        if promise.is_for(predictor.decision):
            families.append(shares("decisions", "share of rows given", "called"))
        return clearest_changes(families, len(predictor.schema) + 1)

    def gross_shift(self, said: Sequence[Finding]) -> list[Finding]:
        """One line, if the answers moved far, or a column that the findings `said` do not name."""
        if self.answers is None or self.answers.n_rows < _FEWEST_TO_WARN or self.trained is None:
            return []

        def gross(changes: list[Change], effect: float) -> list[Change]:
            return [c for c in changes if c.p_value < _GROSS_P_VALUE and c.effect >= effect]

        moved = gross(self.answer_changes() or [], _GROSS_IN_DECISIONS)
        parts = [f"the {change}" for change in sorted(moved, key=lambda change: change.kind)[:1]]
        named = {finding.column for finding in said}
        effects = {
            name: max(change.effect for change in changes)
            for name, found in (self.column_changes() or {}).items()
            if name not in named and (changes := gross(found, _GROSS_IN_A_COLUMN))
        }
        if names := sorted(effects, key=lambda name: -effects[name]):
            parts.append(f"{listed(names, 3)} shifted")
        message = (
            f"These rows differ grossly from the training rows: {', and '.join(parts)}. "
            "Look into it with `foldwise validate`."
        )
        return [Finding("gross_shift", None, message)] if parts else []


def shift_of_call(
    predictor: Predictor, table: Table, answers: tuple[Ints, Floats], said: Sequence[Finding]
) -> list[Finding]:
    """`gross_shift` for one call in Python, from what predicting has already worked out."""
    if len(table) < _FEWEST_TO_WARN:
        return []
    monitor = ShiftMonitor(predictor)
    monitor.add_answers(*answers)
    monitor.add_words(table)
    return monitor.gross_shift(said)
