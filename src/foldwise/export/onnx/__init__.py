"""A whole model as one ONNX graph, so that it runs with no Python."""

import os
from importlib.util import find_spec
from typing import Any

from foldwise.model.guests import refuse_guests
from foldwise.model.model import predictor_of
from foldwise.runtime.outputs import ONNX, writing


def export_onnx(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model or fitted estimator with its preparation, calibration, blend and decision rule.

    There is one `[n, 1]` input per used column, under its name: double with NaN for missing, or
    string with "" for missing; dates are days since 1970. The outputs are `prediction`, and
    `probabilities` in the order of `classes_`.

    A cascade, a callable or precomputed kernel, callable k-NN weights and a model that reads text
    are refused. A large forest takes several times its file's size in memory to export and to load.
    A bare margin estimator's probabilities are only the softmax of its scores, so where they
    matter, export a model from `compare` or `fit`.
    """
    if find_spec("onnx") is None:
        raise ImportError(
            'Exporting needs ONNX. In the Foldwise folder, run: pip install ".[onnx]"'
        )
    from foldwise.export.onnx.predictor import serialised

    predictor = predictor_of(model)
    refuse_guests(predictor, "export")
    with writing(path, ONNX) as draft:
        draft.write_bytes(serialised(predictor))
