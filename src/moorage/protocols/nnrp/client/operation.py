"""A submitted operation, as its client sees it."""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import Self

from moorage.protocols.nnrp.client.exchange import Exchange
from moorage.protocols.nnrp.errors import DroppedError, NnrpError, RefusedError
from moorage.protocols.nnrp.payload import Payload
from moorage.protocols.nnrp.state import OperationRecord
from moorage.protocols.nnrp.state.machine import diagnostic
from moorage.protocols.nnrp.wire import (
    CancelScope,
    DropReason,
    MessageType,
    OperationState,
    Packet,
    ResultDropReason,
    ResultPush,
    TraceContext,
)

_HOLD_ABOVE_BYTES = 1024 * 1024
_PACKET_OVERHEAD_BYTES = 256


class Operation:
    """Iterate for its PARTIAL_RESULT and PROGRESS packets; then ask for `result`.

    While they go unread, the server is told to hold this operation. Leaving an `async with` block
    cancels it, unless it has ended.
    """

    _outcome: Payload | NnrpError | None = None
    _timer: asyncio.TimerHandle | None = None
    _unread_bytes = 0
    _is_held = False
    _wants_updates = True

    def __init__(
        self,
        link: Exchange,
        record: OperationRecord,
        in_flight: Mapping[OperationRecord, "Operation"],
    ) -> None:
        self._link, self._record, self._in_flight = link, record, in_flight
        self._unread: deque[Packet] = deque()
        self._waiters: list[asyncio.Future[None]] = []

    @property
    def id(self) -> int:
        return self._record.id

    @property
    def frame_id(self) -> int:
        return self._record.frame_id

    @property
    def state(self) -> OperationState:
        return self._record.state

    @property
    def trace(self) -> TraceContext | None:
        return self._record.trace

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.cancel()
        self._discard_updates()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Packet:
        while not self._unread:
            if isinstance(self._outcome, NnrpError):
                raise self._outcome
            if self._outcome is not None:
                raise StopAsyncIteration
            self._waiters.append(waiter := self._link.loop.create_future())
            await waiter
        packet = self._unread.popleft()
        self._count(-len(packet.body) - _PACKET_OVERHEAD_BYTES)
        return packet

    async def result(self) -> Payload:
        """Wait for the result, passing over updates that are still unread."""
        self._discard_updates()
        while self._outcome is None:
            self._waiters.append(waiter := self._link.loop.create_future())
            await waiter
        if isinstance(self._outcome, NnrpError):
            raise self._outcome
        return self._outcome

    def cancel(self) -> None:
        """Ask the server to wind it down. A result may still arrive."""
        if self._is_live and not self._record.is_cancelling:
            self._link.machine.cancel(self._record)
            self._link.flush()

    def cancel_all(self, scope: CancelScope) -> None:
        """Cancel it along with its descendants, its group or its whole session."""
        for record in list(self._record.session.by_id.values()):
            if self._record.covers(record, scope) and record in self._in_flight:
                self._in_flight[record].cancel()

    def abort(self) -> None:
        if self._is_live:
            self._link.machine.cancel(self._record, abort=True)
            self._link.flush()

    def prioritize(self, priority: int, delta: int = 0) -> None:
        """A lower `Priority` starts sooner; within one, a higher `delta` does."""
        if self._is_live:
            self._link.machine.prioritize(self._record, priority, delta)
            self._link.flush()

    def expire_at(self, unix_time: float) -> None:
        if self._is_live:
            self._link.machine.schedule(self._record, MessageType.EXPIRE_AT, int(unix_time * 1000))
            self._link.flush()

    def supersede(self, replacement: "Operation") -> None:
        if self._is_live:
            self._link.machine.supersede(self._record, replacement._record)
            self._link.flush()

    @property
    def _is_live(self) -> bool:
        return self._record in self._in_flight

    def _add(self, packet: Packet) -> None:
        if self._wants_updates:
            self._unread.append(packet)
            self._count(len(packet.body) + _PACKET_OVERHEAD_BYTES)
            if self._waiters:
                self._wake()

    def _count(self, change: int) -> None:
        self._unread_bytes += change
        if self._outcome is not None:
            return
        link = self._link
        link.count_unread(change)
        if self._unread_bytes > _HOLD_ABOVE_BYTES and not self._is_held:
            self._is_held = True
            link.machine.hold(self._record)
        elif self._is_held and self._unread_bytes < _HOLD_ABOVE_BYTES // 2:
            self._is_held = False
            link.machine.release(self._record)
            link.flush()

    def _discard_updates(self) -> None:
        self._wants_updates = False
        if self._unread:
            self._unread.clear()
            self._count(-self._unread_bytes)

    def _conclude(self, packet: Packet) -> None:
        self._settle(
            Payload.of_packet(packet) if type(packet.meta) is ResultPush else self._why(packet)
        )

    def _time_out(self) -> None:
        self.cancel()
        self._wants_updates = False
        self._settle(DroppedError(DropReason.DEADLINE_EXPIRED, f"Operation {self.id} timed out."))

    def _settle(self, outcome: Payload | NnrpError) -> None:
        if self._outcome is None:
            self._outcome = outcome
            if self._unread_bytes:  # It can grow no further, so it must not stop the others.
                self._link.count_unread(-self._unread_bytes)
            if self._timer:
                self._timer.cancel()
            self._wake()

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    def _why(self, packet: Packet) -> NnrpError:
        meta, said = packet.meta, diagnostic(packet.body)
        if packet.type in (MessageType.ERROR, MessageType.ERROR_RECOVERABLE):
            return RefusedError(meta.error_code, f"Operation {self.id} failed: {said}")
        if isinstance(meta, ResultDropReason):
            code, retryable = meta.drop_reason_code, bool(meta.flags & 2)
        else:
            code, retryable = DropReason.TRANSPORT_CLOSED if meta else DropReason.NONE, False
        name = DropReason(code).name.lower().replace("_", " ") if code <= max(DropReason) else code
        cause = f"Operation {self.id} was dropped (reason: {name}). {said}".strip()
        return DroppedError(code, cause, retryable=retryable)
