"""Closing connections whose request never finishes, for which uvicorn has no setting."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

REQUEST_SECONDS = 30.0
"""For all of a request's headers, and for each pause in its body."""


class TimedProtocol(H11Protocol):
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # Headers that arrive a byte at a time must not buy more time.
        if self.conn.their_state is not h11.IDLE:
            self._restart_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._restart_timer()

    def _restart_timer(self) -> None:
        self._cancel_timer()
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._expire)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _expire(self) -> None:
        if self not in self.connections:  # It has become a WebSocket, or is closed.
            return
        if self.flow.read_paused:  # The application is slow, not the client.
            self._restart_timer()
        elif self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            self.transport.abort()
