"""What the protocol has no method for. Editors offer these when the person types a slash."""

import re

from acp import schema

from moorage.core.errors import MoorageError, UsageError
from moorage.core.text import counted, listed
from moorage.gateways import wording
from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

# Each one's description, and a hint for its argument.
_COMMANDS = {
    "undo": ("Take back the changes of the last prompt, or of a turn", "turn ID (optional)"),
    "redo": ("Put back what was undone last", "turn ID (optional)"),
    "diff": ("Show all that this session has changed, or a turn's changes", "turn ID (optional)"),
    "log": ("List this session's turns", ""),
}
_COMMAND = re.compile(rf"/({'|'.join(_COMMANDS)})(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_TURNS_LISTED = 30


def available() -> list[schema.AvailableCommand]:
    return [
        schema.AvailableCommand.model_validate(
            {"name": name, "description": description, "input": {"hint": hint} if hint else None}
        )
        for name, (description, hint) in _COMMANDS.items()
    ]


def is_command(text: str) -> bool:
    return _COMMAND.fullmatch(text.strip()) is not None


async def run(workspace: Workspace, session: Session, text: str) -> str:
    """Carry out a text that `is_command`, and return the reply."""
    match = _COMMAND.fullmatch(text.strip())
    assert match is not None
    try:
        return await _run(workspace, session, match[1].lower(), match[2])
    except MoorageError as error:
        return str(error)


async def _run(workspace: Workspace, session: Session, name: str, turn: str | None) -> str:
    if name == "diff":
        changes = await (workspace.changes_of(turn) if turn else session.changes())
        return await wording.patch(workspace, changes, wording.WHOLE) if changes else "No changes."
    if name == "log":
        if turn:
            raise UsageError("/log takes no argument.")
        lines = [
            f"- `{each.id}` {wording.quoted(each.title)}: "
            + (
                "undone"
                if each.undone
                else counted(len(await workspace.changes(each.id)), "change")
            )
            for each in await workspace.turns(session.id, _TURNS_LISTED)
        ]
        return "\n".join(lines) or "Nothing has been run yet."
    done = await session.undo(turn) if name == "undo" else await session.redo(turn)
    remarks = [*done.notes]
    if done.left:
        remarks.append(f"Left in place, because they have changed since: {listed([*done.left])}")
    remarks += [f"This outside effect remains: {each}" for each in getattr(done, "outside", ())]
    return "\n\n".join([wording.notice(done) or "", *map(wording.quoted, remarks)])
