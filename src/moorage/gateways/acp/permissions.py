"""Putting an approval to the person, as the editor's request for permission."""

from collections.abc import Awaitable, Callable

from acp import RequestError, schema

from moorage.core.errors import MoorageError, NotFoundError, StateError
from moorage.core.text import inert_line
from moorage.gateways import wording
from moorage.gateways.acp.content import change_contents, text_content
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.policy.rules import describe_rule
from moorage.runtime.workspace import Approval, Workspace

Put = Callable[[schema.RequestPermissionRequest], Awaitable[schema.RequestPermissionResponse]]

_ALLOW, _ALWAYS, _DENY = "allow", "always", "deny"


async def ask(workspace: Workspace, id: str, session: str, put: Put) -> Turn:
    """Return the approval's turn going on. An error's message says how things stand instead."""
    try:
        approval = await workspace.approval(id)
        response = await put(await _request_for(workspace, approval, session))
        if (choice := getattr(response.outcome, "option_id", None)) not in (_ALLOW, _ALWAYS, _DENY):
            raise StateError("Nothing was chosen.")
        return await workspace.decide(id, approved=choice != _DENY, always=choice == _ALWAYS)
    except NotFoundError:
        raise NotFoundError("That was decided elsewhere, and the turn goes on there.") from None
    except (RequestError, MoorageError) as error:
        later = f"Decide with `moorage approve {id}` or `moorage deny {id}`."
        raise StateError(f"{error} The request is still waiting.", later) from None


async def _request_for(
    workspace: Workspace, approval: Approval, session: str
) -> schema.RequestPermissionRequest:
    """An approval of files has the ID of its command, and so belongs to that tool call."""
    reasons = text_content(await wording.question(workspace, approval, ()))
    title = inert_line(approval.subject or approval.command[:200])
    call = schema.ToolCallUpdate(
        tool_call_id=approval.id,
        title=title,
        kind="edit" if approval.kind == "files" else "fetch",
        status="pending",
        content=[reasons, *await change_contents(workspace, approval.changes)],
    )
    options = [schema.PermissionOption(option_id=_ALLOW, name="Approve", kind="allow_once")]
    if rules := workspace.rules_for(approval):
        name = inert_line(f"Always allow {'; '.join(map(describe_rule, rules))}")
        options.append(schema.PermissionOption(option_id=_ALWAYS, name=name, kind="allow_always"))
    options.append(schema.PermissionOption(option_id=_DENY, name="Deny", kind="reject_once"))
    return schema.RequestPermissionRequest(session_id=session, tool_call=call, options=options)
