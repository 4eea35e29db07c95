"""A session, as its client sees it."""

import asyncio
from collections.abc import Iterable
from typing import Self

from moorage.core.errors import UsageError
from moorage.protocols.nnrp.client.exchange import Exchange
from moorage.protocols.nnrp.client.operation import Operation
from moorage.protocols.nnrp.errors import (
    ConnectionClosedError,
    DroppedError,
    RefusedError,
)
from moorage.protocols.nnrp.link import BaseSession, now_ms
from moorage.protocols.nnrp.payload import Payload, as_payload
from moorage.protocols.nnrp.state import (
    CacheKey,
    OperationRecord,
    SessionRecord,
    decode_tokens,
    encode_tokens,
)
from moorage.protocols.nnrp.state.client import Ticket
from moorage.protocols.nnrp.wire import (
    CacheAck,
    CachePut,
    CacheStatus,
    Capability,
    DropReason,
    MessageType,
    Packet,
    SessionPatch,
    SessionPatchAck,
)
from moorage.protocols.nnrp.wire.layout import Bytes


class Session(BaseSession):
    def __init__(
        self, link: Exchange, record: SessionRecord, in_flight: dict[OperationRecord, Operation]
    ) -> None:
        super().__init__(link, record)
        self._link = link
        self._in_flight = in_flight  # Of all the connection's sessions.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @property
    def ticket(self) -> Ticket | None:
        """Only a session that was opened as resumable has one."""
        token = self._record.resume_token
        return Ticket(self.id, token, self._record.last_operation_id) if token else None

    async def submit(
        self,
        payload: Payload | Bytes,
        *,
        timeout: float | None = None,
        operation_id: int = 0,
        parent: Operation | None = None,
        group: str | None = None,
    ) -> Operation:
        """Waits while the server grants no credit. `timeout` includes that wait.

        `parent` and `group` are for `Operation.cancel_all`. The wire carries neither.
        """
        link, record, now = self._link, self._record, now_ms()
        if operation_id and operation_id <= record.last_operation_id:
            raise UsageError(f"Operation ids must rise, and {operation_id} does not.")
        deadline_ms = 0 if timeout is None else now + int(timeout * 1000)
        if not self._may_submit(now):
            await self._wait_for_credit(timeout)
        submitted = link.machine.submit(record, as_payload(payload), deadline_ms, operation_id)
        if parent:
            submitted.ancestors = parent._record.ancestors | {parent.id}
        submitted.group = group
        if self._in_flight:
            link.flush_soon()
        else:
            link.flush()
        self._in_flight[submitted] = operation = Operation(link, submitted, self._in_flight)
        if deadline_ms:
            operation._timer = link.loop.call_later(
                (deadline_ms - now_ms()) / 1000, operation._time_out
            )
        return operation

    async def call(self, payload: Payload | Bytes, *, timeout: float | None = None) -> Payload:
        """Submit, and wait for the result. Cancelling the caller cancels the operation."""
        operation = await self.submit(payload, timeout=timeout)
        try:
            return await operation.result()
        except asyncio.CancelledError:
            operation.cancel()
            raise

    async def patch(self, patch: SessionPatch) -> SessionPatchAck:
        await self._ask(MessageType.SESSION_PATCH, patch, b"", MessageType.SESSION_PATCH_ACK)
        return self.settings

    async def negotiate(self, capabilities: Iterable[str]) -> frozenset[str]:
        """Those of `capabilities` that the server has too."""
        tokens, kind = set(capabilities), MessageType.CAPABILITY_NEGOTIATION
        body, profile = encode_tokens(tokens), self._record.terms.accepted_profile_id
        answer = await self._ask(
            kind, Capability(profile, len(tokens), body_bytes=len(body)), body, kind
        )
        return decode_tokens(answer.body, answer.meta.capability_count)

    async def cache_put(
        self, key: CacheKey, kind: int, data: Bytes, *, lease: float = 0
    ) -> CacheAck:
        """Store `data` on the server for `lease` seconds, or for as long as is usual there."""
        put = CachePut(key.namespace, kind, key.high, key.low, int(lease * 1000), len(data))
        ack: CacheAck = (
            await self._ask(MessageType.CACHE_PUT, put, data, MessageType.CACHE_ACK)
        ).meta
        if ack.status == CacheStatus.REJECTED:
            raise RefusedError(ack.detail_code, f"The server has no room to cache {key}.")
        return ack

    async def aclose(self, *, drain: float = 0) -> None:
        """Operations in flight get `drain` seconds to end, and are then dropped."""
        link = self._link
        if not self._error and not self._record.is_closing:
            link.machine.close_session(self._record, int(drain * 1000))
            link.flush()
        try:
            async with asyncio.timeout(drain + link.machine.limits.handshake_timeout):
                while not self._error:
                    await link.changed()
        except TimeoutError:
            link.end(
                ConnectionClosedError(f"The server never confirmed the end of session {self.id}.")
            )

    def _may_submit(self, now: int) -> bool:
        if self._error or self._record.is_closing:
            raise self._error or ConnectionClosedError(f"Session {self.id} is closing.")
        link = self._link
        return link.machine.may_submit(self._record, now) and link.carrier.writable.is_set()

    async def _wait_for_credit(self, timeout: float | None) -> None:
        link = self._link
        try:
            async with asyncio.timeout(timeout):
                while not self._may_submit(now := now_ms()):
                    if link.carrier.writable.is_set():
                        await link.changed(now, self._record.window, link.machine.window)
                    else:
                        await link.carrier.writable.wait()
        except TimeoutError:
            cause = "The server granted no credit in time."
            raise DroppedError(DropReason.DEADLINE_EXPIRED, cause, retryable=True) from None

    async def _ask(
        self, kind: MessageType, meta: object, body: Bytes, answer: MessageType
    ) -> Packet:
        self._require_open()
        self._link.machine.send(Packet(kind, meta, body, self.id))
        return (await self._link.answer(answer, self.id)).packet
