"""Calls that cannot be undone: approved first, recorded on both sides, and sent at most once."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from moorage.core import events
from moorage.core.connector import Connector, ConnectorReply, NotSentError, RefusedError
from moorage.core.errors import MoorageError, StoreError, UsageError
from moorage.core.events import ConnectorAnswered, ConnectorRequest, ConnectorSent
from moorage.core.records import new_id
from moorage.core.text import valid_text
from moorage.runtime.egress.connectors.access import Connectors, Reach
from moorage.runtime.egress.programs import Caller
from moorage.runtime.log.conversation import shortened
from moorage.runtime.log.recorder import Recorder

_REPLY_LENGTH = 16_000


class WaitingError(MoorageError):
    code = "waiting"


async def write(
    reach: Reach, caller: Caller, tool: str, arguments: Mapping[str, Any], access: Connectors
) -> ConnectorReply:
    """Send it while its command runs, or raise `WaitingError` once it is stored for later."""
    attachment, questions = reach.attachment, caller.questions
    assert questions is not None
    text = reach.connector.describe(tool, arguments)
    request = ConnectorRequest(attachment.connector, tool, dict(arguments), text, attachment.id)
    if caller.mode == "read-only":
        raise RefusedError(f"{request.subject} writes, and this session is read-only.")
    approval, connector = None, reach.connector
    if caller.mode != "trust":
        concern = events.Concern("connector", f"Calls {request.subject}, which cannot be undone")
        decision = await questions.ask("connector", request.subject, concern, request=request)
        if decision is None:
            raise WaitingError(
                f"{request.subject} waits for the user's approval, and is not sent yet.",
                "Do not repeat it: if they approve, it is sent once and you are given the reply.",
            )
        if not decision.approved:
            reason = decision.reason and f"Their reason: {decision.reason}"
            raise RefusedError(f"The user did not allow {request.subject}.", reason)
        approval, connector = decision.id, await _as_approved(access, caller.session, request)
    sent = ConnectorSent(new_id("w"), questions.execution, request, approval)
    return await _send(access, connector, sent, questions.record)


async def send_approved(
    access: Connectors, recorder: Recorder, asked: events.ApprovalRequested
) -> None:
    """Send a request whose command has ended. How that went is in the log, and is not raised."""
    if (request := asked.request) is None:
        return
    sent = ConnectorSent(new_id("w"), asked.execution, request, asked.id)
    try:
        connector = await _as_approved(access, recorder.session, request)
    except MoorageError as error:
        await recorder.record(sent, _unanswered(sent, error))
        return
    try:
        await _send(access, connector, sent, recorder.record)
    except StoreError:
        raise
    except MoorageError:
        return


async def _as_approved(access: Connectors, session: str, request: ConnectorRequest) -> Connector:
    """The connector, if it is still attached and would still send just what the user saw."""
    reach = await access.reach(session, request.connector)
    # An import or a fork has attachments of its own, so two copies cannot both send a request.
    if reach.attachment.id != request.attachment:
        raise RefusedError("It was asked for in another workspace, or before a detachment.")
    await reach.tool(request.tool)
    with suppress(UsageError):
        if reach.connector.describe(request.tool, request.arguments) == request.text:
            return reach.connector
    raise RefusedError("The connector has changed, and would not send what was approved.")


async def _send(
    access: Connectors,
    connector: Connector,
    sent: ConnectorSent,
    record: Callable[[ConnectorSent | ConnectorAnswered], Awaitable[object]],
) -> ConnectorReply:
    """If this is cut short, whoever ends the command records the outcome as unknown."""
    await record(sent)
    await access.fence()
    try:
        reply = await connector.call(sent.request.tool, sent.request.arguments)
    except MoorageError as error:
        await record(_unanswered(sent, error, is_sent=True))
        raise
    text = shortened(reply.body.decode(errors="replace"), _REPLY_LENGTH)
    outcome: events.WriteOutcome = "succeeded" if reply.ok else "failed"
    await record(ConnectorAnswered(sent.id, outcome, reply.status, text))
    return reply


def _unanswered(
    sent: ConnectorSent, error: MoorageError, *, is_sent: bool = False
) -> ConnectorAnswered:
    may_have_arrived = is_sent and not isinstance(error, NotSentError | UsageError)
    outcome: events.WriteOutcome = "unknown" if may_have_arrived else "not_sent"
    return ConnectorAnswered(sent.id, outcome, reply=valid_text(str(error)))
