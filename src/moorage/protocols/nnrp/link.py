"""Drives a state machine from a carrier and the clock. Both roles build on this."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from time import time_ns
from typing import Any, ClassVar, Generic, TypeVar

from moorage.protocols.nnrp.carriers.base import Carrier
from moorage.protocols.nnrp.errors import (
    ConnectionClosedError,
    NnrpError,
    ProtocolError,
    StalledError,
)
from moorage.protocols.nnrp.state import Cache, ObjectTable, SessionRecord, Window
from moorage.protocols.nnrp.state.machine import Machine, operation_of
from moorage.protocols.nnrp.wire import MessageType, Packet, SessionPatchAck, TraceContext

M = TypeVar("M", bound=Machine)

_UNHEARD_PACKETS = 10_000
_KEPT_NOTICES = 64
_NOTICE_BYTES = 64 * 1024


def now_ms() -> int:
    return time_ns() // 1_000_000


class Link(Generic[M]):
    reactions: ClassVar[Mapping[type, Callable[[Any, Any], None]]]

    def __init__(self, carrier: Carrier, machine: M) -> None:
        self.carrier, self.machine = carrier, machine
        self.loop = asyncio.get_running_loop()
        self.error: NnrpError | None = None
        self.is_reading = True
        carrier.decoder.limit = machine.limits.packet_bytes
        self._waiters: dict[asyncio.Future[None], None] = {}  # A set that keeps their order.
        self._is_flush_due = False
        self._unheard = 0
        self._reads = self._writes = 0
        self._read_at = self._written_at = self.loop.time()
        limits = machine.limits
        self._tick_seconds = min(limits.stall_timeout, limits.handshake_timeout) / 4
        self._ticker = self.loop.call_later(self._tick_seconds, self._tick)

    def packets_received(self, packets: Iterable[Packet]) -> None:
        if self.error:
            return
        machine, now = self.machine, time_ns() // 1_000_000
        try:
            for packet in packets:
                machine.receive(packet, now)
                if machine.events:
                    self.react()
            if machine.outgoing:
                self._count_replies()
                self.flush()
        except NnrpError as error:
            if isinstance(error, ProtocolError):
                machine.refuse(error.wire_code, error.cause)
            self.end(error)

    def carrier_closed(self, error: NnrpError) -> None:
        self.end(error)

    def react(self) -> None:
        happened, self.machine.events = self.machine.events, []
        for event in happened:
            self.reactions[type(event)](self, event)

    def flush(self) -> None:
        self._is_flush_due = False
        if self.machine.outgoing:
            self.carrier.write(self.machine.take_outgoing())

    def flush_soon(self) -> None:
        """Let whatever else is sent in this pass of the loop share one write."""
        if not self._is_flush_due:
            self._is_flush_due = True
            self.loop.call_soon(self.flush)

    def end(self, error: NnrpError) -> None:
        if self.error is None:
            self.error = error
            self._ticker.cancel()
            if not self.carrier.closed.is_set():
                self.flush()
                self.carrier.close()
            self.ended(error)
            self.wake()

    def ended(self, error: NnrpError) -> None:
        raise NotImplementedError

    def watch(self, silence: float) -> None:
        """Called now and then, with the seconds since the peer last sent anything."""

    def wake(self, event: object = None) -> None:
        for waiter in self._waiters:
            waiter.set_result(None)
        self._waiters.clear()

    async def changed(self, now: int = 0, *windows: Window | None) -> None:
        """Wait for `wake`, or for the end of a delay that one of `windows` imposed at `now`."""
        if self.error:
            raise self.error
        delay_ms = max((window.not_before_ms for window in windows if window), default=0) - now
        waiter = self.loop.create_future()
        self._waiters[waiter] = None
        try:
            await asyncio.wait([waiter], timeout=delay_ms / 1000 if delay_ms > 0 else None)
        finally:
            self._waiters.pop(waiter, None)

    def _count_replies(self) -> None:
        """A peer that asks without reading the answers would fill our memory with them."""
        is_heard = self.carrier.writable.is_set()
        self._unheard = 0 if is_heard else self._unheard + len(self.machine.outgoing)
        if self._unheard > _UNHEARD_PACKETS:
            raise StalledError("The peer keeps sending, but does not read.")

    def _tick(self) -> None:
        carrier, now, limit = self.carrier, self.loop.time(), self.machine.limits.stall_timeout
        self._ticker = self.loop.call_later(self._tick_seconds, self._tick)
        if carrier.reads != self._reads or not self.is_reading:
            self._reads, self._read_at = carrier.reads, now
        if carrier.writes != self._writes or carrier.writable.is_set():
            self._writes, self._written_at = carrier.writes, now
        if now - self._written_at > limit:
            self.end(StalledError(f"The peer has read nothing for {limit:g} s."))
        elif now - self._read_at > limit and carrier.decoder.is_mid_packet:
            self.end(StalledError(f"The peer stopped for {limit:g} s in the middle of a packet."))
        else:
            self.watch(now - self._read_at)


class BaseSession:
    """What a session offers in either role."""

    def __init__(self, link: Link[Any], record: SessionRecord) -> None:
        self.id = record.id
        self.transport = link.carrier.address.transport
        self._base_link, self._record = link, record
        self._notices: deque[Packet] = deque(maxlen=_KEPT_NOTICES)
        self._has_notices = asyncio.Event()
        self._error: NnrpError | None = None

    @property
    def settings(self) -> SessionPatchAck:
        return self._record.settings

    @property
    def trace(self) -> TraceContext | None:
        """The newest context that the peer gave for the whole session."""
        return self._record.trace

    @property
    def cache(self) -> Cache:
        """What the peer has put here."""
        return self._record.cache

    @property
    def objects(self) -> ObjectTable:
        """What the peer has declared here."""
        return self._record.objects

    async def send(
        self, kind: MessageType, meta: object = None, body: bytes = b"", *, frame_id: int = 0
    ) -> None:
        """Send any control, object or cache packet. It is checked first.

        If `meta` names an operation, `frame_id` defaults to that operation's frame.
        """
        self._require_open()
        if not frame_id and (operation_id := operation_of(meta)):
            live = self._record.by_id.get(operation_id)
            frame_id = live.frame_id if live else self._record.used_ids.get(operation_id, 0)
        packet = Packet(kind, meta, body, self.id, frame_id)
        Packet.decode(packet.encode())
        self._base_link.machine.send(packet)
        self._base_link.flush()
        await self._base_link.carrier.writable.wait()

    async def next_control(self, *kinds: MessageType) -> Packet:
        """The oldest unread control packet of these kinds, or of any. The last 64 are kept."""
        while True:
            for packet in self._notices:
                if not kinds or packet.type in kinds:
                    self._notices.remove(packet)
                    return packet
            self._require_open()
            self._has_notices.clear()
            await self._has_notices.wait()

    def _notice(self, packet: Packet) -> None:
        if len(packet.body) > _NOTICE_BYTES:  # Its data is in the cache or the table of objects.
            packet = Packet(packet.type, packet.meta, b"", packet.session_id, packet.frame_id)
        self._notices.append(packet)
        self._has_notices.set()

    def _end(self, error: NnrpError | None = None) -> NnrpError:
        self._error = self._error or error or ConnectionClosedError(f"Session {self.id} is closed.")
        self._has_notices.set()
        return self._error

    def _require_open(self) -> None:
        if self._error:
            raise self._error
