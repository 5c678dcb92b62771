"""Who may ask, from where, and for how much."""

import hashlib
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foldwise.runtime.threads import Stopped
from foldwise.web.pages import refusal

_EVERY_ANSWER = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_STOPPING = "Foldwise is stopping, and did not finish this request. Send it again."


@dataclass
class Guard:
    """Middleware that refuses a request before any route sees it.

    token : wanted as a bearer token, or in `?token=`, which leaves a cookie for later requests.
    hosts : the values of the Host header to answer, if not all. Only their pages may then ask.
    public : the paths that need no token, besides the static files.
    """

    app: ASGIApp
    most_bytes: int
    too_large: str
    no_token: str
    token: str | None = None
    hosts: Collection[str] | None = None
    public: Collection[str] = ()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        scope = {**scope, "path": scope["path"].rstrip("/") or "/"}
        request, added, n_bytes = Request(scope), list(_EVERY_ANSWER), 0

        async def counting() -> Message:  # A chunked body declares no length.
            nonlocal n_bytes
            message = await receive()
            n_bytes += len(message.get("body", b""))
            if n_bytes > self.most_bytes:
                raise HTTPException(413, self.too_large)
            return message

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *added]
            await send(message)

        try:
            self._check_source(request)
            added += self._check_token(request)
            if int(request.headers.get("content-length", 0)) > self.most_bytes:
                raise HTTPException(413, self.too_large)
            await self.app(scope, counting, sending)
        except HTTPException as error:
            await refusal(request, error)(scope, receive, sending)
        except Stopped:
            await refusal(request, HTTPException(503, _STOPPING))(scope, receive, sending)

    def _check_source(self, request: Request) -> None:
        if self.hosts is None:
            return
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self.hosts:
            raise HTTPException(403, "Foldwise answers only at the address that it printed.")
        # A page on another port of this machine counts as the same site, and so gets the cookie.
        is_embedded = request.headers.get("sec-fetch-site") == "same-site"
        if is_embedded or origin not in (None, f"http://{host}"):
            raise HTTPException(403, "Foldwise answers only its own pages. Open its address.")

    def _check_token(self, request: Request) -> list[tuple[bytes, bytes]]:
        """Return the header that sets the cookie, if one is due."""
        path = request.scope["path"]
        if self.token is None or path in self.public or path.startswith("/static/"):
            return []
        # Ports share their cookies, and a proxy may spread one browser over several of them.
        cookie = f"foldwise-{hashlib.sha256(self.token.encode()).hexdigest()[:8]}"
        # In a query a plus sign stands for a space, which no token holds.
        if self._is_token(request.query_params.get("token", "").replace(" ", "+")):
            value = f"{cookie}={self.token}; HttpOnly; SameSite=Strict"
            if (base := request.get("base", "/")) != ".":  # Else the browser knows the path.
                value += f"; Path={base}"
            if request["scheme"] == "https":
                value += "; Secure"
            return [(b"set-cookie", value.encode())]
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if self._is_token(bearer if scheme.lower() == "bearer" else request.cookies.get(cookie)):
            return []
        raise HTTPException(401, self.no_token, {"WWW-Authenticate": "Bearer"})

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), str(self.token).encode())
