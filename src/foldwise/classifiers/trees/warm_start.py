"""What `warm_start` keeps of an ensemble's last fit."""

from typing import Any

from foldwise.classifiers.fitted import Fitted
from foldwise.classifiers.trees.form import Trees
from foldwise.data.labels import Labels
from foldwise.data.table import Table


def kept_fit(
    ensemble: Any, table: Table, labels: Labels, trees_per_round: int = 1
) -> Fitted[Trees] | None:
    """The fit to go on from, or None to begin afresh."""
    if not (ensemble.warm_start and ensemble.__sklearn_is_fitted__()):
        return None
    earlier = ensemble._fitted
    columns = [[vars(c) for c in schema.columns] for schema in (table.schema, earlier.schema)]
    if columns[0] != columns[1] or list(labels.classes) != list(earlier.classes[earlier.present]):
        raise ValueError(
            "warm_start needs the columns, categories and classes of the last fit. Set "
            "warm_start=False to begin again."
        )
    n_kept = len(earlier.form) // trees_per_round
    if ensemble.n_estimators < n_kept:
        raise ValueError(
            f"n_estimators={ensemble.n_estimators} is fewer than the {n_kept} that warm_start "
            "keeps. Raise it, or set warm_start=False."
        )
    return earlier
