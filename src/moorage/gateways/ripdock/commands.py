"""The slash commands. What changes something is in the log, and so reaches every Device."""

import re

from moorage.core.errors import ConflictError, NotFoundError, StateError, UsageError
from moorage.core.records import new_id
from moorage.core.text import counted, inert
from moorage.gateways import wording
from moorage.gateways.ripdock import greeting
from moorage.gateways.ripdock.hub import Link
from moorage.gateways.ripdock.questions import question
from moorage.gateways.ripdock.stream import Streams
from moorage.protocols.ripdock.errors import RipDockError
from moorage.runtime.session import Session
from moorage.runtime.workspace import Approval

_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_APPROVAL_ID = re.compile(r"`?([a-z]_[0-9a-f]{6,})`?(?:\s+(.*))?", re.DOTALL)
_LONGEST_ARGUMENT = 10_000


class Commands:
    def __init__(self, link: Link, streams: Streams) -> None:
        self._link = link
        self._streams = streams
        self._workspace = link.hub.workspace

    async def run(self, session: Session, text: str) -> bool:
        """Whether the text was one of our commands. Other text with a slash is for the agent."""
        match = _COMMAND.fullmatch(text.strip())
        if not match or (name := match[1].lower()) not in greeting.COMMANDS:
            return False
        grant = greeting.COMMANDS[name][2]
        if grant and grant not in self._link.device.grants:
            raise RipDockError("authorization.denied", f"This Device may not {grant}.")
        try:
            await self._run(session, name, (match[2] or "")[:_LONGEST_ARGUMENT])
        except (ConflictError, NotFoundError, StateError, UsageError) as error:
            await self._say(session, inert(str(error)))
        return True

    async def show(self, session: Session, approval: Approval) -> None:
        text = await question(self._workspace, approval, approval.changes)
        await self._streams.say(session.id, new_id("note"), text, approval.id)

    async def _run(self, session: Session, name: str, rest: str) -> None:
        match name:
            case "approve" | "deny":
                await self._decide(session, name == "approve", rest)
            case "undo" | "redo":
                if rest and (await self._workspace.turn(rest)).session != session.id:
                    raise UsageError("That turn is not part of this conversation.")
                await (session.undo if name == "undo" else session.redo)(rest or None)
            case "branches":
                lines = [
                    f"- `{info.name}`: {counted(info.changes, 'change')} to merge"
                    for info in await self._workspace.branches()
                ]
                await self._say(session, "\n".join(lines) or "There is no branch.")
            case "merge":
                await self._merge(session, rest)
            case "drop":
                await self._workspace.branch(rest).drop()
                await self._say(session, f"Dropped `{rest}`.")
            case "diff" if rest:
                changes = await self._workspace.branch(rest).changes()
                patch = await wording.patch(self._workspace, changes, wording.WHOLE)
                await self._say(session, patch if changes else "It has nothing to merge.")
            case "diff":
                changes = (await self._workspace.approval(session=session.id)).changes
                if not changes:
                    raise StateError("The request that is waiting changes no file.")
                await self._say(
                    session, await wording.patch(self._workspace, changes, wording.WHOLE)
                )
            case "mode":
                await self._say(session, await self._mode(session, rest.lower()))
            case _:
                known = greeting.commands(self._link.device)
                await self._say(
                    session, "\n".join(f"- {c.display}: {c.description}" for c in known)
                )

    async def _merge(self, session: Session, name: str) -> None:
        mode = greeting.mode_for(self._link.hub, self._link.device, (await session.choices())[0])
        result = await self._workspace.branch(name).merge(mode=mode)
        if result.outcome == "pending":
            await self.show(session, await self._workspace.approval(result.id))
        elif result.outcome == "discarded":
            await self._say(session, "Nothing was merged, because the mode is read-only.")
        else:
            summary = f"Merged `{name}`: {counted(len(result.changes), 'change')}."
            await self._say(session, " ".join([summary, *map(wording.quoted, result.notes)]))

    async def _decide(self, session: Session, approved: bool, rest: str) -> None:
        named = _APPROVAL_ID.fullmatch(rest)
        id, reason = (named[1], named[2] or "") if named else (None, rest)
        if approved and reason:
            raise UsageError(
                "Nothing was approved.", "Send /approve alone, or with a request's ID."
            )
        shown = [each for where, each in self._link.device.shown if where == session.id]
        # A merge is asked about in the conversation that began it, but has a session of its own.
        pending = {
            each.id: each
            for each in await self._workspace.approvals()
            if each.session == session.id or each.id in shown
        }
        # With no ID, it answers the oldest that this Device has seen, never one that came since.
        id = id or next(iter(shown or pending), None)
        if id is None:
            raise StateError("Nothing is waiting for approval.")
        if id not in pending:
            await self._forget(session, [each for each in shown if each not in pending])
            more = "Another is waiting: answer again if you mean that one." if pending else ""
            raise StateError("That request has been decided already.", more)
        if id not in shown:
            await self.show(session, pending[id])
            return
        await self._workspace.decide(id, approved=approved, reason=reason)
        await self._forget(session, [id])
        if (await self._workspace.turn(pending[id].turn)).kind != "agent":
            await self._say(session, "Approved." if approved else "Denied.")  # It has no stream.

    async def _forget(self, session: Session, approvals: list[str]) -> None:
        gone = {(session.id, approval) for approval in approvals}
        await self._link.update(shown=tuple(e for e in self._link.device.shown if e not in gone))

    async def _mode(self, session: Session, wanted: str) -> str:
        link, (current, _) = self._link, await session.choices()
        mode = next((mode for mode in greeting.MODES if mode == wanted), None)
        if wanted and not mode:
            raise UsageError(f"Choose from {', '.join(greeting.MODES)}.")
        if mode:
            is_looser = any(greeting.is_looser(mode, than) for than in (current, link.hub.mode))
            if is_looser and "loosen" not in link.device.grants:
                raise RipDockError("authorization.denied", "This Device may not loosen the mode.")
            await session.configure(mode=mode)
            if link.device.mode not in (None, mode):
                await link.update(mode=mode)  # Else the setting would undo this at the next turn.
                await link.channel.send(*greeting.catalogs(link.hub, link.device))
        return f"The mode is {greeting.mode_for(link.hub, link.device, mode or current)}."

    async def _say(self, session: Session, text: str) -> None:
        await self._streams.say(session.id, new_id("note"), text)
