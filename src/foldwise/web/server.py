"""A socket, and Uvicorn on it until a signal ends it."""

import ipaddress
import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from threading import Event

import uvicorn
from starlette.types import ASGIApp

from foldwise.runtime.messages import Message, Setting
from foldwise.runtime.threads import stop_when
from foldwise.web import shutdown
from foldwise.web.protocol import HttpProtocol

# A proxy that reuses a connection just as we close it answers 502, so it must be the first to
# close. Load balancers commonly wait for 60 or 600 seconds.
_KEEP_ALIVE_SECONDS = 620
_LAST_ANSWERS_SECONDS = 0.5


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@contextmanager
def bound(host: str, port: int) -> Iterator[socket.socket]:
    """Hold a port, which refuses callers until `run`. A signal ends the block quietly."""
    with shutdown.on_signals(), ExitStack() as stack:
        with _naming_address(host, port):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            held = stack.enter_context(socket.socket(family))
            if os.name == "posix":  # On Windows this would let another program take the port too.
                held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            # Or the body of each answer would wait 40 ms for its headers to be acknowledged.
            held.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            held.bind((host, port))
        yield held


def address_of(held: socket.socket) -> str:
    """An address that this machine can open. Browsers and Windows refuse 0.0.0.0."""
    host, port = held.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, held: socket.socket, on_ready: Callable[[], None], grace: float) -> None:
    """Answer requests. After a signal, give those in hand `grace` seconds, and then stop them."""
    config = uvicorn.Config(
        app,
        log_level="error",  # It would warn of each request that offers HTTP/2.
        access_log=False,  # An address may hold the token.
        server_header=False,
        forwarded_allow_ips="*",  # All that a forwarded scheme decides is the caller's own cookie.
        loop="asyncio",
        http=HttpProtocol,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    with _naming_address(*held.getsockname()[:2]):  # Two may bind a port while neither listens.
        held.listen(config.backlog)
    server, grace_is_over = uvicorn.Server(config), Event()
    # On a thread of its own, so that no request can keep this one from its deadline.
    with stop_when(grace_is_over.is_set):
        serving = ThreadPoolExecutor(1).submit(copy_context().run, server.run, [held])
    try:
        on_ready()
        while not (shutdown.has_begun() or serving.done()):
            time.sleep(0.1)  # Windows hears no signal while it waits for a lock.
        if serving.done():
            serving.result()
    finally:
        server.should_exit = True
        try:
            wait([serving], grace)
        finally:
            grace_is_over.set()
            wait([serving], _LAST_ANSWERS_SECONDS)


@contextmanager
def _naming_address(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        found = f"Cannot listen on {host!r}, port {port}: {error.strerror}. Check the address, "
        raise OSError(Message(found, "or choose another ", Setting("port"), ".")) from None
