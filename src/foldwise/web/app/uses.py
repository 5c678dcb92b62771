"""Using a finished study's model: with the user's threshold, on one row, and on whole files."""

import secrets
import shutil
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

from foldwise.export.model_file import load, save
from foldwise.model.model import Model, predictor_of
from foldwise.web.app import commands
from foldwise.web.app.reading import reading_flags
from foldwise.web.app.run_folder import RunFolder
from foldwise.web.app.shelf import plain_name, store
from foldwise.web.endpoint import Endpoint

_N_REASONS = 3


class Output(NamedTuple):
    """What a command made of an upload. `key` tells it from earlier and later ones."""

    key: str
    folder: Path
    warnings: list[str]


def endpoint_of(study: RunFolder) -> Endpoint:
    notes, path = study.notes, study.path / "model.fw"
    return _endpoint(path, path.stat().st_mtime_ns, notes.threshold, notes.positive)


@lru_cache(maxsize=2)
def _endpoint(path: Path, _changed: int, threshold: float | None, positive: str | None) -> Endpoint:
    model = load(path)
    if threshold is not None:
        model = model.with_decision(threshold=threshold, positive=positive)
    return Endpoint(predictor_of(model))


def model_file(study: RunFolder) -> Path:
    """The model with the user's threshold. The study's own file stays as its report describes."""
    if study.notes.threshold is None:
        return study.path / "model.fw"
    save(Model(endpoint_of(study).predictor), study.private / "model.fw")
    return study.private / "model.fw"


def score(study: RunFolder, name: str, content: IO[bytes], form: Mapping[str, str]) -> None:
    def arguments(table: str, out: Path) -> list[str]:
        suffix = "csv" if form.get("as") == "csv" else "xlsx"
        scored = out / f"{Path(table).stem}-scored.{suffix}"
        reasons = [f"--reasons={_N_REASONS}"] if form.get("reasons") else []
        return ["predict", "--keep-all", f"--out={scored}", *reasons]

    _run_on(study, "score", name, content, form, arguments)


def validate(study: RunFolder, name: str, content: IO[bytes], form: Mapping[str, str]) -> None:
    by = [f"--by={form['by']}"] if form.get("by") else []
    _run_on(
        study, "validate", name, content, form, lambda _, out: ["validate", f"--out={out}", *by]
    )


def latest(study: RunFolder, job: str) -> Output | None:
    for place in study.private.glob(f"{job}-*"):
        warnings = commands.Log.read(place / "log.txt").warnings
        return Output(place.name, place / "out", warnings)
    return None


def _run_on(
    study: RunFolder,
    job: str,
    name: str,
    content: IO[bytes],
    form: Mapping[str, str],
    arguments: Callable[[str, Path], list[Any]],
) -> None:
    """Keep the outputs in place of the last ones, but only on success, and never the upload."""
    key, name = secrets.token_hex(4), plain_name(name)
    study.forget(f"unfinished-{job}")  # This stops an earlier file, which would be replaced anyway.
    work = study.private / f"unfinished-{job}-{key}"
    try:
        (work / "out").mkdir(parents=True)
        store(content, work / "in" / name)
        words = [*arguments(name, work / "out"), str(model_file(study)), name, *reading_flags(form)]
        commands.run(words, work / "in", work / "log.txt")
        shutil.rmtree(work / "in")
        study.forget(job)
        work.rename(study.private / f"{job}-{key}")
    finally:
        shutil.rmtree(work, ignore_errors=True)
