"""The trees form as a TreeEnsembleRegressor, with thresholds in double precision."""

import numpy as np
from onnx import numpy_helper

from foldwise.classifiers.trees.form import LEAF, Trees
from foldwise.export.onnx.columns import Columns
from foldwise.export.onnx.graph import ML, Value
from foldwise.runtime.arrays import Ints

_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ"], dtype=object)


def trees_scores(form: Trees, columns: Columns) -> Value:
    """A set of levels becomes a chain of equality tests that share their left child."""
    if not len(form):
        return columns.repeated(form.base)
    categorical, is_leaf = columns.schema.categorical, form.column == LEAF
    is_set = ~is_leaf & categorical[form.column]
    sets = np.where(is_set, form.threshold, 0).astype(np.int64)
    set_sizes = np.append(np.diff(form.set_starts), 0)[sets] * is_set
    lengths = np.maximum(set_sizes, 1)
    source, step = _expanded(lengths)

    tree = np.repeat(np.arange(len(form)), np.diff(form.starts))
    firsts = np.cumsum(lengths) - lengths
    new_id = firsts - firsts[form.starts[tree]]
    left = np.where(is_leaf, 0, form.starts[tree] + form.link)
    right = np.where(is_leaf, 0, left + 1)
    node_ids = new_id[source] + step
    ends_chain = step == lengths[source] - 1

    # Codes are negated, for onnxruntime searches the chains for small positive ones at great cost.
    values = np.where(is_set, 1.0, form.threshold)[source]  # An empty set matches no code.
    in_set = set_sizes[source] > 0
    values[in_set] = -1.0 - form.set_levels[form.set_starts[sets[source[in_set]]] + step[in_set]]
    cells = columns.cells(np.arange(len(categorical)))
    cells = cells * np.where(categorical, -1.0, 1.0) - categorical.astype(np.float64)

    leaves = np.flatnonzero(is_leaf)
    votes = form.link[leaves]
    voter, place = _expanded(np.diff(form.vote_starts)[votes])
    if not len(voter):
        return columns.repeated(form.base)
    entries = form.vote_starts[votes[voter]] + place
    totals = cells.apply(
        "TreeEnsembleRegressor",
        domain=ML,
        n_targets=len(form.base),
        nodes_treeids=tree[source].tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_featureids=np.maximum(form.column, 0)[source].tolist(),
        nodes_modes=_MODES[(~is_leaf).astype(int) + is_set][source].tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(values),
        nodes_truenodeids=new_id[left][source].tolist(),
        nodes_falsenodeids=np.where(ends_chain, new_id[right][source], node_ids + 1).tolist(),
        nodes_missing_value_tracks_true=form.missing_left[source].astype(int).tolist(),
        target_treeids=tree[leaves[voter]].tolist(),
        target_nodeids=new_id[leaves[voter]].tolist(),
        target_ids=form.vote_classes[entries].tolist(),
        target_weights_as_tensor=numpy_helper.from_array(form.vote_amounts[entries]),
    )
    return totals.as_double() / float(form.divisor) + form.base


def _expanded(counts: Ints) -> tuple[Ints, Ints]:
    """For `counts[i]` copies of each i: the i of each copy, and its place among them."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
