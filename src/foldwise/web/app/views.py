"""The pages and downloads of the app."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from foldwise.io.options import ReadOptions
from foldwise.model.decision import Decision
from foldwise.web.app import setup, uses
from foldwise.web.app.preview import head_of
from foldwise.web.app.reading import CONTROLS
from foldwise.web.app.run_folder import RunFolder
from foldwise.web.app.shelf import Shelf, plain_name
from foldwise.web.pages import as_json, page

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
TABS = {
    "": "Report",
    "try": "Try a row",
    "score": "Score",
    "validate": "Validate",
    "export": "Export",
}
# A report may run its own script, but as a stranger to the app, and with no way out.
_ISOLATED = {
    "Content-Security-Policy": (
        "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; "
        "style-src 'unsafe-inline'; img-src data:; form-action 'none'; frame-ancestors 'self'"
    )
}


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
        budgets=setup.BUDGETS,
        metrics=setup.METRICS,
        methods=setup.METHODS,
    )


def progress(study: RunFolder) -> Response:
    log = study.log
    return as_json({"state": study.state, "steps": log.steps, "share": log.share})


def tab(study: RunFolder, name: str) -> Response:
    results, endpoint = finished(study), uses.endpoint_of(study)
    more: dict[str, Any] = {"output": uses.latest(study, name) if name else None}
    if name == "score" and more["output"]:
        more |= _scored(next(more["output"].folder.iterdir()), endpoint.names)
    return _page(
        f"{name or 'report'}.html",
        study=study,
        results=results,
        endpoint=endpoint,
        rule=endpoint.predictor.decision,
        threshold=f"{_threshold(endpoint.predictor.decision):.4g}",
        tabs=TABS,
        tab=name,
        **more,
    )


def report(study: RunFolder) -> Response:
    finished(study)
    return FileResponse(study.path / "report.html", headers=_ISOLATED)


def model(study: RunFolder) -> Response:
    finished(study)
    return _download(uses.model_file(study), plain_name(study.notes.title + ".fw"))


def output(study: RunFolder, key: str, is_download: bool) -> Response:
    for job, pattern in (("score", "*"), ("validate", "validation.html")):
        if (found := uses.latest(study, job)) and found.key == key:
            path = next(found.folder.glob(pattern))
            if is_download or job == "score":
                return _download(path, path.name)
            return FileResponse(path, headers=_ISOLATED)
    raise HTTPException(404, "A newer file or threshold has replaced this one. Reload the page.")


def finished(study: RunFolder) -> dict[str, Any]:
    if (results := study.results) is None:
        raise HTTPException(409, "This study has not finished. Open it from the list of studies.")
    return results


def _scored(path: Path, classes: list[str]) -> dict[str, Any]:
    """The top of a scored file, and the columns that scoring added."""
    head = head_of(str(path), ReadOptions(header=True, skip_rows=0, all_rows=True))
    added = head.names[head.names.index("prediction") :] if "prediction" in head.names else []
    shares = added[1 : 1 + len(classes)]
    rows = [row | {name: f"{float(row[name]):.1%}" for name in shares} for row in head.rows]
    return {"scored": path, "head": replace(head, rows=rows), "added": added}


def _threshold(rule: Decision) -> float:
    """The rule's own, or the one that its costs come to."""
    if rule.threshold is not None:
        return rule.threshold
    if rule.costs is None or len(rule.costs) > 2:
        return 0.5
    regrets = rule.costs[[0, 1], [1, 0]] - rule.costs.diagonal()
    return float(regrets[1 - rule.positive] / regrets.sum())


def _download(path: Path, name: str) -> Response:
    return FileResponse(path, filename=name, headers=_ISOLATED)


def _page(template: str, **values: Any) -> Response:
    limit = {"bytes": MOST_UPLOAD, "message": TOO_LARGE}
    return page(f"app/{template}", controls=CONTROLS, limit=limit, **values)
