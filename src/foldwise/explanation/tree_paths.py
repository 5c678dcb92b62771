"""One tree, read along its path, and a cascade, stage by stage."""

from typing import Any

import numpy as np

from foldwise.classifiers.cascade.estimator import Cascade
from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.explanation.query import Query, ScoreTerms
from foldwise.explanation.result import Term
from foldwise.runtime.messages import counted


def of_cascade(form: Cascade, query: Query) -> ScoreTerms:
    """Passing a stage is worth 1, and the last one reached gives its lead, squashed into +-1."""
    sign = 1.0 if query.chosen == form.positive else -1.0
    terms = [Term("start", "no stage passed", sign * (1 - len(form.stages)))]
    totals, first = np.zeros((1, 2)), 0
    for number, stage in enumerate(form.stages, 1):
        form.trees.add_votes(query.row, first, first + stage.size, totals)
        votes, first = float(totals[0, 1] - totals[0, 0]), first + stage.size
        lead = votes - stage.threshold
        is_last = lead <= 0 or number == len(form.stages)
        detail = (
            f"{'passed' if lead > 0 else 'rejected'}: votes of {votes:.4g}, "
            f"against a threshold of {stage.threshold:.4g}"
        )
        amount = lead / (1 + abs(lead)) if is_last else 1.0
        terms.append(Term(f"stage {number}", detail, sign * amount))
        if is_last:
            break
    return "stage by stage", terms


def of_tree(form: Trees, query: Query) -> ScoreTerms:
    tree: Any = query.estimator
    n_rows = tree._fitted.record.n_rows
    values = query.net(form.node_values(0).T)
    path = set(_path_to(form.leaves(query.row)[0, 0], form.column, form.link))
    terms = [Term("start", f"the class's share of {counted(n_rows[0], 'row')}", float(values[0]))]
    for node, parent, _, condition in tree._outline():
        if node in path:
            detail = (
                f"here {query.value(form.column[parent])}; "
                f"the class has {values[node]:.0%} of {counted(n_rows[node], 'such row')}"
            )
            terms.append(Term(condition, detail, float(values[node] - values[parent])))
    return "along the path of tests", terms


def _path_to(leaf: int, column: np.ndarray, link: np.ndarray) -> list[int]:
    """One tree's nodes from its root to `leaf`."""
    inner, parents = np.flatnonzero(column != LEAF), np.zeros(len(column), dtype=np.int64)
    parents[link[inner]] = parents[link[inner] + 1] = inner
    path = [int(leaf)]
    while path[-1]:
        path.append(int(parents[path[-1]]))
    return path[::-1]
