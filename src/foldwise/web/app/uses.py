"""Using a finished study's model under the user's rule: on one row, and on whole files."""

import shutil
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import IO

from foldwise.export.model_file import load, load_predictor, save
from foldwise.model.model import Model, predictor_of
from foldwise.monitoring.promise import Promise
from foldwise.web.app.jobs import Job, Order
from foldwise.web.app.reading import reading_flags
from foldwise.web.app.run_folder import RunFolder
from foldwise.web.app.shelf import plain_name, store
from foldwise.web.endpoint import Endpoint

_N_REASONS = 3


def endpoint_of(study: RunFolder, path: Path | None = None) -> Endpoint:
    """The study's model, or a refitted one at `path`, under the user's rule."""
    notes, path = study.notes, path or study.path / "model.fw"
    return _endpoint(path, path.stat().st_mtime_ns, notes.threshold, notes.positive)


@lru_cache(maxsize=2)
def _endpoint(path: Path, _changed: int, threshold: float | None, positive: str | None) -> Endpoint:
    model = load(path)
    if threshold is not None:
        model = model.with_decision(threshold=threshold, positive=positive)
    return Endpoint(predictor_of(model))


def verdict_of(study: RunFolder) -> tuple[bool | None, str | None]:
    """Whether the study found its model usable, and its words. The oldest files have neither."""
    path = study.path / "model.fw"
    promise = _promise(path, path.stat().st_mtime_ns)
    return (promise.is_usable, promise.advice) if promise else (None, None)


@lru_cache(maxsize=1024)
def _promise(path: Path, _changed: int) -> Promise | None:
    try:
        return load_predictor(path).origin.promise
    except ValueError:  # One damaged model must not cost the list of studies.
        return None


def rule_words(endpoint: Endpoint) -> str:
    rule = endpoint.predictor.decision
    if rule.threshold is not None:
        name = endpoint.names[rule.positive]
        return f"It answers “{name}” from a probability of {rule.threshold:g} up."
    return f"It gives the {'likeliest' if rule.is_plain else 'least costly'} answer."


def model_file(study: RunFolder, path: Path | None = None, folder: Path | None = None) -> Path:
    """A model with the user's rule, saved in `folder` if it differs from its own file."""
    if study.notes.threshold is None:
        return path or study.path / "model.fw"
    save(Model(endpoint_of(study, path).predictor), copy := (folder or study.private) / "model.fw")
    return copy


def start_job(
    study: RunFolder, kind: str, name: str, content: IO[bytes], form: Mapping[str, str]
) -> None:
    """The job keeps the rule of this moment, whatever is set while it runs."""
    job, refitted, model = Job(study.private / f"{kind}-{time.time_ns()}"), None, ""
    if key := form.get("model"):
        refit = study.job(key)
        refitted, model = refit.result, f"By the model refitted on {refit.order.file}. "
    try:
        store(content, job.path / "in" / plain_name(name))
        source = study.path if kind == "refit" else model_file(study, refitted, job.path)
        command, *flags = _command(job, form)
        words = [command, str(source), job.upload.name, *flags, *reading_flags(form)]
        said = model + rule_words(endpoint_of(study, refitted))
        job.start(
            Order(name, dict(form), [study.notes.threshold, study.notes.positive], said), words
        )
    except BaseException:
        shutil.rmtree(job.path, ignore_errors=True)
        raise


def _command(job: Job, form: Mapping[str, str]) -> list[str]:
    def given(*names: str) -> list[str]:
        return [f"--{name}={form[name]}" for name in names if form.get(name, "").strip()]

    if job.kind == "validate":
        return ["validate", f"--out={job.out}", *given("by", "target")]
    if job.kind == "refit":
        return ["refit", f"--out={job.out / job.upload.stem}-refitted.fw"]
    suffix = "csv" if form.get("as") == "csv" else "xlsx"
    words = ["predict", "--keep-all", f"--out={job.out / job.upload.stem}-scored.{suffix}"]
    if form.get("reasons"):
        words.append(f"--reasons={_N_REASONS}")
    if ranking := given("positive", "limit"):
        words += ["--ranked", *ranking]
    return words
