"""Forms whose score is a sum over the columns: linear models and naive Bayes."""

import numpy as np

from foldwise.classifiers.bayes.form import Bayes
from foldwise.classifiers.form import two_sided
from foldwise.classifiers.linear.form import Linear
from foldwise.data.fences import tamed
from foldwise.explanation.query import Query, ScoreTerms
from foldwise.explanation.result import Term
from foldwise.explanation.shapley.additive import BayesShapley
from foldwise.explanation.wording import cell_words


def of_linear(form: Linear, query: Query) -> ScoreTerms:
    encoding, columns = form.encoding, query.row.schema.columns
    weights = query.net(two_sided(form.weights[0]).T if len(form.weights) == 1 else form.weights)
    features = encoding.csr(query.row).toarray()[0]
    amounts = np.bincount(encoding.sources, weights[1:] * features, len(columns)).astype(float)
    remarks, read = {}, tamed(query.row, encoding.fences).values[0]
    for place, column in enumerate(encoding.numeric.tolist()):
        if np.isnan(query.cells[column]):
            continue
        if read[column] != query.cells[column]:
            stand_in = cell_words(columns[column], read[column])
            remarks[column] = f", so far out that it counts as {stand_in}"
        else:
            centre, slope = encoding.centre[place], weights[1 + place] / encoding.spread[place]
            origin = f" from the mean, {cell_words(columns[column], centre)}" if centre else ""
            unit = "day" if columns[column].kind == "date" else "unit"
            remarks[column] = f", at {slope + 0.0:+.4g} a {unit}{origin}"
    start = Term("start", "the intercept", float(weights[0]))
    return "by each column's weight", [start, *query.by_column(amounts, remarks)]


def of_bayes(form: Bayes, query: Query) -> ScoreTerms:
    bayes = BayesShapley(form, query.row.schema, np.arange(len(query.cells)))
    amounts = query.net(bayes.values(query.row, 1)[0].T)
    remarks = {column: _odds(amount) for column, amount in enumerate(amounts)}
    start = Term("start", "the classes' prior odds", float(query.net(form.log_priors)))
    return "in log odds, by each column's evidence", [start, *query.by_column(amounts, remarks)]


def _odds(log_odds: float) -> str:
    if not log_odds:
        return ": no evidence"
    factor = f"{np.exp(abs(log_odds)):,.2f}" if abs(log_odds) < np.log(1e4) else "over 10,000"
    return f": {'multiplies' if log_odds > 0 else 'divides'} the odds by {factor}"
