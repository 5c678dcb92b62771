"""The scorecard's learner: a logistic regression on weights of evidence, in whole points."""

import math
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc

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
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import listed
from foldwise.runtime.stored import require
from foldwise.runtime.threads import checkpoint

LEAST_IV, MOST_CORRELATION = 0.02, 0.9
_FALSE_DISCOVERIES = 0.4  # Lenient, since the regression shrinks what luck lets in.
_LEAST_SPREAD = 0.05  # The standard deviation of what a column adds to the log odds.
_MOST_CANDIDATES = 100
_PRIOR_MULTIPLE, _PRIOR_PRECISION = 0.7, 8.0


@with_parameters
class ScorecardClassifier(ProbabilityMixin, MarginMixin, Classifier[Trees]):
    """A points scorecard for two classes. `foldwise.scorecard` explains its parameters."""

    _output = "logit"
    _rules: ClassVar = {
        "bins": rules.whole(2, round(1 / LEAST_SHARE)),
        "base": rules.number(-1e6, 1e6),
        "odds": rules.number(1e-6, 1e6),
        "pdo": rules.number(1, 10_000, "[]"),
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
        refuse_many_classes(labels.classes)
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
                points = np.rint(factor * effects[column]).astype(np.int64)
                if sign := directions[column]:  # A few missing rows may have tipped their bin.
                    ordered = points[: each.lines[-2] + 1]
                    ordered[:] = sign * np.maximum.accumulate(sign * ordered)
                each = replace(each, points=points)
                totals += each.points[each.lines_of(table)]
            found.append(each)
        # The base comes last, to make up for the rounding.
        (intercept,) = _logistic(
            np.empty((0, len(table))), outcomes, np.empty((2, 0)), totals / factor
        )
        tenths = np.quantile(totals, np.arange(1, 10) / 10)
        scale = round(offset + factor * intercept), event, offset, factor
        card = Card(
            tuple(found), *scale, tenths, np.bincount(tenths.searchsorted(totals), None, 10)
        )
        return card.form(table.schema), card

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require(isinstance(self._fitted.record, Card), "the record is no scorecard")
        self._fitted.record.check(self._fitted.schema)


def refuse_many_classes(classes: np.ndarray) -> None:
    if len(classes) > 2:
        raise ValueError(
            f"A scorecard needs two classes, and there are {len(classes):,}: {listed(classes)}. "
            "Label each row as the event or not, or use compare."
        )


def _effects(
    columns: list[Binned], table: Table, outcomes: Floats, most: int | None
) -> dict[int, Floats]:
    """For each column worth its place, what its lines add to the log odds against the event.

    That is a multiple of their weights of evidence. Lines that stand apart are fitted one by one:
    the same rows are often missing from many columns, each of which would count them again.
    """
    strong = _strong_columns(columns, outcomes)
    lines = {at: columns[at].characteristic.lines_of(table) for at in strong.tolist()}
    evidence = [log_ratios(columns[at].characteristic.counts)[lines[at]] for at in lines]
    likeness = np.atleast_2d(np.corrcoef(evidence)) if evidence else np.empty((0, 0))
    kept = strong[~np.tril(likeness > MOST_CORRELATION, -1).any(axis=1)].tolist()
    bases = {at: _basis(columns[at]) for at in kept}
    while kept:
        checkpoint()
        terms = np.vstack([bases[at].terms[:, lines[at]] for at in kept])
        solution = _logistic(terms, outcomes, np.hstack([bases[at].penalties for at in kept]), 0.0)
        parts = np.split(solution[1:], np.cumsum([len(bases[at].terms) for at in kept])[:-1])
        effects = {at: part @ bases[at].terms for at, part in zip(kept, parts, strict=True)}
        spreads = np.array([effects[at][lines[at]].std() for at in kept])
        n_strong = int((spreads >= _LEAST_SPREAD).sum())
        if n_strong == len(kept) <= (most or n_strong):
            return effects
        # Like columns share one effect, so few leave at once: the last may be strong alone.
        n_staying = min(len(kept) - 1, (np.count_nonzero(spreads) + n_strong + 1) // 2)
        kept = [kept[place] for place in np.argsort(-spreads, kind="stable")[:n_staying]]
    return {}


def _strong_columns(columns: list[Binned], outcomes: Floats) -> Ints:
    """Those that pass Benjamini and Hochberg's test and have enough IV, the greatest first."""
    ivs = np.array([divergence(each.characteristic.counts) for each in columns])
    chi_squares = ivs / np.sum(1 / outcomes[1:].sum(axis=1))
    p_values = chdtrc([max(each.freedom + each.n_sought, 1) for each in columns], chi_squares)
    levels = _FALSE_DISCOVERIES * np.arange(1, len(ivs) + 1) / len(ivs)
    is_real = p_values <= levels[np.sort(p_values) <= levels].max(initial=0)
    order = np.argsort(-ivs, kind="stable")
    return order[(is_real & (ivs >= LEAST_IV))[order]][:_MOST_CANDIDATES]


class _Basis(NamedTuple):
    """A column's terms as standardised values for its lines, and their L1 and L2 penalties."""

    terms: Floats
    penalties: Floats


def _basis(column: Binned) -> _Basis:
    """The evidence of the ordered lines, and a step up and a step down for each other line.

    Evidence is fitted to these very rows, which tilts the likelihood toward a column by about one
    for each parameter of its bins. Charging that back shrinks lucky columns. A normal prior on the
    multiple steadies it where rows are few.
    """
    found, freedom, _, apart = column
    sizes, evidence = found.counts.sum(axis=1), log_ratios(found.counts)
    is_ordered = sizes > 0
    is_ordered[apart] = False
    evidence = (evidence - np.average(evidence, weights=sizes * is_ordered)) * is_ordered
    steps = np.eye(len(sizes))[apart]
    terms = np.vstack([evidence, steps, -steps])
    terms = (terms - np.average(terms, 1, sizes)[:, None]) * (sizes > 0)
    spreads = np.sqrt(np.average(terms**2, 1, sizes)).clip(0.01)
    of_evidence = freedom - len(apart) - _PRIOR_PRECISION * _PRIOR_MULTIPLE, _PRIOR_PRECISION
    penalties = np.transpose([of_evidence] + [(1.0, 1.0)] * 2 * len(apart))
    return _Basis(terms / spreads[:, None], penalties / [spreads, spreads**2])


def _logistic(terms: Floats, outcomes: Floats, penalties: Floats, shift: Floats | float) -> Floats:
    """The intercept, then a coefficient of 0 or more for each term, for the odds of a non-event."""
    (_, others, events), (charges, ridges) = outcomes, penalties
    weights, scale = others + events, 1 / others.sum() + 1 / events.sum()

    def loss(solution: Floats) -> tuple[float, Floats]:
        slopes = solution[1:]
        logits = (solution[0] + slopes @ terms + shift).clip(-50, 50)
        odds_plus_one = np.exp(logits) + 1
        value = weights @ np.log(odds_plus_one) - others @ logits
        errors = events - weights / odds_plus_one
        gradient = np.append(errors.sum(), terms @ errors + charges + ridges * slopes)
        return scale * (value + (charges + ridges * slopes / 2) @ slopes), scale * gradient

    start = np.append(math.log(others.sum() / events.sum()), np.zeros(len(terms)))
    bounds = [(None, None)] + [(0, None)] * len(terms)
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
