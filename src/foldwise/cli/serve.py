"""`foldwise serve`."""

from typing import Annotated

from typer import Option

from foldwise.cli import options
from foldwise.cli.terminal import note, say, warn
from foldwise.web import require_extra

_GRACE_SECONDS = 18  # Which leaves time to be gone in 20.


def serve(
    model: options.ModelPath,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    token: Annotated[
        str | None,
        Option(metavar="SECRET", envvar="FOLDWISE_TOKEN", help="Ask callers for this token."),
    ] = None,
) -> None:
    """Answer POST /predict with a model's predictions."""
    require_extra("serve")
    from foldwise.web import server

    if not server.is_loopback(host):
        risk = (
            "The token and the rows travel unencrypted: put a proxy with TLS in front."
            if token
            else "Anyone who reaches it can use the model. Set FOLDWISE_TOKEN to ask for a token."
        )
        note(f"Warning: {host!r} is beyond loopback, so other machines can connect. {risk}")
    with server.bound(host, port) as held:
        from foldwise.export.model_file import load
        from foldwise.model.caution import cautions
        from foldwise.model.model import predictor_of
        from foldwise.web.service import service

        predictor = predictor_of(load(model))
        warn(cautions(predictor))
        app = service(predictor, token)
        ready = f"Serving {model} at {server.address_of(held)}"
        server.run(app, held, lambda: say(ready), _GRACE_SECONDS)
