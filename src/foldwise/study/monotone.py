"""Monotone constraints on a whole study.

Calibration and blending only rescale and add scores, with factors that are never negative. So the
delivered model keeps any constraint that all its members keep.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from foldwise.data.table import Schema
from foldwise.study.methods import BASELINE
from foldwise.study.methods.learner import Learner


def constrained(
    learners: Mapping[str, Learner], directions: Mapping[str, int], schema: Schema, positive: int
) -> tuple[dict[str, Learner], list[str]]:
    """Return the learners that can keep the constraints, told of them, and a note on the rest."""
    if not directions:
        return dict(learners), []
    # An estimator's constraint is on the second class.
    signs: Any = {name: sign if positive else -sign for name, sign in directions.items()}
    if not schema.named:
        signs = [signs.get(name, 0) for name in schema.names]
    kept = {}
    for name, learner in learners.items():
        if name == BASELINE:
            kept[name] = learner
        elif not learner.is_guest and hasattr(learner.estimator, "monotonic_cst"):
            kept[name] = replace(learner, fixed={**learner.fixed, "monotonic_cst": signs})
    left_out = [name for name in learners if name not in kept]
    names = ", ".join(left_out)
    if left_out and kept.keys() <= {BASELINE}:
        raise ValueError(
            f"{names} cannot promise to be monotone. Use additive, tree, forest or boosting."
        )
    if not left_out:
        return kept, []
    verb = "is left out, as it" if len(left_out) == 1 else "are left out, as they"
    return kept, [f"{names} {verb} cannot promise to be monotone."]
