"""Streaming one decision of the model into the log."""

from contextlib import aclosing

from msgspec.structs import replace

from moorage.core import events
from moorage.core.errors import ModelError
from moorage.core.events import EventData
from moorage.core.model import (
    Finish,
    ModelAdapter,
    ModelRequest,
    Reasoning,
    ReasoningPiece,
    Retrying,
    TextPiece,
    ToolCall,
    Usage,
)
from moorage.core.records import new_id
from moorage.core.text import valid_text
from moorage.runtime.cancellation import CancelToken
from moorage.runtime.log.recorder import DeltaBuffer, Recorder

_REPLY = events.TextDelta("", "reply")
_REASONING = events.TextDelta("", "reasoning")
_WARNINGS = {
    "length": "The model's reply was cut at its output limit.",
    "refusal": "The model declined to answer.",
}


async def record_decision(
    recorder: Recorder,
    model: ModelAdapter,
    request: ModelRequest,
    used_call_ids: set[str],
    token: CancelToken,
) -> Usage:
    """A decision joins the conversation whole or not at all, so no partial call is ever run."""
    deltas = DeltaBuffer(recorder)
    text: list[str] = []
    calls: list[ToolCall] = []
    reasoning: list[Reasoning] = []
    usage, finish = Usage(), None
    try:
        with token.stoppable():
            async with aclosing(model.decide(request)) as stream:
                async for event in stream:
                    match event:
                        case TextPiece():
                            text.append(valid_text(event.text))
                            deltas.add(_REPLY, text[-1])
                        case ReasoningPiece():
                            deltas.add(_REASONING, valid_text(event.text))
                        case Reasoning():
                            reasoning.append(replace(event, text=valid_text(event.text)))
                        case ToolCall():
                            calls.append(_storable(event, used_call_ids))
                        case Usage():
                            usage += event
                        case Retrying():
                            await recorder.record(*await deltas.drain(), _retry_notice(event))
                            deltas, text, calls, reasoning = DeltaBuffer(recorder), [], [], []
                        case Finish():
                            finish = event.reason
        if finish is None:
            raise ModelError(f"The reply of {model.name} was cut short.", "Try again.")
    except Exception:
        unsent: list[EventData] = [*await deltas.drain()]
        if usage != Usage():  # A reply that is dropped is still paid for.
            unsent.append(events.UsageReported(usage, recorder.progress.usage + usage))
        if unsent:
            await recorder.record(*unsent)
        raise
    payloads: list[EventData] = [
        *await deltas.drain(),
        events.TextCompleted("".join(text), tuple(calls), tuple(reasoning)),
        events.UsageReported(usage, recorder.progress.usage + usage),
    ]
    if finish in _WARNINGS:
        payloads.append(events.ErrorReported(finish, _WARNINGS[finish]))
    await recorder.record(*payloads)
    return usage


def _storable(call: ToolCall, used_ids: set[str]) -> ToolCall:
    """Some servers number their calls afresh in each reply, and results are matched by ID."""
    call_id = valid_text(call.id)
    if not call_id or call_id in used_ids:
        call_id = new_id("call")
    used_ids.add(call_id)
    return ToolCall(call_id, valid_text(call.name), valid_text(call.arguments))


def _retry_notice(retry: Retrying) -> events.ErrorReported:
    when = f" in {retry.delay:.0f} s" if retry.delay >= 1 else ""
    message = f"{valid_text(retry.cause)} Trying again{when}."
    return events.ErrorReported("retrying", message)
