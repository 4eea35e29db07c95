"""A session's events: a page of them, or all of them as Server-Sent Events."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractContextManager, aclosing, nullcontext
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response, StreamingResponse

from moorage.core.errors import StateError, StoreError, UsageError
from moorage.core.events import Event
from moorage.gateways.api.operations import SESSION, Call, Operations
from moorage.gateways.api.problems import Problem
from moorage.runtime.session import Session

_SSE = "text/event-stream"
_HEARTBEAT_SECONDS = 15
_STREAM_PAGE = 100

operations = Operations()


class Cursor(Struct, forbid_unknown_fields=True):
    """With `attend`, while the stream is open, a running command waits for its approvals."""

    after: Annotated[int, Meta(ge=0, le=2**53)] = 0
    limit: Annotated[int, Meta(ge=1, le=5000)] = 500
    attend: bool = False


@operations.add(
    "GET",
    SESSION + "/events",
    gives=_SSE,
    headers=(("Last-Event-ID", "The `seq` of the last event seen. It overrides `after`."),),
)
async def read_events(call: Call, query: Cursor) -> list[Event] | Response:
    """Read the events past `after`, in order.

    With `Accept: text/event-stream` the reply replays them and then follows the session, with no
    gap and no repeat. Each message has the event's `seq` as its `id`, and the event as its `data`.
    """
    session, headers = await call.session(), call.request.headers
    last_seen = headers.get("last-event-id", "").strip() or str(query.after)
    if not (last_seen.isascii() and last_seen.isdigit() and len(last_seen) <= 16):
        raise UsageError("Last-Event-ID must be the seq of an event.")
    after = int(last_seen)
    if _SSE not in headers.get("accept", ""):
        return await session.read_events(after, query.limit)
    if after > (last_seq := (await session.info()).last_seq):
        # Waiting would silently skip events, for a client that knew another copy of the session.
        raise StateError(f"This session has only {last_seq} events.", "Read it from the start.")
    attends = query.attend and call.grant.allows("approve")
    presence = (await call.workspace()).attended(session.id) if attends else nullcontext()
    messages = _within(presence, _messages(call, session, after))
    return StreamingResponse(messages, media_type=_SSE, headers={"X-Accel-Buffering": "no"})


async def _within(
    context: AbstractContextManager[None], chunks: AsyncGenerator[bytes, None]
) -> AsyncIterator[bytes]:
    with context:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk


async def _messages(call: Call, session: Session, after: int) -> AsyncGenerator[bytes, None]:
    """The next page is read only once the last is sent, so a stalled client costs one page."""
    yield b"retry: 1000\n\n"
    closed = asyncio.create_task(call.closing.wait())
    reading = asyncio.create_task(session.read_events(after, _STREAM_PAGE, wait=True))
    try:
        while True:
            await asyncio.wait(
                [reading, closed], timeout=_HEARTBEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if closed.done():
                return
            await call.gate.caller(call.request)  # Its token may have been revoked since.
            if not reading.done():
                yield b": still here\n\n"
                continue
            page = reading.result()
            yield b"".join(b"id: %d\ndata: %s\n\n" % (e.seq, msgspec.json.encode(e)) for e in page)
            reading = asyncio.create_task(
                session.read_events(page[-1].seq, _STREAM_PAGE, wait=True)
            )
    except (Problem, StoreError):
        return  # The client comes back with its cursor, and is then told what is wrong.
    finally:
        closed.cancel()
        reading.cancel()
