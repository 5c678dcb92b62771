"""`foldwise app`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from foldwise.cli.terminal import note, say
from foldwise.web import require_extra

_GRACE_SECONDS = 2  # Whoever stops the app is its only user, and is waiting.


def app(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Where the studies are kept, one folder each.")
    ] = Path("studies"),
    port: Annotated[int, Option(min=0, max=65535, show_default="any free port")] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Print the address, and do not open it.")
    ] = False,
) -> None:
    """Do the whole job in a browser, on this machine only.

    A study's folder holds the outputs of compare, a copy of your table in data/,
    and in .app/ its name, settings, threshold and log. Later uploads and their
    results stay there until you delete them. Renaming a study leaves its folder's
    name, and deleting one removes only what Foldwise put there. Folders that
    compare wrote in FOLDER are listed too.
    """
    require_extra("app")
    import secrets
    import threading
    import webbrowser

    from foldwise.web import server
    from foldwise.web.app.routes import application
    from foldwise.web.app.shelf import opened

    with server.bound("127.0.0.1", port) as held, opened(folder) as shelf:
        token = secrets.token_urlsafe(32)
        address = f"{server.address_of(held)}/?token={token}"

        def announce() -> None:
            say(f"Foldwise is at {address}")
            note(f"Studies are kept in {shelf.root}. Press Ctrl-C to stop.")
            if not no_browser:  # Some browsers return only when they are closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

        server.run(application(shelf, token, held.getsockname()[1]), held, announce, _GRACE_SECONDS)
