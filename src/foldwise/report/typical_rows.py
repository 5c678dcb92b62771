"""Made-up rows that stand for many real ones, so that a report can explain without quoting any."""

from dataclasses import replace

import numpy as np

from foldwise.data.table import Table
from foldwise.runtime.arrays import Ints
from foldwise.runtime.messages import listed
from foldwise.study.problem import Problem
from foldwise.study.results.outcome import Outcome

_MOST_KINDS = 3
_FEWEST_ROWS, _MOST_ROWS = 12, 60  # Behind each made-up one.


def typical_rows(outcome: Outcome) -> dict[str, Table]:
    """By title: a likely, an unlikely and a doubtful row, or one for each commonest answer."""
    said = outcome.held_out[0]
    chances, rows = np.asarray(said.probabilities), np.asarray(said.rows)
    size = int(np.clip(len(rows) // 20, _FEWEST_ROWS, _MOST_ROWS))

    def around(code: int, place: int) -> Table:
        """From the rows near this place, when they are ranked by the class's probability."""
        start = max(min(place - size // 2, len(rows) - size), 0)
        alike = rows[np.argsort(-chances[:, code], kind="stable")[start : start + size]]
        return _made_up(outcome.problem, alike)

    counts = np.bincount(said.predicted, minlength=len(said.classes))
    if len(said.classes) > 2:
        commonest = np.argsort(-counts, kind="stable")[: min(_MOST_KINDS, (counts > 0).sum())]
        return {
            f"Like the {listed([said.classes[code]])} rows": around(code, counts[code] // 2)
            for code in commonest
        }
    yes = outcome.objective.decision.positive
    label, n_flagged = listed([said.classes[yes]]), max(counts[yes], 1)
    return {
        f"Like the likeliest {label} rows": around(yes, n_flagged // 20),
        "Like the least likely": around(yes, len(rows) - (len(rows) - n_flagged) // 10),
        "Like those in between": around(yes, n_flagged),
    }


def _made_up(problem: Problem, rows: Ints) -> Table:
    """Each column's commonest level or middle value, from as many different rows as can be."""
    cells, schema = problem.table.take(rows).values, problem.table.schema
    donors, n_given = np.zeros(len(schema), np.int64), np.zeros(len(rows))
    for at, column in enumerate(cells.T):
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        n_known = np.count_nonzero(~np.isnan(column))
        if schema.categorical[at] or 2 * n_known < len(rows):
            usual = np.flatnonzero(codes == counts.argmax())
        else:  # Missing values sort last.
            by_distance = np.argsort(np.abs(np.arange(n_known) - n_known // 2), kind="stable")
            usual = np.argsort(column, kind="stable")[by_distance[: 1 + n_known // 3]]
        donors[at] = usual[n_given[usual].argmin()]
        n_given[donors[at]] += 1
    shuffles = [
        (np.flatnonzero(donors == row), np.full(len(rows), row)) for row in {*donors.tolist()}
    ]
    row = problem.table_of(rows, shuffles).take(slice(1))
    return replace(row, cells=np.where(schema.is_text, np.nan, row.values))
