"""Putting an approval to the person, as the editor's request for permission."""

from acp import schema

from moorage.core.text import inert_line
from moorage.gateways import wording
from moorage.gateways.acp.content import change_contents, text_content
from moorage.runtime.control.turn_handle import Turn
from moorage.runtime.policy.rules import describe_rule
from moorage.runtime.workspace import Approval, Workspace

_ALLOW, _ALWAYS, _DENY = "allow", "always", "deny"


async def request_for(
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


async def decide(
    workspace: Workspace, approval: Approval, response: schema.RequestPermissionResponse
) -> Turn | None:
    """Its turn going on, or `None` if the person chose nothing."""
    choice = getattr(response.outcome, "option_id", None)
    if choice not in (_ALLOW, _ALWAYS, _DENY):
        return None
    return await workspace.decide(approval.id, approved=choice != _DENY, always=choice == _ALWAYS)
