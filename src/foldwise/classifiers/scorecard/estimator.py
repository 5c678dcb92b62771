"""The scorecard's learner: a logistic regression on weights of evidence, in whole points."""

import math
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize

from foldwise.classifiers.base import Classifier, MarginMixin, ProbabilityMixin
from foldwise.classifiers.parameters import with_parameters
from foldwise.classifiers.scorecard.binning import LEAST_SHARE, Binned, binned_column
from foldwise.classifiers.scorecard.card import Card, divergence, log_ratios
from foldwise.classifiers.trees.form import Trees
from foldwise.classifiers.trees.monotone import MONOTONIC_CST, column_directions
from foldwise.data.labels import Labels, class_code
from foldwise.data.table import Table
from foldwise.data.weights import effective_size
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats
from foldwise.runtime.stored import require
from foldwise.runtime.threads import checkpoint

LEAST_IV = 0.02
_LEAST_SPREAD = 0.05  # The standard deviation of what a column adds to the log odds.
_MOST_CANDIDATES = 100
_CHARGE, _APART_CHARGE = 0.75, 1.5  # In log likelihood.


@with_parameters
class ScorecardClassifier(ProbabilityMixin, MarginMixin, Classifier[Trees]):
    """A points scorecard for two classes. `foldwise.scorecard` explains its parameters."""

    _output = "logit"
    _rules: ClassVar = {
        "bins": rules.whole(2, round(1 / LEAST_SHARE)),
        "base": rules.number(-1e6, 1e6),
        "odds": rules.number(1e-6, 1e6),
        "pdo": rules.number(1, 1e6, "[)"),
        "max_columns": rules.NONE | rules.whole(1),
        "monotonic_cst": MONOTONIC_CST,
    }

    _: KW_ONLY
    positive: Any = None
    bins: int = 6
    base: float = 600
    odds: float = 50
    pdo: float = 20
    max_columns: int | None = None
    wording: Any = None
    monotonic_cst: Any = None

    def _learn(self, table: Table, labels: Labels) -> tuple[Trees, Card]:
        event = (
            1 if self.positive is None else class_code(self.positive, labels.classes, "positive")
        )
        directions = column_directions(self.monotonic_cst, table.schema, 2) * (-1 if event else 1)
        # Unequal weights are worth fewer rows, and evidence is judged by those.
        weights = labels.weights * (effective_size(labels.weights) / labels.weights.sum())
        is_event = labels.codes == event
        outcomes = np.array([np.ones(len(table)), weights * ~is_event, weights * is_event])
        columns = [
            binned_column(table, column, outcomes, int(self.bins), direction)
            for column, direction in enumerate(directions.tolist())
        ]
        factor = self.pdo / math.log(2)
        offset, totals = self.base - factor * math.log(self.odds), np.zeros(len(table))
        found, effects = [], _effects(columns, table, outcomes, self.max_columns)
        for column, name in enumerate(table.schema.names):
            each = replace(columns[column].characteristic, wording=(self.wording or {}).get(name))
            if column in effects:
                each = replace(each, points=np.rint(factor * effects[column]).astype(np.int64))
                totals += each.points[each.lines_of(table)]
            found.append(each)
        # The base comes last, to make up for the rounding.
        (intercept,) = _logistic(np.empty((0, len(table))), outcomes, np.empty(0), totals / factor)
        card = Card(tuple(found), round(offset + factor * intercept), event, offset, factor)
        return card.form(table.schema), card

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require(isinstance(self._fitted.record, Card), "the record is no scorecard")
        self._fitted.record.check(self._fitted.schema)


def _effects(
    columns: list[Binned], table: Table, outcomes: Floats, most: int | None
) -> dict[int, Floats]:
    """For each column worth its place, what its lines add to the log odds against the event.

    That is a multiple of their weights of evidence. Lines that stand apart are fitted one by one:
    the same rows are often missing from many columns, each of which would count them again.
    """
    ivs = np.array([divergence(each.characteristic.counts) for each in columns])
    strong = np.argsort(-ivs, kind="stable")[: min(np.sum(ivs >= LEAST_IV), _MOST_CANDIDATES)]
    kept = strong.tolist()
    lines = {at: columns[at].characteristic.lines_of(table) for at in kept}
    bases = {at: _basis(columns[at]) for at in kept}
    while kept:
        checkpoint()
        terms = np.vstack([bases[at][0][:, lines[at]] for at in kept])
        solution = _logistic(terms, outcomes, np.concatenate([bases[at][1] for at in kept]), 0.0)
        parts = np.split(solution[1:], np.cumsum([len(bases[at][1]) for at in kept])[:-1])
        effects = {at: part @ bases[at][0] for at, part in zip(kept, parts, strict=True)}
        spreads = np.array([effects[at][lines[at]].std() for at in kept])
        n_strong = int((spreads >= _LEAST_SPREAD).sum())
        if n_strong == len(kept) <= (most or n_strong):
            return effects
        # Twins share one effect, so few leave at once: the last of them may be strong alone.
        n_staying = min(len(kept) - 1, (np.count_nonzero(spreads) + n_strong + 1) // 2)
        kept = [kept[place] for place in np.argsort(-spreads, kind="stable")[:n_staying]]
    return {}


def _basis(column: Binned) -> tuple[Floats, Floats]:
    """A column's terms, as standardised values for its lines, and the charge for using each.

    Evidence is fitted to these very rows, which tilts the likelihood toward a column by about one
    for each parameter of its bins. Charging that back shrinks lucky columns, and drops noise.
    """
    found, freedom, apart = column
    sizes, evidence = found.counts.sum(axis=1), log_ratios(found.counts)
    is_ordered = sizes > 0
    is_ordered[apart] = False
    evidence = (evidence - np.average(evidence, weights=sizes * is_ordered)) * is_ordered
    steps = np.eye(len(sizes))[apart]
    terms = np.vstack([evidence, steps, -steps])
    terms = (terms - np.average(terms, 1, sizes)[:, None]) * (sizes > 0)
    spreads = np.sqrt(np.average(terms**2, 1, sizes)).clip(1e-3)
    charges = np.r_[_CHARGE * (freedom - len(apart)), np.full(2 * len(apart), _APART_CHARGE)]
    return terms / spreads[:, None], charges / spreads


def _logistic(terms: Floats, outcomes: Floats, charges: Floats, shift: Floats | float) -> Floats:
    """The intercept, then a coefficient of 0 or more for each term, for the odds of a non-event."""
    _, others, events = outcomes
    weights, scale = others + events, 1 / others.sum() + 1 / events.sum()

    def loss(solution: Floats) -> tuple[float, Floats]:
        logits = (solution[0] + solution[1:] @ terms + shift).clip(-50, 50)
        odds_plus_one = np.exp(logits) + 1
        value = weights @ np.log(odds_plus_one) - others @ logits + charges @ solution[1:]
        errors = events - weights / odds_plus_one
        return scale * value, scale * np.append(errors.sum(), terms @ errors + charges)

    start = np.append(math.log(others.sum() / events.sum()), np.zeros(len(terms)))
    bounds = [(None, None)] + [(0, None)] * len(terms)
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
