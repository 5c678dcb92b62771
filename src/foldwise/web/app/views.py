"""The pages and downloads of the app."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from markupsafe import escape
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, HTMLResponse, Response

from foldwise.io.options import ReadOptions
from foldwise.io.writers import write_batches
from foldwise.model.points import points_table
from foldwise.report.setting_labels import label_of
from foldwise.web.app import setup, uses
from foldwise.web.app.jobs import Job
from foldwise.web.app.preview import Head, head_of, remembered
from foldwise.web.app.reading import CONTROLS
from foldwise.web.app.remedies import remedies
from foldwise.web.app.run_folder import RunFolder
from foldwise.web.app.shelf import Shelf, plain_name
from foldwise.web.pages import TEMPLATES, page

MOST_UPLOAD = 500_000_000
TOO_LARGE = (
    f"The limit for a file is {MOST_UPLOAD // 10**6} MB. Zip it, or use the command line, which "
    "has no limit."
)
EXAMPLES = {
    "breast-cancer": ("Breast cancer", "Benign or malignant, from 30 measures of cells"),
    "iris": ("Iris", "Three species, from four measures of a flower"),
    "wine": ("Wine", "Three cultivars, from their chemistry"),
    "digits": ("Digits", "Ten handwritten digits, from 64 pixels"),
}
JOBS = {"score": "Score", "validate": "Validate", "refit": "Refit"}
TABS = {"": "Report", "try": "Try a row", **JOBS, "export": "Export"}
# A report may run its own script, but as a stranger to the app, and with no way out.
_ISOLATED = {
    "Content-Security-Policy": (
        "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; "
        "style-src 'unsafe-inline'; img-src data:; form-action 'none'; frame-ancestors 'self'"
    )
}
TEMPLATES.filters |= {"label": label_of, "remedies": remedies, "verdict": uses.verdict_of}


def home(shelf: Shelf) -> Response:
    studies = [
        (study, time.strftime("%d %b %Y, %H:%M", time.localtime(study.path.stat().st_mtime)))
        for study in shelf.studies()
    ]
    return _page("home.html", studies=studies, examples=EXAMPLES, root=shelf.root)


def overview(study: RunFolder) -> Response:
    state = study.state
    if state == "finished":
        return tab(study, "")
    if state == "draft" or (state == "failed" and study.log.error):
        return form(study, setup.Setup(study))
    return _page("running.html", study=study, state=state, log=study.log)


def form(study: RunFolder, filled: setup.Setup) -> Response:
    return _page(
        "setup.html",
        study=study,
        setup=filled,
        kinds=setup.KINDS,
        treatments=setup.TREATMENTS,
        budgets=setup.BUDGETS,
        metrics=setup.METRICS,
        methods=setup.METHODS,
    )


def tab(study: RunFolder, name: str) -> Response:
    results, endpoint = finished(study), uses.endpoint_of(study)
    return _page(
        f"{name or 'report'}.html",
        study=study,
        results=results,
        endpoint=endpoint,
        rule=uses.rule_words(endpoint),
        choice=_choice(study),
        has_control=remembered(_has_control, str(study.path / "report.html")),
        tabs=TABS,
        tab=name,
        scored=_scored,
    )


def report(study: RunFolder) -> Response:
    """The report, with the user's rule in the attribute that its script starts from."""
    finished(study)
    text = (study.path / "report.html").read_text("utf-8")
    text = text.replace("<body>", f'<body data-choice="{escape(_choice(study))}">', 1)
    return HTMLResponse(text, headers=_ISOLATED)


def model(study: RunFolder) -> Response:
    finished(study)
    return _download(uses.model_file(study), study.notes.title + ".fw")


def scorecard(study: RunFolder) -> Response:
    finished(study)
    write_batches(
        [points_table(uses.endpoint_of(study).predictor)], path := study.private / "card.csv"
    )
    return _download(path, f"{study.notes.title} scorecard.csv")


def held_out(study: RunFolder) -> Response:
    if not (path := study.path / "held_out.csv").is_file():
        raise HTTPException(404, "This study has no such list. Run a copy of it to get one.")
    return _download(path, f"{study.notes.title} doubtful labels.csv")


def output(study: RunFolder, key: str, is_download: bool) -> Response:
    job = study.job(key)
    if (path := job.result) is None:
        raise HTTPException(404, "That work has not finished.")
    if job.kind == "refit":
        return _download(uses.model_file(study, path, job.path), path.name)
    if is_download or job.kind == "score":
        return _download(path, path.name)
    return FileResponse(path, headers=_ISOLATED)


def finished(study: RunFolder) -> dict[str, Any]:
    if (results := study.results) is None:
        raise HTTPException(409, "This study has not finished. Open it from the list of studies.")
    return results


def _choice(study: RunFolder) -> str:
    """The user's rule as the report's control takes it, with the class by its place."""
    notes, positive = study.notes, uses.endpoint_of(study).predictor.decision.positive
    choice = {"positive": positive, "threshold": notes.threshold}
    return json.dumps(choice | dict(zip(("miss", "alarm"), notes.prices, strict=False)))


def _has_control(path: str) -> bool:
    """The report of a model with no skill has none, and one of an earlier release cannot speak."""
    return b'<input id="catch"' in Path(path).read_bytes()


def _scored(job: Job, classes: list[str]) -> tuple[Head, list[str]]:
    """The top of a scored file, and the columns that scoring added."""
    head = head_of(str(job.result), ReadOptions(header=True, skip_rows=0, all_rows=True))
    added = head.names[head.names.index("prediction") :] if "prediction" in head.names else []
    shares = {f"p_{name}" for name in classes}.intersection(added)
    rows = [row | {name: f"{float(row[name]):.1%}" for name in shares} for row in head.rows]
    return replace(head, rows=rows), added


def _download(path: Path, name: str) -> Response:
    return FileResponse(path, filename=plain_name(name), headers=_ISOLATED)


def _page(template: str, **values: Any) -> Response:
    limit = {"bytes": MOST_UPLOAD, "message": TOO_LARGE}
    return page(f"app/{template}", controls=CONTROLS, limit=limit, **values)
