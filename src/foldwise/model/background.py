"""What a model keeps of its training columns, so that it can be explained without them."""

import numpy as np

from foldwise.data.table import Schema
from foldwise.runtime.arrays import Floats
from foldwise.runtime.stored import require

N_BACKGROUND_ROWS = 32


def column_quantiles(cells: Floats) -> Floats:
    """Evenly spaced values of each column, sorted on its own, so that no row is kept.

    Levels and gaps appear in proportion.
    """
    ranks = (2 * np.arange(N_BACKGROUND_ROWS) + 1) * len(cells) // (2 * N_BACKGROUND_ROWS)
    return np.column_stack([np.sort(column)[ranks] for column in cells.T])


def check_background(background: Floats, schema: Schema) -> None:
    require(
        background.shape[1:] == (len(schema),)
        and len(background)
        and not np.isinf(background).any(),
        "its background does not match its columns",
    )
    codes, n_levels = background[:, schema.categorical], schema.level_counts[schema.categorical]
    require(not ((codes < 0) | (codes >= n_levels)).any(), "its background has an unknown level")
