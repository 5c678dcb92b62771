"""Forms that answer from remembered training rows: support vectors and neighbours."""

import numpy as np

from foldwise.classifiers.kernel.form import Expansion, contests
from foldwise.classifiers.neighbours.form import Neighbours
from foldwise.data.encoding import Encoding, Features
from foldwise.data.table import as_array
from foldwise.explanation.query import Query, ScoreTerms
from foldwise.explanation.result import Term
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.messages import counted, listed

_MOST_DESCRIBED = 50
_ROUNDING = 1e-9


def of_neighbours(form: Neighbours, query: Query) -> ScoreTerms:
    voters = form.voters(query.row)
    details = [
        f"{listed([name])}, {share:.0%} of the vote, distance {distance:.3g}"
        for name, share, distance in zip(
            query.classes[voters.labels], voters.shares, voters.distances, strict=True
        )
    ]
    described = np.searchsorted(form.rows, voters.rows[:_MOST_DESCRIBED])
    theirs = decoded(form.metric.encoding, form.features.take(described))
    amounts = voters.shares * (voters.labels == query.chosen)
    terms = _row_terms(query, voters.rows, details, amounts, theirs)
    return f"from the votes of {counted(len(terms), 'neighbour')}", terms


def of_expansion(form: Expansion, query: Query) -> ScoreTerms:
    basis, rival = form.basis, query.rival
    assert rival is not None
    features = basis.encoded(query.row)
    similarities = form.kernel.values(basis.products(form.kernel, features))[:, 0]
    outputs = form.outputs(query.row, 1)[0]
    mix = _mix(form, outputs, query.chosen) - _mix(form, outputs, rival)
    amounts = _mixed_coefficients(form, mix) * similarities

    terms = [Term("start", "the intercept", float(mix @ form.intercepts))]
    if form.rule == "votes":
        pairs, signs = contests(len(basis.counts))
        wins = np.count_nonzero(outputs[pairs] * signs > 0, axis=1)
        detail = f"{wins[query.chosen]} won, against {wins[rival]}; the rest only breaks ties"
        terms.insert(0, Term("pairwise contests", detail, float(query.net(wins))))
    vectors = np.argsort(-np.abs(amounts), kind="stable")[: np.count_nonzero(amounts)]
    classes = query.classes.repeat(basis.counts)
    details = [f"{listed([classes[v]])}, kernel value {similarities[v]:.3g}" for v in vectors]
    described, theirs = vectors[:_MOST_DESCRIBED], np.empty(0)
    if form.kernel.name != "precomputed":
        theirs = decoded(basis.encoding, basis.features.take(described))
    terms += _row_terms(query, basis.rows[vectors], details, amounts[vectors], theirs)
    return f"from {counted(len(vectors), 'support vector')}", terms


def _row_terms(
    query: Query, rows: Ints, details: list[str], amounts: Floats, leading_cells: Floats
) -> list[Term]:
    """A term for each training row. The first few also say how they differ from this one."""
    endings = [f"; {query.differences(cells)}" for cells in leading_cells]
    endings += [""] * (len(rows) - len(endings))
    return [
        Term(query.training_row(row), detail + ending, float(amount))
        for row, detail, amount, ending in zip(rows, details, amounts, endings, strict=True)
    ]


def _mix(form: Expansion, outputs: Floats, code: int) -> Floats:
    """What each output counts in one class's score for this row, whole votes aside."""
    n_classes, mix = len(form.basis.counts), np.zeros(len(outputs))
    if form.rule == "direct":
        return mix + code - 0.5 if n_classes == 2 else np.eye(1, n_classes, code)[0]
    pairs, signs = (each[code] for each in contests(n_classes))
    margins = outputs[pairs] * signs
    if form.rule == "margin":
        mix[pairs[margins.argmin()]] = signs[margins.argmin()]
    else:
        mix[pairs] = signs.astype(np.float64) / (3 * (abs(margins.sum()) + 1))
    return mix


def _mixed_coefficients(form: Expansion, mix: Floats) -> Floats:
    """Each vector's coefficient in a weighted sum of the outputs."""
    if form.rule == "direct":
        return mix @ form.coefficients
    counts = form.basis.counts
    return (mix[contests(len(counts))[0]].repeat(counts, axis=0).T * form.coefficients).sum(axis=0)


def decoded(encoding: Encoding, features: Features) -> Floats:
    """Rows in their columns' own units again."""
    cells = np.empty((len(features.codes), len(encoding.level_counts)))
    widths = [len(encoding.numeric), len(encoding.flagged), *encoding.level_counts[encoding.narrow]]
    numbers, gaps, *one_hots, _ = np.split(as_array(features.matrix), np.cumsum(widths), axis=1)
    numbers = numbers * encoding.spread + encoding.centre
    cells[:, encoding.numeric] = np.where(
        np.abs(numbers) < _ROUNDING * np.abs(encoding.centre), 0.0, numbers
    )
    cells[:, encoding.flagged] = np.where(gaps > 0, np.nan, cells[:, encoding.flagged])
    for column, one_hot in zip(encoding.narrow, one_hots, strict=True):
        codes = one_hot @ np.arange(one_hot.shape[1])
        cells[:, column] = np.where(one_hot.any(axis=1), codes, np.nan)
    cells[:, encoding.wide] = np.where(features.codes < 0, np.nan, features.codes)
    return cells
