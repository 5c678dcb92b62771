"""Choosing the columns that tell most about the classes, from training rows.

Few rows can judge many columns only by their class means. More rows can afford trees, which see
what columns do together. So means make a shortlist, of a column for every ten rows, and trees cut
it down. Their choice is taken if it beats the head of the shortlist on held-out rows.
"""

import numpy as np

from foldwise.data.encoding import Encoding
from foldwise.data.labels import Labels
from foldwise.data.table import Column, Schema, Table
from foldwise.features.screening import MOST_CELLS, MOST_ROWS, QuickLearner
from foldwise.features.training import TrainingRows
from foldwise.runtime.arrays import Floats, Ints
from foldwise.runtime.threads import checkpoint

_MOST_LISTED = 100
_ROWS_PER_LISTED = 10
_FARTHEST = 4.0  # In standard deviations, so that no one cell decides.
_SURE_CORRELATION = 4.0  # In standard errors.
_LEAST_OWN_VARIANCE, _OWN_VARIANCE_OF_A_COPY = 0.1, 0.02
_MOST_PAIRED, _MOST_PRODUCTS, _MOST_PAIRED_CLASSES = 300, 8, 4
_SURVIVING_SHARE = 0.6
_ENOUGH_TEST_ROWS = 1000


def most_rows(n_columns: int) -> int:
    """How many rows columns are chosen by."""
    return min(max(MOST_CELLS // n_columns, MOST_ROWS // 10), MOST_ROWS)


def by_class_means(table: Table, labels: Labels, n: int) -> Ints:
    """The `n` columns whose class means differ most, but for those that repeat another."""
    features, sources = _standardised(table, labels)
    return _ranked(features, np.column_stack([sources, sources]), labels, n)


def best_together(rows: TrainingRows, owners: Ints, n: int, learner: QuickLearner) -> Ints:
    """The `n` best of `owners`, which gives the user's column behind each of the table's."""
    features, sources = _standardised(rows.table, rows.labels)
    first, second = _telling_pairs(features, rows.labels)
    products = features[:, first] * features[:, second]
    pairs = owners[np.column_stack([sources[first], sources[second]])]
    both = np.column_stack([owners, owners])
    n_listed = max(n, min(len(rows) // _ROWS_PER_LISTED, _MOST_LISTED))
    features, sources = np.hstack([features, products]), np.vstack([both[sources], pairs])
    left = listed = _ranked(features, sources, rows.labels, n_listed)
    # With their product at hand, a tree need not stumble on two columns that tell only together.
    table, both = widened(rows.table, products), np.vstack([both, pairs])

    def offered(columns: Ints) -> tuple[Table, Ints]:
        checkpoint()
        places = np.flatnonzero(np.isin(both, columns).all(axis=1))
        return table.select(places.tolist()), both[places]

    while len(left) > n:
        remaining, behind = offered(left)
        gains = learner(remaining, rows.labels).feature_importances_
        totals = np.bincount(behind.ravel(), gains.repeat(2), minlength=owners.max() + 1)
        n_left = max(n, int(_SURVIVING_SHARE * len(left)), min(len(left) - 2, n + 1))
        left = left[np.argsort(-totals[left], kind="stable")[:n_left]]
    if set(left) == set(listed[:n]):
        return left
    # Trees gain from noise too, and share a gain among copies, so theirs must prove the better.
    return min(listed[:n], left, key=lambda each: _held_out_loss(offered(each)[0], rows, learner))


def _held_out_loss(table: Table, rows: TrainingRows, learner: QuickLearner) -> float:
    """The Brier score's sum, over enough of the rows' folds."""
    loss, labels = 0.0, rows.labels
    for split in rows.splits[-1 - _ENOUGH_TEST_ROWS * len(rows.splits) // len(rows) :]:
        if np.count_nonzero((trained := labels.take(split.train)).counts) > 1:
            errors = learner(table.take(split.train), trained).predict_proba(table.take(split.test))
            errors[np.arange(len(errors)), labels.codes[split.test]] -= 1
            loss += labels.weights[split.test] @ np.square(errors).sum(axis=1)
    return loss


def widened(table: Table, numbers: Floats) -> Table:
    schema = Schema((*table.schema.columns, *[Column("derived")] * numbers.shape[1]), named=False)
    return Table(schema, np.hstack([table.values, numbers]))


def _standardised(table: Table, labels: Labels) -> tuple[Floats, Ints]:
    """Features of mean 0 and variance 1, or all 0, and the column that each comes from."""
    encoding = Encoding.learn(table, labels.weights, scale=True)
    shares = labels.weights / labels.weights.sum()
    features = encoding.features(table).matrix.clip(-_FARTHEST, _FARTHEST)
    features -= shares @ features
    features /= np.sqrt(shares @ np.square(features) + 1e-12)
    return features, encoding.sources[: encoding.n_dense]


def _class_effects(features: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """(classes, features) means, and those times the root of each class's share of the weight."""
    totals = np.maximum(labels.class_totals, np.finfo(float).tiny)[:, None]
    means = (np.eye(labels.n_classes)[labels.codes].T * labels.weights) @ features / totals
    means -= labels.weights @ features / labels.weights.sum()
    return means, means * np.sqrt(totals / totals.sum())


def _ranked(features: Floats, sources: Ints, labels: Labels, n: int) -> Ints:
    """The first `n` columns of forward selection for a linear discriminant.

    `sources` has two columns for each feature, which differ for a product. Features count as
    independent within a class unless they clearly are not, since chance correlations would bury the
    weaker signals.
    """
    means, effects = _class_effects(features, labels)
    strengths = np.square(effects).sum(axis=0) / (features.var(axis=0) + 1e-9)
    order = np.argsort(-strengths, kind="stable")
    leading = order[: 20 * n]
    roots = np.sqrt(labels.weights / labels.weights.sum())
    within = (features[:, leading] - means[:, leading][labels.codes]) * roots[:, None]
    spreads = np.sqrt(np.square(within).sum(axis=0) + 1e-9)
    within, effects = within / spreads, effects[:, leading] / spreads
    own, least = np.ones(len(leading)), _SURE_CORRELATION * np.linalg.norm(np.square(roots))
    chosen: dict[int, None] = {}
    is_open, explained = np.ones(len(leading), dtype=bool), np.empty((0, len(leading)))
    while len(chosen) < n and is_open.any():
        gains = np.square(effects).sum(axis=0) / np.maximum(own, _LEAST_OWN_VARIANCE)
        best = np.where(is_open, gains, -1).argmax()
        is_open[best] = False
        chosen |= dict.fromkeys(sources[leading[best]].tolist())
        # One step of a Cholesky factorisation takes that feature's part out of the others.
        shared = within[:, best] @ within - explained[:, best] @ explained
        shared = np.where(np.abs(shared) > min(least, 0.7), shared, 0.0) / np.sqrt(own[best])
        shared = shared.clip(-np.sqrt(own), np.sqrt(own))  # Dropping correlations can break this.
        effects = effects - np.outer(effects[:, best] / np.sqrt(own[best]), shared)
        own, explained = np.maximum(own - np.square(shared), 0), np.vstack([explained, shared])
        is_open &= own > _OWN_VARIANCE_OF_A_COPY
    chosen |= dict.fromkeys(sources[order].ravel().tolist())
    return np.array(list(chosen)[:n], dtype=np.int64)


def _telling_pairs(features: Floats, labels: Labels) -> tuple[Ints, Ints]:
    """Features whose product tells what no sum of them does, beyond any of so many by chance."""
    strengths = np.square(_class_effects(features, labels)[1]).sum(axis=0)
    paired = np.argsort(-strengths, kind="stable")[:_MOST_PAIRED]
    features, weights = features[:, paired], labels.weights / labels.weights.sum()
    commonest = np.argsort(-labels.class_totals, kind="stable")[:_MOST_PAIRED_CLASSES]
    targets = labels.codes[:, None] == commonest[: max(labels.n_classes - 1, 1)]
    targets = targets - weights @ targets
    weighted = features.T * weights
    ridged = weighted @ features + (0.01 + len(paired) / len(features)) * np.eye(len(paired))
    residuals = targets - features @ np.linalg.solve(ridged, weighted @ targets)
    scores, squares = np.zeros((len(paired),) * 2), np.square(features)
    for residual in residuals.T * weights:
        variances = (squares.T * np.square(residual)) @ squares + 1e-12
        scores = np.maximum(scores, np.square((features.T * residual) @ features) / variances)
    by_chance = 4 * np.log(len(paired) + 1) + 8  # The largest of m^2 squared normals is 4 log m.
    first, second = np.nonzero(np.triu(scores) > by_chance)
    best = np.argsort(-scores[first, second], kind="stable")[:_MOST_PRODUCTS]
    return paired[first[best]], paired[second[best]]
