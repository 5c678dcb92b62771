"""Each row's evidence under a model of all the other rows, without refitting."""

import numpy as np
from scipy import sparse

from foldwise.classifiers.bayes.form import level_starts, log_density
from foldwise.classifiers.bayes.moments import merged, moments_without_each
from foldwise.classifiers.bayes.totals import BayesTotals, Smoothing
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.threads import blocks, checkpoint

_CELLS_A_BLOCK = 50_000


def left_out_evidence(
    table: Table, labels: Labels, totals: BayesTotals, smoothing: Smoothing
) -> Floats:
    """Return (rows, classes) log-likelihoods. Rows have unit weights."""
    numeric = _count_evidence if totals.multinomial else _gaussian_evidence
    arguments = (table, labels, totals, smoothing)
    return numeric(*arguments) + _level_evidence(*arguments)


def _gaussian_evidence(
    table: Table, labels: Labels, totals: BayesTotals, smoothing: Smoothing
) -> Floats:
    """A row moves its class's moments, and through the variance floor every other class's."""
    evidence = np.zeros((len(table), labels.n_classes))
    varying = np.flatnonzero(totals.moments.pooled().deviations)
    for label in range(labels.n_classes):
        rows = np.flatnonzero(labels.codes == label)
        cells = table.cells[rows]
        for block in blocks(len(varying), 1 + _CELLS_A_BLOCK // len(rows)):
            checkpoint()
            values = cells[:, varying[block]]
            values = values.toarray() if table.is_sparse else values
            moments = totals.moments.take((slice(None), varying[block]))
            own = moments_without_each(values)
            overall = merged([own, moments.take(np.arange(labels.n_classes) != label).pooled()])
            values = np.where(overall.deviations > 0, values, np.nan)
            for other in range(labels.n_classes):
                bells = smoothing.bells(own if other == label else moments.take(other), overall)
                evidence[rows, other] += log_density(values, *bells).sum(axis=1)
    return evidence


def _count_evidence(
    table: Table, labels: Labels, totals: BayesTotals, smoothing: Smoothing
) -> Floats:
    numeric = np.flatnonzero(~table.schema.categorical)
    cells = sparse.csr_array(table.cells[:, numeric])
    cells.data = np.nan_to_num(cells.data)
    counts, n_columns = totals.counts[:, numeric], len(numeric) or 1
    sizes = counts.sum(axis=1)
    evidence = cells @ smoothing.log_shares(counts, sizes[:, None], n_columns).T

    rows = np.repeat(np.arange(len(table)), np.diff(cells.indptr))
    own = labels.codes[rows]
    rest = np.maximum(counts[own, cells.indices] - cells.data, 0.0)
    rest_size = np.maximum(sizes[own] - cells.sum(axis=1)[rows], rest)
    terms = cells.data * smoothing.log_shares(rest, rest_size, n_columns)
    evidence[np.arange(len(table)), labels.codes] = np.bincount(rows, terms, len(table))
    return evidence


def _level_evidence(
    table: Table, labels: Labels, totals: BayesTotals, smoothing: Smoothing
) -> Floats:
    schema, starts = table.schema, level_starts(table.schema)
    evidence = np.zeros((len(table), labels.n_classes))
    counts, known = totals.levels.T, totals.known_per_level(schema).T
    recurs = counts.sum(axis=1) > 1  # A level with one row is unseen once that row is left out.
    for column in np.flatnonzero(schema.level_counts):
        checkpoint()
        rows = np.flatnonzero(~np.isnan(table.cells[:, column]))
        levels = starts[column] + table.cells[rows, column].astype(np.int64)
        rows, levels = rows[recurs[levels]], levels[recurs[levels]]
        own = labels.codes[rows, None] == np.arange(labels.n_classes)
        evidence[rows] += smoothing.log_shares(
            counts[levels] - own, known[levels] - own, schema.level_counts[column]
        )
    return evidence
