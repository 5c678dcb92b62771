"""The service under whatever path a proxy gives it, whether or not the proxy strips that path."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send


@dataclass
class AnyPrefix:
    """Middleware that knows a route by the end of its path, and sets the `base` of links.

    A path that ends in a slash, and in none of the `routes`, is the home page.
    """

    app: ASGIApp
    routes: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path, base = self._located(scope["path"], _forwarded_prefix(scope))
            scope = {**scope, "path": path, "base": base}
        await self.app(scope, receive, send)

    def _located(self, path: str, prefix: str) -> tuple[str, str]:
        if prefix and path in ("/", prefix):  # The browser's address may lack its last slash.
            return "/", prefix
        parent, _, name = path.rstrip("/").rpartition("/")
        if f"/{name}" in self.routes:
            return f"/{name}", "."
        if parent.endswith("/static") and not path.endswith("/"):
            return f"/static/{name}", "."
        return "/" if path.endswith("/") else path, "."


def _forwarded_prefix(scope: Scope) -> str:
    prefix = Headers(scope=scope).get("x-forwarded-prefix", "").rstrip("/")
    return prefix if re.fullmatch(r"(/[\w.~%@:-]+)+", prefix, re.ASCII) else ""
