"""How the rows that a model is given, and its answers, differ from those of its training."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from foldwise.data.findings import capped
from foldwise.data.table import Table
from foldwise.monitoring.changes import Change, Shares, clearest_changes
from foldwise.monitoring.counts import LEVELS_NAMED, ColumnCounts
from foldwise.monitoring.promise import Answers
from foldwise.monitoring.summary import FAR, ColumnSummary
from foldwise.monitoring.traits import column_shares, span_text
from foldwise.monitoring.words import WordCounts
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import Finding, counted, listed

if TYPE_CHECKING:
    from foldwise.model.predictor import Predictor

_NARROW = 0.1  # As a share of the training values' spread.
_FEWEST_TO_JUDGE, _FEWEST_FOR_GROSS = 50, 100
_GROSS_IN_DECISIONS, _GROSS_IN_A_COLUMN = 0.5, 0.8  # Cohen's medium and large effects.
_GROSS_P_VALUE = 0.001


class DriftMonitor:
    """Counts any number of batches and their answers, in constant memory.

    Only if it `is_thorough` are the columns' distributions tested, which would slow a small call
    by much. `trained` is the model's summary, if that has counts to test against.
    """

    def __init__(self, predictor: "Predictor", is_thorough: bool = True) -> None:
        self._predictor, self._schema = predictor, predictor.schema
        self._summary = summary = predictor.origin.summary
        self.trained = summary if summary and summary.n_rows else None
        self._is_thorough = is_thorough and self.trained is not None
        limits = np.zeros((len(self._schema), 2, 0))
        if summary is not None:
            limits = summary.limits if self._is_thorough else summary.far_limits
        self.counts = ColumnCounts(self._schema, limits, self._is_thorough)
        self.answers: Answers | None = None
        self._words: dict[int, WordCounts] = {}

    def add(self, table: Table, answers: tuple[Ints, Floats] | None = None) -> None:
        """Texts' words are counted only along with `answers`: class codes and probabilities."""
        self.counts.add(table)
        if answers is None:
            return
        if self.answers is None and self.trained is not None:
            self._words = WordCounts.of_members(self._predictor.members, self.trained.n_rows)
        for words in self._words.values():
            words.add(table)
        added = Answers.of(*answers)
        self.answers = added if self.answers is None else self.answers + added

    @property
    def findings(self) -> list[Finding]:
        """What is plainly amiss in a column: new levels, another range, far more missing values."""
        of_numbers = () if self._summary is None else self._of_numbers(self._summary)
        return capped([*map(self._of_levels, self.counts.new_levels), *of_numbers])

    def column_changes(self) -> dict[str, list[Change]] | None:
        """By name. A share of the significance level is left for the model's answers."""
        trained, schema, changes = self.trained, self._schema, {}
        if trained is None:
            return None
        for at in range(len(schema)) if self._is_thorough else self._words:
            column = schema.columns[at]
            families = column_shares(column, at, trained, self.counts) if self._is_thorough else []
            families += self._words[at].shares(trained) if at in self._words else []
            changes[column.name] = clearest_changes(families, len(schema) + 1)
        return changes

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
        if self.answers is None or self.answers.n_rows < _FEWEST_FOR_GROSS:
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
            "Validate the model on them, to see how."
        )
        return [Finding("gross_shift", None, message)] if parts else []

    def _of_levels(self, position: int) -> Finding:
        name, levels = self._schema.names[position], list(self.counts.new_levels[position])
        more = " and others" if len(levels) > LEVELS_NAMED else ""
        message = (
            f"Column {name!r} holds {listed(levels[:LEVELS_NAMED])}{more} in "
            f"{self._rows(self.counts.n_unseen[position])}. Values unseen in training count as "
            "missing."
        )
        return Finding("unseen_category", name, message)

    def _of_numbers(self, trained: ColumnSummary) -> Iterator[Finding]:
        counts, n_far = self.counts, self.counts.beyond[..., FAR].sum(axis=1)
        far = (n_far > 0) & ~self._schema.categorical
        narrow = emptied = np.zeros_like(far)
        if counts.n_rows >= _FEWEST_TO_JUDGE:
            with np.errstate(over="ignore"):
                width = counts.high - counts.low
            narrow = (width > 0) & (width < _NARROW * trained.spread)
            narrow &= [column.kind == "numeric" for column in self._schema.columns]
            emptied = counts.n_missing / counts.n_rows > trained.missing + 0.5
        for at in np.flatnonzero(emptied):
            name = self._schema.names[at]
            message = (
                f"Column {name!r} is missing in {self._rows(counts.n_missing[at])}, against "
                f"{trained.missing[at]:.0%} in training. Check the step that filled it."
            )
            yield Finding("more_missing", name, message)
        for at in sorted(np.flatnonzero(far | narrow), key=lambda at: -n_far[at]):
            column = self._schema.columns[at]
            now, then = (span_text(column, of.low[at], of.high[at]) for of in (counts, trained))
            outside = f", and is far outside that in {self._rows(n_far[at])}" if far[at] else ""
            remedy = "Check its units." if column.kind == "numeric" else "Consider refitting."
            message = (
                f"Column {column.name!r} runs from {now}, against {then} in training{outside}. "
                f"{remedy}"
            )
            yield Finding("out_of_range" if far[at] else "narrow_range", column.name, message)

    def _rows(self, count: int) -> str:
        return f"{count:,} of {counted(self.counts.n_rows, 'row')}"


def drift_of_call(
    predictor: "Predictor", table: Table, answers: tuple[Ints, Floats] | None = None
) -> list[Finding]:
    """The findings for the rows of one call or request, with any gross shift in its `answers`."""
    monitor = DriftMonitor(predictor, is_thorough=False)
    monitor.add(table, answers if len(table) >= _FEWEST_FOR_GROSS else None)
    found = monitor.findings
    return [*found, *monitor.gross_shift(found)]
