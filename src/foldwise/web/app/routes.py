"""The addresses of the app, behind its guard."""

from collections.abc import Callable
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from foldwise.io.batch import MAX_COLUMNS
from foldwise.report.setting_labels import in_plain_words
from foldwise.runtime.messages import message_of, worded
from foldwise.web.app import actions, uses, views
from foldwise.web.app.preview import USER_ERRORS
from foldwise.web.app.run_folder import RunFolder
from foldwise.web.app.shelf import Shelf
from foldwise.web.guard import Guard
from foldwise.web.pages import refusal, site

_STUDY = "/studies/{study}"
_DELETED = "This study was deleted, or never existed."
_FORM_BYTES = 100_000  # Around an upload of the greatest size.


def application(shelf: Shelf, token: str, port: int) -> ASGIApp:
    def study_of(request: Request) -> RunFolder:
        if (study := shelf.find(request.path_params["study"])) is None:
            raise HTTPException(404, _DELETED)
        return study

    def get(path: str, view: Callable[[RunFolder], Response]) -> Route:
        return Route(_STUDY + path, lambda request: view(study_of(request)))

    def post(path: str, act: Callable[[Request, actions.Form], Response]) -> Route:
        async def respond(request: Request) -> Response:
            async with request.form(max_files=1, max_fields=2 * MAX_COLUMNS) as form:
                return await run_in_threadpool(act, request, form)

        return Route(path, respond, methods=["POST"])

    def on_study(name: str, action: Callable[[RunFolder, actions.Form], Response]) -> Route:
        return post(f"{_STUDY}/{name}", lambda request, form: action(study_of(request), form))

    def output(request: Request) -> Response:
        key, is_download = request.path_params["key"], "download" in request.query_params
        return views.output(study_of(request), key, is_download)

    def explained(request: Request, error: Exception) -> Response:
        """Whatever went wrong with a study that is gone, that is the cause."""
        if "study" in request.path_params and shelf.find(request.path_params["study"]) is None:
            return refusal(request, HTTPException(404, _DELETED))
        return refusal(request, HTTPException(422, worded(message_of(error), in_plain_words)))

    async def predict(request: Request) -> Response:
        endpoint = await run_in_threadpool(lambda: uses.endpoint_of(study_of(request)))
        return await endpoint.respond(request)

    routes = [
        Route("/", lambda _: views.home(shelf)),
        get("", views.overview),
        get("/scorecard.csv", views.scorecard),
        get("/held_out.csv", views.held_out),
        get("/report.html", views.report),
        get("/model.fw", views.model),
        *(get(f"/{name}", partial(views.tab, name=name)) for name in views.TABS if name),
        Route(_STUDY + "/outputs/{key}", output),
        post("/studies", lambda _, form: actions.create(shelf, form)),
        on_study("copy", lambda study, _: actions.copy(shelf, study)),
        on_study("rename", partial(actions.rename, shelf)),
        *(on_study(action.__name__, action) for action in actions.ON_A_STUDY),
        *(on_study(kind, partial(actions.start_job, kind=kind)) for kind in views.JOBS),
        Route(_STUDY + "/predict", predict, methods=["POST"]),
    ]
    return Guard(
        site(routes, dict.fromkeys(USER_ERRORS, explained)),
        views.MOST_UPLOAD + _FORM_BYTES,
        too_large=views.TOO_LARGE,
        no_token="Open the whole address that Foldwise printed. It changes at each start.",
        token=token,
        hosts=[name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")],
    )
