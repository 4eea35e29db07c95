"""RipDock has no event for an approval, so a request is a message that ends in an invitation."""

from collections.abc import Sequence

from moorage.core.effects import Change
from moorage.core.events import ApprovalRequested
from moorage.gateways import wording
from moorage.runtime.workspace import Approval, Workspace

_INVITATION = "Send /approve or /deny. This is request"


async def question(
    workspace: Workspace, request: ApprovalRequested | Approval, changes: Sequence[Change]
) -> str:
    text = await wording.question(workspace, request, changes, "/diff")
    return f"{text}\n\n{_INVITATION} {wording.quoted(request.id)}."


def ends_in_question(message: str) -> bool:
    return message.rpartition("\n")[2].startswith(_INVITATION)
