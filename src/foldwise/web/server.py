"""A socket, and Uvicorn on it until a signal ends it."""

import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

_GRACE_SECONDS = 20


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@contextmanager
def bound(host: str, port: int) -> Iterator[socket.socket]:
    """Hold a port, which refuses callers until `run`. SIGTERM and Ctrl-C end the block quietly."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as held:
        if os.name == "posix":  # On Windows this would let another program take the port too.
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Or the body of each answer would wait 40 ms for its headers to be acknowledged.
        held.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            held.bind((host, port))
        except OSError as error:
            raise OSError(
                f"Cannot listen on {host!r}, port {port}: {error.strerror}. Check the address, or "
                "choose another --port."
            ) from None
        earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        try:
            with suppress(KeyboardInterrupt):
                yield held
        finally:
            signal.signal(signal.SIGTERM, earlier)


def address_of(held: socket.socket) -> str:
    host, port = held.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, held: socket.socket, on_ready: Callable[[], None]) -> None:
    """Answer requests. After a signal, finish those in hand and then raise it again."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # An address may hold the token.
        server_header=False,
        proxy_headers=False,
        loop="asyncio",
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    held.listen(config.backlog)
    on_ready()
    uvicorn.Server(config).run([held])
