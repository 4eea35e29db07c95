"""Asking for a chat completion."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

import msgspec

from moorage.core.text import inert_line
from moorage.protocols.nnrp.client.operation import Operation
from moorage.protocols.nnrp.client.session import Session
from moorage.protocols.nnrp.errors import DroppedError, MalformedError
from moorage.protocols.nnrp.openai import messages
from moorage.protocols.nnrp.openai.documents import parse, unwrap, wrap
from moorage.protocols.nnrp.openai.messages import ChatEvent, ChatRequest
from moorage.protocols.nnrp.wire import DropReason, MessageType

_EVENTS: msgspec.json.Decoder[ChatEvent] = msgspec.json.Decoder(ChatEvent)
_TERMINAL = (messages.Completed, messages.Failed, messages.Cancelled)


async def submit(
    session: Session,
    body: ChatRequest | Mapping[str, Any],
    *,
    operation: str = messages.CHAT,
    timeout: float | None = None,
) -> Operation:
    """A mapping is sent as it is, for members that `ChatRequest` lacks."""
    envelope = {"schema_version": messages.SCHEMA_VERSION, "operation": operation, "body": body}
    return await session.submit(wrap(envelope), timeout=timeout)


async def events(operation: Operation) -> AsyncGenerator[ChatEvent, None]:
    """Its events, ending with `Completed`, `Failed` or `Cancelled`. Closing this cancels it."""
    last: ChatEvent | None = None
    calls: dict[str, bool] = {}
    async with operation:
        try:
            async for packet in operation:
                if packet.type is MessageType.PARTIAL_RESULT:
                    event = parse(_EVENTS, packet.body)
                    if isinstance(event, _TERMINAL):
                        last = event
                    else:
                        _follow_calls(calls, event)
                        yield event
            result = await operation.result()
            if result.frame_count or result.kinds:
                last = parse(_EVENTS, unwrap(result))
        except DroppedError as error:
            if error.reason != DropReason.PEER_CANCELLED:
                raise
            last = messages.Cancelled("cancelled")
    last = last or messages.Completed(messages.Completion())
    if not isinstance(last, _TERMINAL):
        raise MalformedError("The result is not a terminal event.")
    if isinstance(last, messages.Completed) and any(calls.values()):
        raise MalformedError("The reply ended in the middle of a tool call.")
    yield last


async def complete(
    session: Session, body: ChatRequest | Mapping[str, Any], *, timeout: float | None = None
) -> messages.Completion:
    async with aclosing(events(await submit(session, body, timeout=timeout))) as stream:
        async for event in stream:
            if isinstance(event, messages.Completed):
                return event.body
            if isinstance(event, messages.Failed):
                error = event.error
                raise messages.ChatError(error.code, inert_line(error.message), error.type)
    raise DroppedError(DropReason.PEER_CANCELLED, "The completion was cancelled.")


def _follow_calls(is_open: dict[str, bool], event: messages.StreamEvent) -> None:
    if isinstance(event, messages.TextDelta | messages.UsageReported):
        return
    is_start = isinstance(event, messages.ToolCallStarted)
    if event.call_id in is_open if is_start else not is_open.get(event.call_id):
        raise MalformedError(f"The events of call '{inert_line(event.call_id)}' are out of order.")
    is_open[event.call_id] = is_start or isinstance(event, messages.ToolCallDelta)
