"""What each method's model would cost to store and to apply, estimated without the clock."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from foldwise.classifiers.trees.forest import RandomForestClassifier
from foldwise.data.splits import stratified_sample
from foldwise.evaluation.resampling.design import ResamplingDesign
from foldwise.model.kept_rows import ROW_KEEPERS
from foldwise.model.predictor import Member, Predictor
from foldwise.study.options import Options
from foldwise.study.planning.shape import Shape
from foldwise.study.problem import Problem
from foldwise.study.tuning.refit import RefitError, refitted
from foldwise.study.tuning.score_store import BestSetting
from foldwise.study.tuning.selection import Candidate, Entrant

_SHARE_OF_TUNING = 0.02  # Of the rows that tuning fitted one setting on.
_FEWEST_ROWS = 200


class Footprint(NamedTuple):
    """The size of a model in memory, and one core's time to score a row. None for a guest."""

    bytes: int | None
    seconds_per_row: float | None

    def texts(self) -> tuple[str, str]:
        """The size, and the rows a second."""
        size = "-" if self.bytes is None else f"{_with_prefix(self.bytes)}B"
        return size, _with_prefix(1 / self.seconds_per_row) if self.seconds_per_row else "-"


def footprints(
    problem: Problem,
    options: Options,
    design: ResamplingDesign,
    ranked: Mapping[str, Entrant],
    delivered: Candidate,
    predictor: Predictor,
) -> dict[str, Footprint]:
    """Sizes are those of `predictor`'s members, or else of fits on a sample, scaled to all rows."""
    shape, pairs = Shape.of(problem), zip(delivered.parts, predictor.members, strict=True)
    sizes = {part.best_setting: _size(member) for part, member in pairs if member.form is not None}
    others = {
        part.best_setting: part
        for entrant in ranked.values()
        for part in entrant.final.parts
        if part.best_setting not in sizes and not part.best_setting.grid.learner.is_guest
    }
    most = max(_SHARE_OF_TUNING * len(design.fits) * shape.rows, _FEWEST_ROWS, 2 * shape.classes)
    rows = stratified_sample(np.arange(shape.rows), problem.labels.codes, int(most), options.seed)
    while others:
        try:
            each = replace(delivered, parts=tuple(others.values()))
            members = refitted(problem, each, options, 1, rows).members
        except RefitError as error:
            others = {
                best: part for best, part in others.items() if best.grid.method != error.method
            }
            continue
        for best, member in zip(others, members, strict=True):
            sizes[best] = _size(member, _growth(best, shape.rows, len(rows)))
        break

    def of(settings: list[BestSetting]) -> Footprint:
        size = sum(map(sizes.__getitem__, settings)) if sizes.keys() >= {*settings} else None
        if any(best.grid.learner.is_custom for best in settings):
            return Footprint(size, None)
        return Footprint(size, float(f"{sum(_row_seconds(b, shape) for b in settings):.2g}"))

    return {name: of([p.best_setting for p in each.final.parts]) for name, each in ranked.items()}


def _growth(best: BestSetting, n_rows: int, n_sampled: int) -> float:
    """How many times larger the form is on all its rows than on a sample."""
    if not isinstance(best.grid.learner.estimator, (*ROW_KEEPERS, RandomForestClassifier)):
        return 1.0
    return max(min(n_rows, best.grid.most_final_rows or n_rows) / n_sampled, 1.0)


def _row_seconds(best: BestSetting, shape: Shape) -> float:
    shape = shape.with_rows(min(shape.rows, best.grid.most_final_rows or shape.rows))
    return best.grid.learner.cost_model(shape, best.setting).per_row


def _size(member: Member, growth: float = 1.0) -> int:
    return round(growth * _n_bytes(member.form)) + _n_bytes(member.transformer)


def _n_bytes(value: Any) -> int:
    if is_dataclass(value):
        return sum(_n_bytes(getattr(value, field.name)) for field in fields(value))
    if isinstance(value, tuple):
        return sum(map(_n_bytes, value))
    return len(value) if isinstance(value, str) else getattr(value, "nbytes", 0)


def _with_prefix(number: float) -> str:
    """To two figures, as in 1.2k or 40M."""
    number = float(f"{number:.2g}")
    power = int(np.clip(np.log10(max(number, 1)) // 3, 0, 3))
    return f"{number / 1000**power:g}{('', 'k', 'M', 'G')[power]}"
