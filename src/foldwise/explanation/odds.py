"""Odds ratios in the user's units, against named reference levels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from foldwise.data.labels import Labels, as_labels, class_code, require_two_classes
from foldwise.data.table import Column, Table
from foldwise.explanation.odds_fit import LogisticFit, dependent_columns, fit_logistic
from foldwise.explanation.odds_result import OddsRatio, OddsRatios
from foldwise.runtime import rules
from foldwise.runtime.arrays import Bools, Floats
from foldwise.runtime.memory import require_memory
from foldwise.runtime.messages import Finding, counted, listed, suggestion
from foldwise.runtime.threads import serial_blas
from foldwise.schema.frames import as_table

_MOST_TERMS = 500
_EVENTS_PER_TERM = 10
_DAYS_A_YEAR = 365.25


def odds_ratios(
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    level: float = 0.95,
    sample_weight: Any = None,
    reference: Mapping[str, Any] | None = None,
) -> OddsRatios:
    """Return each column's odds ratio and Wald interval, from one unpenalised logistic regression.

    A number's ratio is for one more of its own unit, a date's for one year later, and a category's
    against a reference level. Rows with a gap are left out. The result names those, and any
    columns that are collinear or that separate the classes.

    Parameters
    ----------
    X : array or dataframe
    y : array or series
    positive : label, optional
        The class whose odds are compared; by default the second of two. With more classes it must
        be given, and is set against all the others.
    level : float, default=0.95
        The confidence level.
    sample_weight : array, optional
        Counts: a row of weight 3 is three rows.
    reference : dict of column to level, optional
        By default a column's commonest level.

    Notes
    -----
    Divide a column by 1,000 for a ratio per thousand. Of collinear columns, the later is left out.
    A term that settles some rows' outcome has a ratio of 0 or infinity and no interval, while those
    that the other rows determine keep their estimates. The intervals do not suit survey weights, or
    repeated rows of one subject. More than 500 terms are refused.

    Examples
    --------
    >>> X, y = [[0], [0], [1], [1]], ["well", "ill", "well", "ill"]
    >>> result = odds_ratios(X, y, positive="ill", sample_weight=[80, 20, 50, 50])
    >>> round(result.terms[0].odds_ratio, 6)
    4.0
    """
    rules.number(0, 1).check("level", level)
    table = as_table(X)
    labels = as_labels(y, len(table), sample_weight)
    require_two_classes(labels)
    if positive is None and labels.n_classes > 2:
        raise ValueError(
            f"Odds need two outcomes, and there are {labels.n_classes:,} classes. Name the "
            f"positive one, to set it against the rest: {listed(labels.classes)}."
        )
    code = 1 if positive is None else class_code(positive, labels.classes, "positive")
    table, labels, findings = _complete_rows(table, labels, code)
    events, weights = labels.codes == code, labels.weights
    terms, design, units = _design(table, weights, reference or {})
    with serial_blas:
        dependent = dependent_columns(design)
        kept = [number for number in range(design.shape[1]) if number not in dependent]
        fit = fit_logistic(design[:, kept], events, weights)
    findings += _dependence_findings(terms, dependent)
    for number, sources in dependent.items():
        terms[number] = terms[number]._replace(note="collinear" if any(sources) else "constant")
    for place, number in enumerate(kept[1:], start=1):
        slope, error = fit.coefficients[place] / units[number], fit.errors[place] / units[number]
        terms[number] = _estimated(terms[number], slope, error, level)
    findings += _fit_findings([terms[number] for number in kept], fit, events, weights)
    name = str(labels.classes[code])
    return OddsRatios(name, float(level), len(table), tuple(terms[1:]), tuple(findings))


def _complete_rows(table: Table, labels: Labels, code: int) -> tuple[Table, Labels, list[Finding]]:
    """An empty column costs no row: it will be named as constant."""
    counts, gaps = labels.weights > 0, np.isnan(table.values)
    gaps &= counts[:, None] & ~gaps[counts].all(axis=0)
    rows, n_gaps = np.flatnonzero(counts & ~gaps.any(axis=1)), gaps.sum(axis=0)
    worst = np.argsort(-n_gaps, kind="stable")[: np.count_nonzero(n_gaps)]
    gapped = listed(table.schema.names[at] for at in worst)
    if len(np.unique(labels.codes[rows] == code)) < 2:
        raise ValueError(
            f"Both outcomes are needed among the rows that have no gap. Fill or drop {gapped}."
            if gapped
            else "Only one outcome has rows of any weight. Give the other some weight."
        )
    message = (
        f"Left out {counted(int(gaps.any(axis=1).sum()), 'row')} with gaps in {gapped}. To use "
        "them, fill the gaps or drop those columns."
    )
    findings = [Finding("missing", None, message)] if gapped else []
    return table.take(rows).for_training(), labels.take(rows), findings


def _design(
    table: Table, weights: Floats, reference: Mapping[str, Any]
) -> tuple[list[OddsRatio], Floats, list[float]]:
    """The terms after an intercept, their values, and how many of the user's units each counts."""
    schema = table.schema
    for name in reference:
        if name not in schema.names:
            hint = suggestion(name, schema.names)
            raise ValueError(f"reference names {name!r}, which is not a column in use. {hint}")
        if not schema.categorical[schema.names.index(name)]:
            raise ValueError(f"Column {name!r} has no levels to refer to. Make it categorical.")
    n_terms = int(np.maximum(schema.level_counts - 1, 1).sum())
    if n_terms > _MOST_TERMS:
        most = int(schema.level_counts.argmax())
        culprit = ""
        if schema.categorical.any():
            culprit = f", and {schema.names[most]!r} has {schema.level_counts[most]:,} levels"
        raise ValueError(
            f"That would be {n_terms:,} odds ratios, where {_MOST_TERMS} is the limit"
            f"{culprit}. Drop columns, or merge categories."
        )
    require_memory(48 * len(table) * n_terms, "Fitting these odds ratios", "Use fewer rows.")
    parts = [(OddsRatio("", ""), np.ones(len(table)), 1.0)]
    for column, cells in zip(schema.columns, table.values.T, strict=True):
        parts += _terms(column, np.nan_to_num(cells), weights, reference.get(column.name))
    terms, values, units = zip(*parts, strict=True)
    return list(terms), np.column_stack(values), list(units)


def _terms(
    column: Column, cells: Floats, weights: Floats, reference: Any
) -> Iterator[tuple[OddsRatio, Floats, float]]:
    if column.kind != "categorical":
        size, is_date = np.abs(cells).max() or 1.0, column.kind == "date"
        centred = cells / size - np.median(cells / size)
        spread = centred.std() or 1.0
        term = OddsRatio(column.name, "per year later" if is_date else "per 1 more")
        yield term, centred / spread, size * spread / (_DAYS_A_YEAR if is_date else 1)
        return
    if reference is not None and str(reference) not in column.levels:
        raise ValueError(
            f"No row in use has {str(reference)!r} in column {column.name!r}. "
            f"{suggestion(reference, column.levels)}"
        )
    if len(column.levels) < 2:
        yield OddsRatio(column.name, ""), np.zeros(len(cells)), 1.0
        return
    commonest = column.levels[np.bincount(cells.astype(np.int64), weights).argmax()]
    base = commonest if reference is None else str(reference)
    for code, value in enumerate(column.levels):
        if value != base:
            term = OddsRatio(column.name, f"{value} vs {base}", value, base)
            yield term, (cells == code).astype(np.float64), 1.0


def _estimated(term: OddsRatio, slope: float, error: float, level: float) -> OddsRatio:
    if not np.isfinite(slope):
        return term._replace(odds_ratio=float(np.exp(slope)), note="separation")
    reach = ndtri((1 + level) / 2) * error
    with np.errstate(over="ignore"):
        ratio, low, high = np.exp([slope, slope - reach, slope + reach]).tolist()
    p_value = float(2 * ndtr(-abs(slope / error)))
    return term._replace(odds_ratio=ratio, low=low, high=high, p_value=p_value)


def _name(term: OddsRatio) -> str:
    return term.column if term.value is None else f"{term.column} = {term.value}"


def _dependence_findings(
    terms: Sequence[OddsRatio], dependent: Mapping[int, list[int]]
) -> Iterator[Finding]:
    for number, sources in dependent.items():
        term, others = terms[number], listed(_name(terms[at]) for at in sources if at)
        if others:
            message = (
                f"{_name(term)!r} follows exactly from {others}, so it is left out and its effect "
                "is counted there. Drop one of these columns."
            )
            yield Finding("collinear", term.column, message)
        else:
            yield Finding("constant", term.column, f"{term.column!r} never varies in these rows.")


def _fit_findings(
    terms: Sequence[OddsRatio], fit: LogisticFit, events: Bools, weights: Floats
) -> Iterator[Finding]:
    if fit.separated.any():
        culprits = [terms[at] for at in np.flatnonzero(np.isinf(fit.coefficients)).tolist() if at]
        names, remedy = listed(map(_name, culprits)), "Drop a column, merge levels or add rows."
        if fit.separated.all():
            message = (
                f"Complete separation: every row's outcome follows from {names}, so no odds ratio "
                f"can be estimated. {remedy}"
            )
        else:
            rows = counted(int(fit.separated.sum()), "row")
            message = (
                f"Quasi-complete separation: the outcome of {rows} "
                f"follows from {names}, for which the odds ratio is 0 or infinite. The estimates "
                f"come from the other rows. {remedy}"
            )
        yield Finding("separation", culprits[0].column if len(culprits) == 1 else None, message)
    if (weights % 1).any():
        message = "The intervals take weights as counts of rows, and are wrong for survey weights."
        yield Finding("fractional_weights", None, message)
    rarer = min(weights[events].sum(), weights[~events].sum())
    if rarer < _EVENTS_PER_TERM * (len(terms) - 1):
        message = (
            f"The rarer outcome has {rarer:,.6g} rows for {counted(len(terms) - 1, 'odds ratio')}. "
            f"With under {_EVENTS_PER_TERM} each, they tend to be too extreme. Use fewer columns."
        )
        yield Finding("few_events", None, message)
