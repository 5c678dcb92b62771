"""What the app's forms do. Each answers with where to go next, with its form, or with a file."""

from collections.abc import Mapping
from typing import IO, Any

from starlette.datastructures import UploadFile
from starlette.responses import Response

from foldwise.export.sql import export_sql
from foldwise.model.model import Model
from foldwise.runtime.messages import Message
from foldwise.web.app import uses, views
from foldwise.web.app.run_folder import RunFolder
from foldwise.web.app.setup import Setup
from foldwise.web.app.shelf import Shelf, plain_name, store
from foldwise.web.pages import as_json

Form = Mapping[str, Any]

LONGEST_TITLE = 255


def create(shelf: Shelf, form: Form) -> Response:
    if (example := form.get("example")) in views.EXAMPLES:
        return _go(shelf.add_example(f"example:{example}", views.EXAMPLES[example][0]).url)
    study = shelf.add_file(*_upload(form))
    setup = Setup(study)
    error = setup.head.error
    if error and not isinstance(error, Message) and len(setup.head.sheets) < 2:
        study.delete()  # No setting would help.
        raise ValueError(setup.errors["file"])
    return _go(study.url)


def copy(shelf: Shelf, study: RunFolder) -> Response:
    if study.notes.data is None:
        raise ValueError("The command line made this study. Add its table as a new one.")
    return _go(shelf.add_copy(study).url)


def settings(study: RunFolder, form: Form) -> Response:
    study.edit(_texts(form))
    if study.state != "draft":
        return _go(study.url)
    if isinstance(test := form.get("test-file"), UploadFile) and test.filename:
        store(test.file, study.private / "test" / (name := plain_name(test.filename)))
        study.edit({"test": name})
    return views.form(study, Setup(study))


def start(study: RunFolder, form: Form) -> Response:
    study.edit(_texts(form))
    if study.state == "draft":
        setup = Setup(study)
        if setup.head.names and not setup.target:
            setup.errors["target"] = "Choose the column that holds the outcome of each row."
        if setup.errors:
            return views.form(study, setup)
        study.start(setup.arguments)
    return _go(study.url)


def cancel(study: RunFolder, _: Form) -> Response:
    study.cancel()
    return _go(study.url)


def resume(study: RunFolder, _: Form) -> Response:
    study.start(study.notes.arguments)
    return _go(study.url)


def edit(study: RunFolder, _: Form) -> Response:
    study.edit({})
    return _go(study.url)


def rename(shelf: Shelf, study: RunFolder, form: Form) -> Response:
    title = " ".join(_texts(form).get("title", "").split())
    if not 0 < len(title) <= LONGEST_TITLE:
        raise ValueError(f"A name has 1 to {LONGEST_TITLE} characters.")
    study.change(title=shelf.distinct(title, study))
    return _go(None)


def delete(study: RunFolder, _: Form) -> Response:
    study.delete()
    return _go("/")


def decide(study: RunFolder, form: Form) -> Response:
    """Keep the rule of the report's control. An empty threshold is the study's own rule."""
    views.finished(study)
    texts, threshold, positive = _texts(form), None, None
    if texts.get("threshold"):
        names = dict(enumerate(uses.endpoint_of(study).names))
        threshold, positive = float(texts["threshold"]), names.get(int(texts.get("positive", -1)))
        if positive is None or not 0 <= threshold <= 1:
            raise ValueError("A rule is a class, and a probability from 0 to 1.")
    prices = [texts[name] for name in ("miss", "alarm") if name in texts]
    study.change(threshold=threshold, positive=positive, prices=prices)
    return _go(None)


def start_job(study: RunFolder, form: Form, kind: str) -> Response:
    views.finished(study)
    uses.start_job(study, kind, *_upload(form), _texts(form))
    return _go(None)


def repeat_job(study: RunFolder, form: Form) -> Response:
    """Run a job's upload again, under the present rule. Only a failure gives way to it."""
    texts = _texts(form)
    job = study.job(texts.pop("job", ""))
    with job.upload.open("rb") as content:
        uses.start_job(study, job.kind, job.order.file, content, texts)
    if job.state == "failed":
        job.delete()
    return _go(None)


def delete_job(study: RunFolder, form: Form) -> Response:
    study.job(_texts(form).get("job", "")).delete()
    return _go(None)


def sql(study: RunFolder, form: Form) -> Response:
    views.finished(study)
    table, dialect, keep = (_texts(form).get(n, "").strip() for n in ("table", "dialect", "keep"))
    query = export_sql(Model(uses.endpoint_of(study).predictor), table, dialect, keep or ())
    return as_json({"name": plain_name(f"{study.notes.title}.sql"), "text": query})


ON_A_STUDY = (settings, start, cancel, resume, edit, delete, decide, repeat_job, delete_job, sql)


def _go(url: str | None) -> Response:
    """None is the page that asked."""
    return as_json({"go": url})


def _texts(form: Form) -> dict[str, str]:
    return {name: value for name, value in form.items() if isinstance(value, str)}


def _upload(form: Form) -> tuple[str, IO[bytes]]:
    upload = form.get("file")
    if not isinstance(upload, UploadFile) or not upload.filename:
        raise ValueError("Choose a file first.")
    return upload.filename.replace("%22", '"'), upload.file  # As a browser escapes it.
