"""A submitted operation, as its handler sees it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from moorage.protocols.nnrp.errors import DroppedError, NnrpError, RefusedError
from moorage.protocols.nnrp.link import BaseSession, Link, now_ms
from moorage.protocols.nnrp.payload import Payload, as_payload
from moorage.protocols.nnrp.state import OperationRecord, ServerMachine, lifecycle
from moorage.protocols.nnrp.wire import (
    Budget,
    DropReason,
    ErrorCode,
    MessageType,
    Pressure,
    Stage,
    TraceContext,
)
from moorage.protocols.nnrp.wire.control import UNKNOWN_PERCENT
from moorage.protocols.nnrp.wire.layout import Bytes

Handler = Callable[["Request"], Awaitable[Payload | Bytes]]
"""Returns the result. It may raise `DroppedError` or `RefusedError` to say why there is none."""

_LOGGER = logging.getLogger("moorage.nnrp")
_BATCH_BYTES = 32 * 1024


class ServerSession(BaseSession):
    async def grant(self, credit: int) -> None:
        """Let the client have this many operations in flight. With 0 it submits no more."""
        await self.send(MessageType.CREDIT_UPDATE, Pressure(self.id, credit))


class Request:
    """When the client cancels, or time runs out, the handler's task is cancelled.

    After a CANCEL the handler may catch that and still return a last result.
    """

    _task: asyncio.Task[None] | None = None
    _timer: asyncio.TimerHandle | None = None

    def __init__(
        self,
        link: Link[ServerMachine],
        session: ServerSession,
        record: OperationRecord,
        payload: Payload,
        on_done: Callable[["Request"], None],
    ) -> None:
        self.session, self.payload = session, payload
        self._link, self._record, self._on_done = link, record, on_done

    @property
    def id(self) -> int:
        return self._record.id

    @property
    def frame_id(self) -> int:
        return self._record.frame_id

    @property
    def priority(self) -> tuple[int, int]:
        """Lower starts sooner: the class, and the negated delta."""
        return self._record.priority, -self._record.priority_delta

    @property
    def deadline(self) -> float | None:
        """In Unix seconds."""
        return self._record.due_ms / 1000 or None

    @property
    def trace(self) -> TraceContext | None:
        return self._record.trace or self._record.session.trace

    @property
    def budget(self) -> Budget | None:
        return self._record.budget or self._record.session.budget

    async def partial(self, data: Bytes, *, object_id: int = 0) -> None:
        """Send a partial result. It waits while the client, or the network, is behind."""
        link, record = self._link, self._record
        machine = link.machine
        while not record.is_over and not machine.may_stream(record, now := now_ms()):
            await link.changed(now, record.window, record.session.window, machine.window)
        self._require_live()
        machine.partial(record, data, object_id)
        if machine.outgoing_bytes < _BATCH_BYTES and link.carrier.writable.is_set():
            link.flush_soon()
        else:
            await self._drain()

    async def progress(
        self, fraction: float | None = None, *, stage: int = Stage.EXECUTING, data: Bytes = b""
    ) -> None:
        self._require_live()
        percent = UNKNOWN_PERCENT if fraction is None else round(fraction * 10_000)
        self._link.machine.progress(self._record, stage, percent, data)
        await self._drain()

    async def _drain(self) -> None:
        self._link.flush()
        await asyncio.sleep(0)  # A handler that never waits would never hear of a cancellation.
        await self._link.carrier.writable.wait()

    def _require_live(self) -> None:
        if self._record.is_over:
            raise DroppedError(DropReason.NONE, f"Operation {self.id} is over.")

    def _start(self, handler: Handler) -> None:
        self._record.advance(lifecycle.RUNNING)
        self._task = self._link.loop.create_task(self._run(handler))

    async def _run(self, handler: Handler) -> None:
        link, record = self._link, self._record
        try:
            result = await handler(self)
            while not link.carrier.writable.is_set():
                await link.carrier.writable.wait()
            if not record.is_over:
                link.machine.finish(record, as_payload(result))
        except asyncio.CancelledError:
            self._give_up(DroppedError(DropReason.PEER_CANCELLED, ""))
            raise
        except Exception as error:
            self._give_up(error)
        finally:
            self._on_done(self)

    def _give_up(self, error: Exception) -> None:
        machine, record = self._link.machine, self._record
        if record.is_over:
            return
        if isinstance(error, DroppedError) and error.reason:
            machine.drop(record, error.reason)
        elif isinstance(error, NnrpError) and hasattr(error, "wire_code"):
            machine.fail(record, RefusedError(error.wire_code, error.cause))
        else:
            _LOGGER.error("The handler of operation %d failed.", self.id, exc_info=error)
            machine.fail(record, RefusedError(ErrorCode.INTERNAL_ERROR, "The server failed."))
