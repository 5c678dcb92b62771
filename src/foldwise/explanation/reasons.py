"""Each row's strongest reasons for its decision, in plain words."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.classifiers.scorecard.card import Card
from foldwise.data.table import Table
from foldwise.explanation.contributions import Explainer, lead, lead_error
from foldwise.explanation.stability import LEAST_LEAD, stable_reasons
from foldwise.explanation.wording import cell_words, one_line
from foldwise.model.points import card_of
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import checkpoint

_LONGEST = 200


def reasons(
    model: Any, X: Any, n: int = 3, *, random_state: Any = 0, n_jobs: int | None = None
) -> list[list[str]]:
    """Give each row's strongest reasons for the class that `predict` gives it.

    A reason is a column whose contribution favours that class, with the row's value or, for a
    text, its telling words. A scorecard's reasons, whatever the class, are the columns on which the
    row fell furthest short of the most points, in the lender's wording if it has any.

    Parameters
    ----------
    model : Model or fitted Foldwise estimator
    X : array or dataframe
        Rows, as for `predict`.
    n : int, default=3
        Most reasons for a row. It has fewer if fewer columns favour its class or, where
        contributions are sampled, if fewer are stable.
    random_state, n_jobs
        As for `contributions`.

    Returns
    -------
    list of list of str
        For each row, strongest first.

    Notes
    -----
    A column must favour the class over the mean of the others. A sampled reason is stable when,
    with 99% confidence in each test, it favours the class, and no column after it leads it by over
    5% of its own size plus the first reason's. The list ends before the first that is not stable.

    A text's words are the three at most, single or in pairs, that the model weighs most towards the
    class; for another library's estimator the text is quoted. A name that starts with a sign
    follows the word "Column", so that no spreadsheet takes the reason for a formula.

    Examples
    --------
    >>> from foldwise import NaiveBayes
    >>> bayes = NaiveBayes().fit([[0, 7], [2, 7], [4, 7], [6, 7]], ["a", "a", "b", "b"])
    >>> reasons(bayes, [[4.5, 7]])
    [['x0 is 4.5']]
    """
    from foldwise.model.model import predictor_of  # It imports scikit-learn, which is slow.

    rules.whole(0).check("n", n)
    predictor = predictor_of(model)
    table = predictor.rows(X)
    explainer = Explainer(predictor, random_state, n_jobs)
    return reasons_for(explainer, table, predictor.apply(table)[0], n)


def reasons_for(explainer: Explainer, table: Table, codes: Ints, n: int) -> list[list[str]]:
    """At most `n` reasons for each row of a table from `Predictor.rows` to get its class code."""
    if not n:
        return [[] for _ in codes]
    found: list[list[str]] = []
    card = card_of(explainer.predictor)
    wording = {each.binning.column: each.wording for each in card.used} if card else {}
    for rows in explainer.blocks(len(table)):
        checkpoint()
        block = table.take(rows)
        if card:
            parts, leads = None, _points_lost(card, block.recoded(explainer.predictor.schema))
        else:
            parts = explainer.contributions(block, n)
            leads = lead(parts.values, codes[rows])
        block = explainer.shown(block)
        strongest = np.argsort(-leads, axis=1, kind="stable")[:, :n]
        is_reason = np.take_along_axis(leads, strongest, axis=1) > LEAST_LEAD
        if parts and parts.sampled:
            for row, errors in enumerate(lead_error(parts.errors, codes[rows])):
                n_stable = stable_reasons(leads[row], errors, parts.n_walks[row], n)[0]
                is_reason[row, n_stable:] = False
        statements = np.empty(strongest.shape, dtype=object)
        for column in np.unique(strongest[is_reason]):
            owners, ranks = np.nonzero(is_reason & (strongest == column))
            statements[owners, ranks] = wording.get(column) or _statements(
                explainer, block.take(owners), column, codes[rows][owners]
            )
        found += [list(filter(None, row)) for row in statements.tolist()]
    return found


def reason_columns(explainer: Explainer, table: Table, codes: Ints, n: int) -> dict[str, pl.Series]:
    """`reason_1` to `reason_n`, null where a row has fewer."""
    found = reasons_for(explainer, table, codes, n)
    return {
        f"reason_{rank + 1}": pl.Series(
            [each[rank] if rank < len(each) else None for each in found], dtype=pl.String
        )
        for rank in range(n)
    }


def _points_lost(card: Card, table: Table) -> Floats:
    lost = np.zeros((len(table), len(table.schema)))
    for each in card.used:
        lost[:, each.binning.column] = each.points.max() - each.points[each.lines_of(table)]
    return lost


def _statements(explainer: Explainer, table: Table, position: int, codes: Ints) -> list[str]:
    column, schema = table.schema.columns[position], explainer.predictor.schema
    # A spreadsheet would take a cell that starts with a sign for a formula.
    name = one_line(column.name if column.name[:1].isalnum() else f"Column {column.name}", _LONGEST)
    cells = table.select([position]).values[:, 0]
    distinct, places = np.unique(cells, return_inverse=True)
    values = [cell_words(column, cell, in_full=True) for cell in distinct.tolist()]
    unseen: set[str] = set()
    if column.levels and not column.is_text and table.schema.names == schema.names:
        unseen = {*column.levels} - {*schema.columns[position].levels}
    said = [
        f"{name} is {one_line(value, _LONGEST)}"
        + (" (not seen in training)" if value in unseen else "")
        for value in values
    ]
    statements = [said[place] for place in places.tolist()]
    if column.is_text:
        rows = np.flatnonzero(~np.isnan(cells))
        telling = explainer.telling_words.of(table.take(rows), position, codes[rows])
        for row, phrases in zip(rows, telling, strict=True):
            if phrases:
                statements[row] = f"{name} has " + ", ".join(f'"{one_line(p)}"' for p in phrases)
    return statements
