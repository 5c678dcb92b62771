"""Answers: pages from templates, JSON, and refusals as whichever the caller reads."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from foldwise.explanation.wording import capitalised
from foldwise.runtime.messages import counted, shortened

_HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
}

STATIC = Mount("/static", StaticFiles(directory=_HERE / "static"))
TEMPLATES = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"counted": counted, "shortened": shortened, "capitalised": capitalised}


def page(template: str, status: int = 200, /, **values: Any) -> Response:
    text = TEMPLATES.get_template(template).render(values)
    return HTMLResponse(text.encode(errors="replace"), status, _HEADERS)


def as_json(content: Any, status: int = 200) -> Response:
    # Escaped to ASCII, since a request may hold half a surrogate pair, which UTF-8 cannot.
    text = json.dumps(content, allow_nan=False, separators=(",", ":"))
    return Response(text, status, media_type="application/json")


class RowError(HTTPException):
    """A request that the model cannot read. `row` counts from 1."""

    def __init__(self, detail: str, row: int | None = None, column: str | None = None) -> None:
        super().__init__(422, detail)
        self.row, self.column = row, column


def refusal(request: Request, error: Any) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        response = page("refusal.html", error.status_code, message=error.detail)
    else:
        place = {"row": error.row, "column": error.column} if isinstance(error, RowError) else {}
        response = as_json({"detail": error.detail, **place}, error.status_code)
    response.headers.update(error.headers or {})
    return response


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal(request, error) if isinstance(error, HTTPException) else Response(None, 400)


HANDLERS: dict[Any, Any] = {HTTPException: _refuse, ClientDisconnect: _refuse}
