"""Measures, curves and paired tests, for predictions from any source.

`score` takes plain arrays. The curves and `contingency` take `Predictions`, which come from
`as_predictions` or from an evaluation's `predictions`. `NAMES` lists the measures.
"""

from foldwise.evaluation.contingency import Contingency, PerClass, contingency
from foldwise.evaluation.curves import (
    CalibrationCurve,
    CostCurve,
    PrecisionRecallCurve,
    RocCurve,
    calibration_curve,
    cost_curve,
    precision_recall_curve,
    roc_curve,
)
from foldwise.evaluation.measures import NAMES
from foldwise.evaluation.predictions import Predictions
from foldwise.evaluation.responses import as_predictions
from foldwise.evaluation.result import paired_test
from foldwise.evaluation.scorecard import Scorecard, score
from foldwise.evaluation.significance import (
    TestResult,
    corrected_t,
    holm,
    mcnemar,
    paired_t,
    paired_z,
)

__all__ = [
    "NAMES",
    "CalibrationCurve",
    "Contingency",
    "CostCurve",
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
    "mcnemar",
    "paired_t",
    "paired_test",
    "paired_z",
    "precision_recall_curve",
    "roc_curve",
    "score",
]
