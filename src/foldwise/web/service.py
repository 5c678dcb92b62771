"""The routes of `foldwise serve`."""

import re

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from foldwise.model.predictor import Predictor
from foldwise.web.endpoint import Endpoint
from foldwise.web.guard import Guard
from foldwise.web.openapi import description
from foldwise.web.pages import HANDLERS, STATIC, as_json, page

MOST_BYTES = 10_000_000


def service(predictor: Predictor, token: str | None) -> ASGIApp:
    """A warm service for one model."""
    if token is not None and not re.fullmatch(r"[\w.~+/=-]+", token, re.ASCII):
        raise ValueError("A token is made of letters, digits and . _ ~ + / = -. Choose another.")
    endpoint, target = Endpoint(predictor), predictor.origin.target
    endpoint.warm_up()
    title = f"Predict {target or 'the class'}"

    async def health(_: Request) -> Response:
        return as_json({"status": "ok"})

    def openapi(_: Request) -> Response:
        return as_json(description(endpoint, title, token is not None))

    def form(_: Request) -> Response:
        return page("service.html", title=title, inputs=endpoint.inputs)

    routes = [
        Route("/predict", endpoint.respond, methods=["POST"]),
        Route("/health", health),
        Route("/openapi.json", openapi),
        Route("/", form),
        STATIC,
    ]
    return Guard(
        Starlette(routes=routes, exception_handlers=HANDLERS),
        MOST_BYTES,
        too_large=f"The limit is {MOST_BYTES // 10**6} MB. Send the rows in several requests.",
        no_token="Send the header 'Authorization: Bearer TOKEN'. In a browser, open /?token=TOKEN.",
        token=token,
        public=["/health"],
    )
