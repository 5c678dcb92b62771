"""Why one row got its class, in the terms of the method's fitted form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from foldwise.classifiers.bayes.form import Bayes
from foldwise.classifiers.cascade.estimator import Cascade
from foldwise.classifiers.kernel.form import Expansion
from foldwise.classifiers.linear.form import Linear
from foldwise.classifiers.neighbours.form import Neighbours
from foldwise.classifiers.trees.form import Trees
from foldwise.classifiers.trees.tree import DecisionTreeClassifier
from foldwise.data.table import Table
from foldwise.explanation import column_sums, training_rows, tree_paths
from foldwise.explanation.contributions import Contributions, Explainer, lead, lead_error
from foldwise.explanation.query import Query, ScoreTerms, largest_first
from foldwise.explanation.result import Explanation, MemberExplanation, Term
from foldwise.explanation.shapley.members import MemberShapley
from foldwise.explanation.shapley.sampling import SampledShapley
from foldwise.explanation.wording import cell_words
from foldwise.model.model import predictor_of
from foldwise.model.predictor import Member, Predictor
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import listed

_EXPLAINERS: dict[type, Callable[[Any, Query], ScoreTerms]] = {
    Bayes: column_sums.of_bayes,
    Cascade: tree_paths.of_cascade,
    Expansion: training_rows.of_expansion,
    Linear: column_sums.of_linear,
    Neighbours: training_rows.of_neighbours,
    Trees: tree_paths.of_tree,
}


def explain(model: Any, X: Any, row: int = 0) -> Explanation:
    """Say why one row gets its class, in the method's own terms and the columns' own units.

    Parameters
    ----------
    model : Model or fitted Foldwise estimator
    X : array or dataframe
        Rows, as for `predict`.
    row : int, default=0
        The row's position in X.

    Returns
    -------
    Explanation
        What each column contributes to the answer, as in `contributions`, with its standard error
        if it is sampled. Then, for each member of the model, terms that add up to its raw score:
        the tests on a tree's path, the neighbours, the support vectors, or what each column adds.
        Training rows are numbered from 1.

    Notes
    -----
    The raw score comes before calibration. It is the predicted class's share for k-NN, a tree or a
    forest, its log odds for naive Bayes, and otherwise its lead over its closest rival. Forests,
    boosting and methods that read a text's words have a Shapley value for each column, and a
    cascade has a term for each stage reached. An `SVC` that decides among three or more classes by
    votes has a term for the contests won, and its support vectors account only for the tie-break.
    Training rows that came from a file go by their line or row in it.

    Examples
    --------
    >>> from foldwise import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [4], [5]], ["a", "a", "b", "b"])
    >>> [(term.source, term.contribution) for term in explain(tree, [[6]]).members[0].terms]
    [('start', 0.5), ('x0 > 3', 0.5)]
    """
    predictor = predictor_of(model)
    table = predictor.rows(X)
    rules.whole(0, len(table) - 1).check("row", row)
    return explain_row(predictor, table.take(slice(row, row + 1)))


def explain_row(predictor: Predictor, row: Table) -> Explanation:
    """Explain a table of one row, from `predictor.rows`."""
    classes, first = predictor.classes.tolist(), predictor.members[0]
    if first.calibration is None and first.estimator._output == "margin":
        code, estimator = first.estimator._scores(row)[0].argmax(), first.estimator
        chances = estimator.predict_proba(row) if hasattr(estimator, "predict_proba") else None
    else:
        (code,), chances = predictor.apply(row)
    explainer = Explainer(predictor)
    found = explainer.contributions(row)
    members = (
        _in_own_terms(member, predictor, row, code)
        or _by_shapley_values(member, shapley, explainer, row, code, found.n_walks[0])
        for member, shapley in zip(predictor.members, explainer.members, strict=True)
    )
    return Explanation(
        classes[code],
        None if chances is None else dict(zip(classes, chances[0].tolist(), strict=True)),
        _rule(predictor),
        tuple(members),
        _contributions(found, explainer.shown(row), code),
        tuple(found.sampled),
    )


def _contributions(found: Contributions, row: Table, code: int) -> tuple[Term, ...]:
    codes = np.array([code])
    amounts = lead(np.vstack([found.base, found.values[0]])[None], codes)[0]
    return _by_column(row, amounts[0], amounts[1:], lead_error(found.errors, codes)[0])


def _by_column(row: Table, start: float, amounts: Floats, errors: Floats) -> tuple[Term, ...]:
    parts = zip(row.schema.columns, row.values[0], amounts.tolist(), errors.tolist(), strict=True)
    terms = (
        Term(column.name, cell_words(column, cell, in_full=True), amount, error)
        for column, cell, amount, error in parts
    )
    return (Term("start", "before any column is known", float(start)), *largest_first(terms))


def _in_own_terms(
    member: Member, predictor: Predictor, row: Table, code: int
) -> MemberExplanation | None:
    """None for a method with no terms of its own, or with one for every tree or word."""
    is_ensemble = (
        type(member.form) is Trees and type(member.estimator) is not DecisionTreeClassifier
    )
    reads_words = member.transformer and member.transformer.terms
    if is_ensemble or reads_words or type(member.form) not in _EXPLAINERS:
        return None
    fitted = member.estimator._fitted
    chosen = fitted.present.tolist().index(code)
    query = Query(member.estimator, member.inputs(row), chosen, predictor.origin.row_numbers)
    with np.errstate(over="ignore", invalid="ignore"):
        basis, terms = _EXPLAINERS[type(fitted.form)](fitted.form, query)
        score = float(query.net(query.scores))
    against = None if query.rival is None else query.classes.tolist()[query.rival]
    return MemberExplanation(member.method, member.weight, against, score, basis, tuple(terms))


def _by_shapley_values(
    member: Member,
    shapley: MemberShapley,
    explainer: Explainer,
    row: Table,
    code: int,
    n_walks: int,
) -> MemberExplanation:
    raw, coded, walks = shapley.raw, row.recoded(explainer.predictor.schema), None
    if isinstance(raw, SampledShapley):
        walks = raw.walks(coded)
        walks.extend(n_walks)
        values = walks.values()
    else:
        values = raw.values(coded, 1)[0]
    signs, against = np.eye(len(raw.base))[code], None
    if shapley.output != "probability":
        rival = np.where(signs, -np.inf, raw.base + values.sum(axis=0)).argmax()
        signs[rival], against = -1, explainer.predictor.classes.tolist()[rival]
    start, amounts = raw.base @ signs, values @ signs
    errors = np.zeros(len(values)) if walks is None else walks.errors(signs[:, None])[:, 0]
    shown = explainer.shown(row) if member.form is None else row
    terms, score = _by_column(shown, start, amounts, errors), float(start + amounts.sum())
    return MemberExplanation(member.method, member.weight, against, score, "by column", terms)


def _rule(predictor: Predictor) -> str | None:
    decision = predictor.decision
    if decision.threshold is not None:
        positive = listed([predictor.classes[decision.positive]])
        return f"The model answers {positive} from a probability of {decision.threshold:.3g} up."
    return None if decision.is_plain else "The model gives the answer of least expected cost."
