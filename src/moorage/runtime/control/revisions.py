"""Undo, redo, restore and apply: changing the files from the history, with no command run."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from moorage.core import events
from moorage.core.errors import StateError, UsageError
from moorage.core.records import OPEN_STATES, TurnInfo, new_id
from moorage.core.results import Revision
from moorage.core.store import (
    BlobBatch,
    Commit,
    FileUpdate,
    JournalKind,
    NotAppliedError,
    WorkspaceStore,
)
from moorage.core.text import listed
from moorage.core.text_merge import Keep
from moorage.runtime.applier import applier_of
from moorage.runtime.branches.registry import Branches
from moorage.runtime.control.scheduler import Scheduler
from moorage.runtime.history.approving import prepare
from moorage.runtime.history.journal import entries_since, find_turn, turn_to_redo, turn_to_undo
from moorage.runtime.history.kept import KeptChanges, find_kept, find_pending
from moorage.runtime.history.refusals import refusal
from moorage.runtime.history.reverting import Reverter
from moorage.runtime.history.selection import Selection
from moorage.runtime.log.external_effects import lasting_effects
from moorage.runtime.log.recovery import halt
from moorage.runtime.log.tool_results import describe_changes
from moorage.runtime.policy.build_output import FindOutput

T = TypeVar("T")
R = TypeVar("R", events.EffectsUndone, events.EffectsRedone)


@dataclass
class Revisions:
    """With a `session`, only that session's turns count. A `dry_run` only works out the result."""

    store: WorkspaceStore
    branches: Branches
    scheduler: Scheduler
    find_output: FindOutput
    checkpoint_wrapped: Callable[[WorkspaceStore, str | None], Awaitable[None]]

    async def within(
        self, session: str | None, branch: str | None = None, turn: str | None = None
    ) -> "Revisions":
        """For the files that the turn worked on, or else the session, or else the branch."""
        name = await self.branch_of(session, branch, turn)
        return replace(self, store=await self.branches.store_for(None, name))

    async def branch_of(
        self, session: str | None, branch: str | None, turn: str | None
    ) -> str | None:
        if turn is None:
            return await self.branches.name_for(session) if session else branch
        name = (await find_turn(self.store, turn)).branch
        if branch not in (None, name):
            raise UsageError(f"Turn {turn} is not on the branch {branch}.", "Nothing was changed.")
        return name

    async def undo(
        self, session: str | None, id: str | None, selection: Selection, dry_run: bool = False
    ) -> events.EffectsUndone:
        async def work() -> events.EffectsUndone:
            named = await (
                find_turn(self.store, id) if id is not None else turn_to_undo(self.store, session)
            )
            if named is None:
                effects = await lasting_effects(self.store, session, "")
                remark = f"These outside effects remain: {listed(effects[::-1])}."
                raise StateError("There is nothing to undo.", remark if effects else "")
            async with self._at_rest([named]) as [turn]:
                reverter = self._reverter("undo", selection.keep)
                changes, left, notes, is_partial = await reverter.undo(turn, selection)
                outside = tuple(await lasting_effects(self.store, session, turn.started_at))
                undone = events.EffectsUndone(turn.id, changes, left, outside, notes, is_partial)
                return undone if dry_run else await self._reverse(turn, undone, reverter.blobs)

        if id is None and not dry_run:
            await self.checkpoint_wrapped(self.store, session)
        return await self._exclusively("undo", work)

    async def redo(
        self, session: str | None, id: str | None, keep: Keep | None
    ) -> events.EffectsRedone:
        async def work() -> events.EffectsRedone:
            named = await (
                find_turn(self.store, id) if id is not None else turn_to_redo(self.store, session)
            )
            if named is None:
                raise StateError("There is nothing to redo.")
            async with self._at_rest([named]) as [turn]:
                reverter = self._reverter("redo", keep)
                redone = events.EffectsRedone(turn.id, *await reverter.redo(turn))
                return await self._reverse(turn, redone, reverter.blobs)

        return await self._exclusively("redo", work)

    async def restore(
        self, session: str | None, id: str, keep: Keep | None, dry_run: bool
    ) -> Revision:
        async def work() -> Revision:
            target = await find_turn(self.store, id)
            entries = await entries_since(self.store, target, session)
            ids = {entry.turn for entry in entries}
            later = [turn for turn in await self.store.turns(states=OPEN_STATES) if turn.id in ids]
            async with self._at_rest(later) as still_open:
                reverter = self._reverter("restore", keep)
                changes, left, notes, _ = await reverter.restore(entries)
                if not changes:
                    remark = f"Left as they were: {listed([*left])}." if left else ""
                    raise StateError(f"There is nothing to revert since turn {id}.", remark)
                outside = await lasting_effects(self.store, session, target.started_at)
                notes += (f"These outside effects remain: {listed(outside)}.",) if outside else ()
                if dry_run:
                    return Revision(None, changes, left, notes)
                await self._cancel(still_open)
                home, revision = session or target.session, Revision(None, changes, left, notes)
                told = f"The user reverted the turns after {target.title!r}"
                note = events.NoteAdded(f"{told}: {describe_changes(changes)}")
                started = await self._opening(home, "restore", id)
                revision = await self._new_turn(home, started, revision, note, reverter.blobs)
            for other in sorted({entry.session for entry in entries} - {home}):
                await self.store.commit(Commit(other, None, [note]))
            return revision

        return await self._exclusively("restore", work)

    async def apply(self, id: str, selection: Selection, dry_run: bool) -> Revision:
        kept = await self.to_apply(id, dry_run)
        return await (await self.within(kept.session))._apply(kept, selection, dry_run)

    async def to_apply(self, id: str, dry_run: bool) -> KeptChanges:
        pending = await find_pending(self.store, id) if dry_run else None
        return pending or await find_kept(self.store, id)

    async def _apply(self, kept: KeptChanges, selection: Selection, dry_run: bool) -> Revision:
        async def work() -> Revision:
            turn = await find_turn(self.store, kept.turn)
            ready = await prepare(
                self.store, self.find_output, turn, kept.changes, selection, raced=kept.raced
            )
            if not ready.changes:
                how = "keeps the current side" if ready.left else "already has these changes"
                raise StateError(f"There is nothing to apply: the folder {how}.")
            revision = Revision(None, ready.changes, ready.left, ready.notes)
            if dry_run:
                return revision
            told = "The user applied changes of an earlier command after all"
            note = events.NoteAdded(f"{told}: {describe_changes(ready.changes)}")
            started = await self._opening(kept.session, "apply", kept.id)
            return await self._new_turn(kept.session, started, revision, note, ready.blobs)

        return await self._exclusively("apply", work)

    def _reverter(self, verb: str, keep: Keep | None) -> Reverter:
        return Reverter(self.store, self.find_output, self.store.blob_batch(), verb, keep)

    async def _exclusively(self, verb: str, work: Callable[[], Awaitable[T]]) -> T:
        try:
            return await self.scheduler.write(work, changes_files=True)
        except NotAppliedError as error:
            raise refusal(verb, error) from error

    @asynccontextmanager
    async def _at_rest(self, turns: Sequence[TurnInfo]) -> AsyncIterator[list[TurnInfo]]:
        """Keep the turns from going on, and give their records as they are by then."""
        async with AsyncExitStack() as locks:
            for session in sorted({turn.session for turn in turns}):
                await locks.enter_async_context(self.scheduler.session_lock(session))
            turns = [await find_turn(self.store, turn.id) for turn in turns]
            for turn in turns:
                if turn.state == "running" and self.scheduler.is_running(turn):
                    remedy = "Wait for it, or cancel it."
                    raise StateError(f"Turn {turn.id} is still running.", remedy)
            yield turns

    async def _cancel(self, turns: Iterable[TurnInfo]) -> None:
        """A turn that waits for approval cannot go on from files that were taken back."""
        for turn in turns:
            await halt(self.store, turn.id, events.TurnCancelled())

    async def _reverse(self, turn: TurnInfo, reversal: R, blobs: BlobBatch) -> R:
        await self._cancel([turn])
        kind: JournalKind = "undo" if isinstance(reversal, events.EffectsUndone) else "redo"
        update = FileUpdate(turn.id, kind, reversal.changes, 0)
        commit = Commit(turn.session, None, [reversal], blobs.held, update)
        event = (await applier_of(self.store).apply(commit, None))[0]
        assert isinstance(event.data, type(reversal))
        return event.data

    async def _opening(self, session: str, kind: events.TurnKind, id: str) -> events.TurnStarted:
        info = await self.store.session(session)
        assert info is not None
        return events.TurnStarted(kind, f"{kind} {id}", info.mode)

    async def _new_turn(
        self,
        session: str,
        started: events.TurnStarted,
        revision: Revision,
        note: events.NoteAdded,
        blobs: BlobBatch,
    ) -> Revision:
        turn, changes = new_id("t"), revision.changes
        report = events.EffectsReported(new_id("x"), "applied", changes, notes=revision.notes)
        update = FileUpdate(turn, "restore" if started.kind == "restore" else "command", changes, 0)
        payloads: list[events.EventData] = [started, report, note, events.TurnCompleted()]
        commit = Commit(session, turn, payloads, blobs.held, update)
        stored = (await applier_of(self.store).apply(commit, None))[1].data
        assert isinstance(stored, events.EffectsReported)
        return Revision(turn, changes, revision.left, stored.notes)
