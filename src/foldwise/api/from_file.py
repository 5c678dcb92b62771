"""A problem for `compare` and `fit` from a path, with its columns' roles given by name."""

import os
from collections.abc import Mapping
from typing import Any

from foldwise.io.options import ReadOptions
from foldwise.runtime.messages import Message, Setting
from foldwise.schema.column_flags import ColumnFlags
from foldwise.schema.sampling import Sampling
from foldwise.study.file_problem import problem_from_file
from foldwise.study.problem import DataSpec, Problem, is_count


def problem_from_path(
    path: str | os.PathLike[str],
    target: Any,
    spec: DataSpec,
    sampling: Sampling | None,
    has_guests: bool,
) -> Problem:
    folds, by = None if is_count(spec.folds) else spec.folds, _as_list(spec.by)
    roles = {"y": target, "groups": spec.groups, "time": spec.time, "folds": folds}
    for name, column in [
        *roles.items(),
        ("sample_weight", spec.sample_weight),
        *(("by", each) for each in by),
    ]:
        if not isinstance(column, str | None):
            raise TypeError(Message("With a file, ", Setting(name), " takes a column's name."))
    text = spec.text if isinstance(spec.text, Mapping) else dict.fromkeys(_as_list(spec.text), True)
    signs = spec.monotone or {}
    flags = ColumnFlags(
        group=spec.groups,
        time=spec.time,
        weight=spec.sample_weight,
        use=_as_list(spec.use),
        increasing=[name for name in signs if signs[name] > 0],
        decreasing=[name for name in signs if signs[name] < 0],
        text=[name for name in text if text[name]],
        not_text=[name for name in text if not text[name]],
        guesses_text=spec.text is not False,
        by=by,
        fold_column=folds,
        gap=spec.gap,
    )
    dataset = flags.read(path, target, ReadOptions(), sampling)
    return problem_from_file(dataset, flags, None, spec.order, spec.needs_order, has_guests)


def _as_list(names: Any) -> list[Any]:
    if names is None or names is False:
        return []
    return list(names) if isinstance(names, list | tuple | set) else [names]
