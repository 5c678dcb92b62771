"""Measures, curves and paired tests, for predictions from any source.

`score` and `lift_table` take plain arrays. The curves and `contingency` take `Predictions`, from
`as_predictions` or from an evaluation's `predictions`. `NAMES` lists the measures.
"""

from foldwise.evaluation.inference.significance import (
    TestResult,
    corrected_t,
    holm,
    mcnemar,
    paired_t,
    paired_z,
)
from foldwise.evaluation.metrics.contingency import Contingency, PerClass, contingency
from foldwise.evaluation.metrics.curves import (
    CalibrationCurve,
    CostCurve,
    Lift,
    PrecisionRecallCurve,
    RocCurve,
    calibration_curve,
    cost_curve,
    precision_recall_curve,
    roc_curve,
)
from foldwise.evaluation.metrics.measures import NAMES
from foldwise.evaluation.metrics.predictions import Predictions
from foldwise.evaluation.metrics.responses import as_predictions
from foldwise.evaluation.metrics.scorecard import Scorecard, lift_table, score
from foldwise.evaluation.resampling.result import paired_test

__all__ = [
    "NAMES",
    "CalibrationCurve",
    "Contingency",
    "CostCurve",
    "Lift",
    "PerClass",
    "PrecisionRecallCurve",
    "Predictions",
    "RocCurve",
    "Scorecard",
    "TestResult",
    "as_predictions",
    "calibration_curve",
    "contingency",
    "corrected_t",
    "cost_curve",
    "holm",
    "lift_table",
    "mcnemar",
    "paired_t",
    "paired_test",
    "paired_z",
    "precision_recall_curve",
    "roc_curve",
    "score",
]
