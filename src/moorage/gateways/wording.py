"""What Moorage itself says to a person through a gateway, in Markdown."""

from collections import Counter
from collections.abc import Sequence

from moorage.core import events
from moorage.core.effects import Change
from moorage.core.text import counted, inert, inert_line, listed
from moorage.runtime.log.tool_results import describe_conflict, is_housekeeping
from moorage.runtime.workspace import Approval, Workspace

BRIEF, WHOLE = 6_000, 500_000  # Characters of a diff.


def fenced(text: str, language: str = "") -> str:
    """RipDock's Rich Text has fences of three backticks only, so none may appear inside."""
    return f"```{language}\n{inert(text).replace('``', '` ` ').rstrip()}\n```"


def quoted(text: str) -> str:
    return f"`{inert_line(text).replace('`', chr(0x2CB))}`"


def tally(changes: Sequence[Change]) -> str:
    counts = Counter(change.kind for change in changes)
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) or "no change"


async def question(
    workspace: Workspace,
    request: events.ApprovalRequested | Approval,
    changes: Sequence[Change],
    diff_command: str = "`moorage diff`",
) -> str:
    parts = ["**This needs your approval.**", fenced(request.command[:BRIEF], "bash")]
    reasons = [
        f"- {inert_line(concern.description)}"
        + (f": {quoted(listed(list(concern.paths)))}" if concern.paths else "")
        for concern in request.concerns
    ]
    if request.subject:
        reasons.append(f"- It is about {quoted(request.subject)}")
    parts.append("\n".join(reasons))
    if request.request:
        parts.append(fenced(request.request.text))
    if changes:
        first = {path for concern in request.concerns for path in concern.paths}
        order = sorted(changes, key=lambda c: (c.label not in first, is_housekeeping(c)))
        parts.append(await patch(workspace, order, BRIEF, diff_command))
    return "\n\n".join(filter(None, parts))


async def patch(
    workspace: Workspace, changes: Sequence[Change], room: int, diff_command: str = "`moorage diff`"
) -> str:
    text, shown = "", 0
    for change in changes:
        diff = await workspace.diff(change)
        old = f"{inert_line(change.old_path)} to " if change.old_path else ""
        remark = f" ({diff.remark})" if diff.remark else ""
        text += f"{change.kind} {old}{inert_line(change.label)}{remark}\n"
        text += diff.hunks.replace("\r\n", "\n")
        if len(text) > room:
            break
        shown += 1
    block = fenced(text[:room], "diff")
    if shown == len(changes):
        return block
    left = counted(len(changes) - shown, "change")
    return f"{block}\n\n**Cut short: {left} not in full.** {diff_command} shows more."


def notice(data: object) -> str | None:
    """A line for an event that the user would want to hear of."""
    match data:
        case events.ApprovalDecided():
            return "*Approved.*" if data.approved else "*Denied.*"
        case events.EffectsReported(outcome="conflict"):
            reasons = " ".join([describe_conflict(data.conflicts, data.notes), *data.notes])
            return f"*Conflict:* {quoted(reasons)}"
        case events.EffectsUndone():
            return f"*Undone.* Files: {tally(data.changes)}."
        case events.EffectsRedone():
            return f"*Redone.* Files: {tally(data.changes)}."
        case events.TurnFailed(code="internal" | "store"):
            return "*The turn failed. `moorage events` on the server says why.*"
        case events.TurnFailed():
            return f"*The turn failed.* {inert(data.message)}"
    return None
