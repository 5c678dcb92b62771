"""The k-nearest-neighbours classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from foldwise.classifiers.base import Classifier, ProbabilityMixin, Setting
from foldwise.classifiers.neighbours.form import Neighbours
from foldwise.classifiers.neighbours.metric import (
    GOWER_POWER,
    LEAST_POWER,
    Metric,
    coded_encoding,
    overflows,
    range_encoding,
)
from foldwise.classifiers.neighbours.voting import VotingRule
from foldwise.classifiers.parameters import with_parameters
from foldwise.data.encoding import Features
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime import rules
from foldwise.runtime.arrays import Floats
from foldwise.runtime.threads import blocks, serial_blas, thread_map

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}
_SHARES_AT_ONCE = 2**20
_MOST_SHARED_NEIGHBOURS = 2**25
_CELLS_PER_COPY = 2**20


@with_parameters
class KNeighborsClassifier(ProbabilityMixin, Classifier[Neighbours]):
    """The nearest training rows vote. The search is exact.

    Rows that tie for the last of the `n_neighbors` places share them, so the order of the
    training rows never matters. A row of weight 3 takes three places.

    Parameters
    ----------
    n_neighbors : int, default=5
        Places in the vote.
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs a vote by 1 / distance; if any rows lie at distance 0, only they vote.
        A function maps a (1, voters) array of one row's distances to as many weights.
    p : float, default=2
        Power of the "minkowski" metric, from 0.1 to infinity.
    metric : str, default="minkowski"
        "minkowski", "euclidean" ("l2"), "manhattan" ("cityblock", "l1"), "chebyshev", "cosine"
        or "gower". Gower's distance is the mean, over the columns that both rows have, of the
        difference over the column's range, or of 0 or 1 for a category. The others see a category
        as one 0/1 feature for each level, and a missing number as the mean beside a 0/1 flag.
    n_jobs : int, default=None
        Threads, which share the rows to predict. None uses every core.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's rows.
    scale : bool, default=False
        Standardise numeric columns first, leaving out wild cells. Gower's distance has its own
        scale.
    algorithm, leaf_size, metric_params
        Accepted as in scikit-learn, with no effect. `metric_params` must be None.

    Attributes
    ----------
    n_samples_fit_ : int
        Training rows kept: those of positive weight.
    effective_metric_ : str
        The metric's usual name, such as "euclidean" for "minkowski" with ``p=2``.

    Notes
    -----
    Distances within a relative 1e-10 count as tied, and a tied vote goes to the first class. The
    row weights must add up to `n_neighbors` or more. A missing or unseen level sets no feature. By
    cosine, a row of zeros is at distance 1 from every row; by Gower's distance, so are two rows
    with no column in common. Without `scale`, values near 1e150 are refused, except by those two. A
    model whose `weights` is a function cannot be saved or exported.

    Euclidean, Manhattan and cosine distances are bounded from 16- or 32-bit copies, and only the
    rows in doubt are measured in float64. Other metrics measure every row, several times slower.
    From 5,000 rows, with up to 12 numeric features, a k-d tree takes over if a trial shows that it
    prunes. Without `scale` or Gower's distance, one search serves leave-one-out, if no number is
    missing. Sparse rows with under a tenth of their cells filled stay sparse, and those first three
    distances then read only the cells that two rows share.

    scikit-learn's class breaks ties by row order, and has no row or class weights. This one has no
    precomputed or callable metrics.
    """

    _output = "probability"
    _takes_float32 = True
    _swept = frozenset({"n_neighbors", "weights"})
    _rules: ClassVar = {
        "n_neighbors": rules.whole(1),
        "weights": rules.one_of("uniform", "distance") | rules.CALLABLE | rules.NONE,
        "algorithm": rules.one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": rules.whole(1),
        "p": rules.number(LEAST_POWER, ends="[]"),
        "metric": rules.one_of("minkowski", *_POWERS, "cosine", "gower"),
        "metric_params": rules.NONE,
    }

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Any = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float = 2
    metric: str = "minkowski"
    metric_params: None = None
    n_jobs: int | None = None
    class_weight: Any = None
    scale: bool = False

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return (distances, positions in the training X) of each row's nearest training rows.

        The nearest comes first, and of rows equally far the earlier. Weights play no part.
        Without `X` the rows are the training rows, and none is its own neighbour.
        """
        form = self._fitted.form
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        rules.whole(1, len(form.rows) - (X is None)).check("n_neighbors", count)
        queries = form.queries(None if X is None else self._rows(X))
        with serial_blas:
            distances, found = form.index.nearest(queries, int(count) + (X is None), self._threads)
        if X is None:
            others = found != np.arange(len(found))[:, None]
            others[others.all(axis=1), -1] = False  # Earlier copies crowded the row itself out.
            distances, found = (part[others].reshape(-1, count) for part in (distances, found))
        return (distances, form.rows[found]) if return_distance else form.rows[found]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a sparse matrix of ones, or with mode="distance" of distances."""
        rules.one_of("connectivity", "distance").check("mode", mode)
        distances, found = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(found.size)
        starts = np.arange(0, found.size + 1, found.shape[1])
        shape = len(found), self._fitted.form.rows.max() + 1
        return sparse.csr_matrix((values, found.ravel(), starts), shape=shape)

    @property
    def n_samples_fit_(self) -> int:
        return len(self._fitted.form.rows)

    @property
    def effective_metric_(self) -> str:
        metric = self._fitted.form.metric
        if metric.name != "minkowski":
            return metric.name
        return next((name for name, p in _POWERS.items() if p == metric.p), metric.name)

    def _learn(self, table: Table, labels: Labels) -> tuple[Neighbours, None]:
        metric = self._metric(table, labels.weights)
        features = metric.features(table, table.is_mostly_zero)
        matrix = features.matrix
        if features.is_sparse:
            matrix = matrix.copy()
        elif matrix is table.cells:
            matrix = _copied(matrix, self._threads)
        if metric.name == "minkowski" and table.cells.dtype != np.float32 and overflows(matrix):
            raise ValueError(
                f"Values as large as {abs(matrix).max():.3g} overflow a distance. "
                "Pass scale=True, or use larger units."
            )
        known = matrix, features.codes, labels.codes, labels.weights, labels.rows
        return Neighbours(metric, *known, *self._rule({})), None

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        form, asked = self._swept_form(train, labels, settings)
        deduplicated, queries, known = form.deduplicated, form.queries(test), None
        size = max(1, _SHARES_AT_ONCE // (1 + len(test) * labels.n_classes))
        depth = deduplicated.first_depth(form.k, form.pooled.sum())
        if size < len(asked) and depth * len(test) <= _MOST_SHARED_NEIGHBOURS:
            known = deduplicated.index.nearest(queries, depth, self._threads)
        for some in blocks(len(asked), size):  # A few rules at a time, to stay in the cache.
            yield from deduplicated.votes(
                queries, form.pooled, asked[some], self._threads, known=known
            )

    def _leave_one_out(self, table: Table, labels: Labels) -> Floats | None:
        if self.scale or self.metric == "gower":
            return None
        form, asked = self._swept_form(table, labels, [{}])
        if len(form.metric.encoding.flagged):  # Their fill is a mean of all the rows.
            return None
        codes = form.codes.copy()
        for column in codes.T:  # Without its only row, a level is unseen.
            column[np.bincount(column + 1)[column + 1] == 1] = -1
        queries = form.metric.points(Features(form.matrix, codes), asking=True)
        return form.deduplicated.votes(queries, form.pooled, asked, self._threads, leave_out=True)[
            0
        ]

    def _metric(self, table: Table, weights: Floats) -> Metric:
        if self.metric == "gower":
            return Metric("gower", GOWER_POWER, range_encoding(table))
        encoding = coded_encoding(table, weights, self.scale)
        if self.metric == "cosine":
            return Metric("cosine", 2.0, encoding)
        return Metric("minkowski", float(_POWERS.get(self.metric, self.p)), encoding)

    def _rule(self, setting: Setting) -> VotingRule:
        weighting: Any = setting.get("weights", self.weights) or "uniform"
        return VotingRule(int(setting.get("n_neighbors", self.n_neighbors)), weighting)

    def _swept_form(
        self, table: Table, labels: Labels, settings: Sequence[Setting]
    ) -> tuple[Neighbours, list[VotingRule]]:
        asked = [self._rule(setting) for setting in settings]
        return replace(self._learn(table, labels)[0], k=max(rule.k for rule in asked)), asked


def _copied(dense: Any, n_threads: int) -> Floats:
    """Touching new memory is most of a fit, and threads share that cost."""
    copy = np.empty(dense.shape)
    parts = blocks(len(dense), 1 + _CELLS_PER_COPY // dense.shape[1])
    thread_map(lambda rows: np.copyto(copy[rows], dense[rows]), parts, n_threads)
    return copy
