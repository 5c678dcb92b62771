"""The routes of `foldwise serve`."""

import re

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from foldwise.model.caution import cautions
from foldwise.model.predictor import Predictor
from foldwise.web.endpoint import Endpoint
from foldwise.web.guard import Guard
from foldwise.web.openapi import description
from foldwise.web.pages import as_json, page, site
from foldwise.web.prefix import AnyPrefix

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

    def form(request: Request) -> Response:
        shown = {"title": title, "inputs": endpoint.inputs, "cautions": cautions(predictor)}
        return page("service.html", base=request["base"], **shown)

    routes = [
        Route("/predict", endpoint.respond, methods=["POST"]),
        Route("/health", health),
        Route("/openapi.json", openapi),
    ]
    guarded = Guard(
        site([*routes, Route("/", form)]),
        MOST_BYTES,
        too_large=f"The limit is {MOST_BYTES // 10**6} MB. Send the rows in several requests.",
        no_token="Send the header 'Authorization: Bearer TOKEN'. In a browser, open /?token=TOKEN.",
        token=token,
        public=["/health"],
    )
    return AnyPrefix(guarded, [route.path for route in routes])
