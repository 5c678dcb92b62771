"""A model as a table of points: a scorecard's whole ones, or an additive model's log odds."""

from itertools import compress

import numpy as np
import polars as pl

from foldwise.classifiers.scorecard.card import Card, Characteristic, divergence, log_ratios
from foldwise.data.table import Schema
from foldwise.model.predictor import Predictor
from foldwise.runtime.arrays import Floats, Ints


def card_of(predictor: Predictor) -> Card | None:
    """The card of a model from `foldwise.scorecard`, and None for any other."""
    member = predictor.members[0]
    record = None if member.form is None else member.estimator._fitted.record
    return record if isinstance(record, Card) else None


def points_of(predictor: Predictor, probabilities: Floats) -> Ints:
    if (card := card_of(predictor)) is None:
        raise ValueError("Only a scorecard gives points. Build one with foldwise.scorecard.")
    return card.total(probabilities)


def points_column(predictor: Predictor, probabilities: Floats) -> dict[str, pl.Series]:
    """What a scored file gains: `points`, if the model is a scorecard."""
    card = card_of(predictor)
    return {"points": pl.Series(card.total(probabilities))} if card else {}


def points_table(predictor: Predictor) -> pl.DataFrame:
    """As `Model.scorecard` describes it."""
    if (card := card_of(predictor)) is None:
        return _additive_table(predictor)
    base = pl.DataFrame({"column": "(base)", "range": "every row", "points": [card.base_points]})
    columns = (lines_table(each, predictor.schema) for each in card.used)
    return pl.concat([base, *columns], how="diagonal")


def lines_table(characteristic: Characteristic, schema: Schema) -> pl.DataFrame:
    from foldwise.classifiers.additive.scorecard import range_names  # Slow, and not for scoring.

    column, counts = schema.columns[characteristic.binning.column], characteristic.counts
    names, sizes = range_names(characteristic.binning, column), counts.sum(axis=1)
    ranges = [", or ".join(compress(names, characteristic.lines == at)) for at in range(len(sizes))]
    lines = {
        "column": column.name,
        "range": ranges,
        "points": characteristic.points,
        "rows": characteristic.rows,
        "share": sizes / sizes.sum(),
        "event_rate": pl.Series(counts[:, 1]) / pl.Series(sizes),
        "woe": log_ratios(counts),
        "iv": divergence(counts),
    }
    return pl.DataFrame(lines).fill_nan(None)


def _additive_table(predictor: Predictor) -> pl.DataFrame:
    (member, *others), n_classes = predictor.members, len(predictor.classes)
    calibration = member.calibration
    is_additive = hasattr(member.estimator, "scorecard") and not others
    if not (is_additive and calibration and not calibration.slopes[1]):
        raise ValueError(
            "Only the method 'additive' and a scorecard have a table of points. Build one with "
            "foldwise.scorecard."
        )
    card = member.estimator.scorecard()
    points = card["points"].to_numpy() * calibration.slopes[0] / calibration.unit
    shifts = np.diff(calibration.bias) if n_classes == 2 else calibration.bias
    points[:: len(card) // len(shifts)] += shifts
    if n_classes > 2:
        return card.with_columns(pl.Series("points", points))
    positive = predictor.decision.positive
    return card.with_columns(
        pl.Series("points", points if positive else 0.0 - points),
        pl.lit(str(predictor.classes[positive])).alias("class"),
    )
