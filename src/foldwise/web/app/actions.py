"""What the app's forms do. Each answers with where to go next, or with its form again."""

from collections.abc import Mapping
from typing import IO, Any
from urllib.parse import quote

from starlette.datastructures import UploadFile
from starlette.responses import Response

from foldwise.runtime.messages import Message
from foldwise.web.app import uses, views
from foldwise.web.app.run_folder import RunFolder
from foldwise.web.app.setup import Setup
from foldwise.web.app.shelf import Shelf
from foldwise.web.pages import as_json

Form = Mapping[str, Any]

LONGEST_TITLE = 100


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
    return views.form(study, Setup(study)) if study.state == "draft" else _go(study.url)


def start(study: RunFolder, form: Form) -> Response:
    study.edit(_texts(form))
    if study.state == "draft":
        setup = Setup(study)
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


def rename(study: RunFolder, form: Form) -> Response:
    title = " ".join(_texts(form).get("title", "").split())
    if not 0 < len(title) <= LONGEST_TITLE:
        raise ValueError(f"A name has 1 to {LONGEST_TITLE} characters.")
    study.change(title=title)
    return _go(None)


def delete(study: RunFolder, _: Form) -> Response:
    study.delete()
    return _go("/")


def threshold(study: RunFolder, form: Form) -> Response:
    views.finished(study)
    texts, share, positive = _texts(form), None, None
    if "reset" not in texts:
        try:
            share = float(texts.get("threshold", ""))
        except ValueError:
            share = -1
        if not 0 <= share <= 1:
            raise ValueError("A threshold is a probability from 0 to 1, such as 0.3.")
        names = uses.endpoint_of(study).names
        positive = next((name for name in names if quote(name) == texts.get("positive")), None)
        if positive is None:
            raise ValueError("Choose the class that the threshold is for.")
    study.change(threshold=share, positive=positive)
    for job in ("score", "validate"):  # They followed the earlier rule.
        study.forget(job)
    return _go(None)


def score(study: RunFolder, form: Form) -> Response:
    views.finished(study)
    uses.score(study, *_upload(form), _texts(form))
    return _go(None)


def validate(study: RunFolder, form: Form) -> Response:
    views.finished(study)
    uses.validate(study, *_upload(form), _texts(form))
    return _go(None)


ON_A_STUDY = (settings, start, cancel, resume, edit, rename, delete, threshold, score, validate)


def _go(url: str | None) -> Response:
    """None is the page that asked."""
    return as_json({"go": url})


def _texts(form: Form) -> dict[str, str]:
    return {name: value for name, value in form.items() if isinstance(value, str)}


def _upload(form: Form) -> tuple[str, IO[bytes]]:
    upload = form.get("file")
    if not isinstance(upload, UploadFile) or not upload.filename:
        raise ValueError("Choose a file first.")
    return upload.filename, upload.file
