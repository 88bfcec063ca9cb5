"""uvicorn's HTTP protocol, with bounds on what happens before a request reaches the application.

By itself it waits for a request's headers for ever, and holds any amount of them.
"""

import asyncio
import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 2**16
_UPGRADE = re.compile(rb"\r\nupgrade: *h2c(?=\r\n)", re.IGNORECASE)


def bounded_protocol(seconds: float) -> type[asyncio.Protocol]:
    """A protocol that closes a connection on which a request takes more than this long to arrive."""

    class BoundedProtocol(HttpToolsProtocol):
        _timer: asyncio.TimerHandle | None = None
        _in_headers = True
        _header_bytes = 0

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._start_timer(self.config.timeout_keep_alive)

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_timer()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            if self._in_headers:
                if self._header_bytes == 0:
                    self._start_timer(seconds)
                self._header_bytes += len(data)
                data = _without_upgrade(data)
            super().data_received(data)
            if self._header_bytes > _MOST_HEADER_BYTES:
                self.transport.close()

        def on_headers_complete(self) -> None:
            self._in_headers = False
            self._header_bytes = 0
            super().on_headers_complete()

        def on_message_complete(self) -> None:
            self._in_headers = True
            self._stop_timer()
            super().on_message_complete()

        def _start_timer(self, delay: float) -> None:
            self._stop_timer()
            self._timer = self.loop.call_later(delay, self.transport.close)

        def _stop_timer(self) -> None:
            if self._timer:
                self._timer.cancel()

    return BoundedProtocol


def _without_upgrade(data: bytes) -> bytes:
    """Java's client offers HTTP/2 with its request. The parser would take the body for that protocol, and drop it."""
    end_of_headers = data.find(b"\r\n\r\n")
    offer = _UPGRADE.search(data, 0, len(data) if end_of_headers < 0 else end_of_headers + 2)
    return data[: offer.start()] + data[offer.end() :] if offer else data
