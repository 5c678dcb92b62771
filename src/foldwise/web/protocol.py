"""The HTTP parser for each connection."""

from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class HttpProtocol(HttpToolsProtocol):
    """Uvicorn's quicker parser, unless a connection may open with an offer to upgrade.

    Java's client offers HTTP/2 by default, and httptools then drops the request's body
    (https://github.com/Kludex/uvicorn/issues/2722). The slower h11 reads it.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._arguments, self._is_new = arguments, True

    def data_received(self, data: bytes) -> None:
        if self._is_new and _may_offer_upgrade(data):
            self.connections.discard(self)
            successor = H11Protocol(**self._arguments)
            self.transport.set_protocol(successor)
            successor.connection_made(self.transport)
            successor.data_received(data)
        else:
            self._is_new = False
            super().data_received(data)


def _may_offer_upgrade(data: bytes) -> bool:
    head, end_of_head, _ = data.partition(b"\r\n\r\n")
    return not end_of_head or b"\nupgrade:" in head.lower()
