"""The sandbox's `history`, with which an agent goes back to before one of its own commands."""

from dataclasses import dataclass
from functools import partial

from moorage.core import events
from moorage.core.effects import Step, steps_of
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.store import BlobBatch, JournalEntry, NotAppliedError, WorkspaceStore
from moorage.core.text import inert_line
from moorage.runtime.egress.programs import Caller, Reply
from moorage.runtime.history.journal import is_own_work
from moorage.runtime.history.refusals import refusal
from moorage.runtime.history.reverting import Reverter
from moorage.runtime.log.tool_results import describe_changes
from moorage.runtime.policy.build_output import FindOutput

_USAGE = """\
history           List this session's commands that changed files.
history revert N  Revert command N and all later ones. Run nothing else with it.
"""
_LISTED = 50
_COMMAND_LENGTH = 200


@dataclass
class HistoryProgram:
    store: WorkspaceStore
    find_output: FindOutput

    async def run(self, caller: Caller, arguments: list[str]) -> Reply:
        store = self.store
        journal = await store.journal(session=caller.session)
        numbered = dict(enumerate(filter(is_own_work, journal), start=1))
        match arguments:
            case [] | ["list"]:
                return Reply((await _listing(store, caller.session, numbered) + _USAGE).encode())
            case ["revert", number] if caller.questions:
                if (entry := numbered.get(int(number) if _is_number(number) else 0)) is None:
                    raise NotFoundError(f"There is no command {inert_line(number)} in `history`.")
                caller.reverts.append(partial(self._steps, entry))
                return Reply(b"The files are reverted when this command ends.\n")
            case ["revert", _]:
                raise UsageError("A background job cannot revert anything.")
            case ["-h" | "--help" | "help"]:
                return Reply(_USAGE.encode())
        raise UsageError(f"Usage:\n{_USAGE}")

    async def _steps(self, first: JournalEntry, blobs: BlobBatch) -> list[Step]:
        store = self.store
        entries = await store.journal(session=first.session, after=first.number - 1)
        try:
            reverted = await Reverter(store, self.find_output, blobs, "revert", None).restore(
                entries
            )
        except NotAppliedError as error:
            raise refusal("revert", error) from error
        return [*steps_of(reverted.changes)]


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


async def _listing(store: WorkspaceStore, session: str, numbered: dict[int, JournalEntry]) -> str:
    """An entry does not name its command, but it follows from that command's report."""
    kinds = [
        kind.type for kind in (events.TurnStarted, events.CommandStarted, events.EffectsReported)
    ]
    reports: dict[str | None, list[tuple[str, set[str]]]] = {}
    texts: dict[str | None, str] = {}
    for event in await store.read_events(session, types=kinds):
        match data := event.data:
            case events.TurnStarted(input=text) | events.CommandStarted(command=text):
                texts[event.turn] = text
            case events.EffectsReported(outcome="applied"):
                labels = {change.label for change in data.changes}
                reports.setdefault(event.turn, []).append((texts[event.turn], labels))
    lines = []
    for number, entry in numbered.items():
        text, waiting = "", reports.get(entry.turn, [])
        while waiting and not text:
            candidate, labels = waiting.pop(0)
            text = candidate if any(change.label in labels for change in entry.changes) else ""
        command = inert_line(text[:_COMMAND_LENGTH])
        lines.append(f"{number}  {command}\n    {describe_changes(entry.changes)}\n")
    return "".join(lines[-_LISTED:]) or "No command has changed a file yet.\n"
