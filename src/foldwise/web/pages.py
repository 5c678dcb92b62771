"""Answers: pages from templates, JSON, and refusals as whichever the caller reads."""

import json
import mimetypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from foldwise.explanation.wording import capitalised
from foldwise.report.setting_labels import in_plain_words
from foldwise.runtime.messages import Message, counted, shortened, worded

_HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
}
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FOR_PROGRAMS = ("/predict", "/health", "/openapi.json")

TEMPLATES = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: worded(value, in_plain_words) if isinstance(value, Message) else value,
)
TEMPLATES.filters |= {"counted": counted, "shortened": shortened, "capitalised": capitalised}


def site(routes: Sequence[Route], handlers: Mapping[Any, Any] | None = None) -> Starlette:
    """An application of these routes and the static files. `handlers` answer further errors."""
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)  # Any program may change Windows' registry of them.
    app = Starlette(
        routes=[*routes, Mount("/static", StaticFiles(directory=_HERE / "static"))],
        exception_handlers={HTTPException: _refuse, ClientDisconnect: _refuse, **(handlers or {})},
    )
    app.router.redirect_slashes = False  # Behind a proxy we do not know our own address.
    return app


def page(template: str, status: int = 200, /, base: str = "", **values: Any) -> Response:
    """A page from a template. Its links start with `base`."""
    text = TEMPLATES.get_template(template).render(values, base=base)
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
    # The Accept header alone would not do, since Java's asks for HTML by default.
    is_page = request.method == "GET" and not request["path"].endswith(_FOR_PROGRAMS)
    if is_page and "text/html" in request.headers.get("accept", ""):
        base = request.get("base", "")
        response = page("refusal.html", error.status_code, base=base, message=error.detail)
    else:
        place = {"row": error.row, "column": error.column} if isinstance(error, RowError) else {}
        response = as_json({"detail": error.detail, **place}, error.status_code)
    response.headers.update(error.headers or {})
    return response


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal(request, error) if isinstance(error, HTTPException) else Response(None, 400)
