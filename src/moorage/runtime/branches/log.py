"""Reading and extending one branch's entries, which lie in the logs of its sessions."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from moorage.core import events
from moorage.core.effects import Change, changes_of, steps_of
from moorage.core.events import BranchChanged, BranchEntryKind, Event
from moorage.core.store import Commit, WorkspaceStore
from moorage.core.turn_locks import open_lock_file
from moorage.runtime.branches.state import BranchState
from moorage.runtime.history.journal import Place, place_of
from moorage.runtime.history.stored_steps import without_owners

_NUMBER_SIZE = 8


class BranchLog:
    """Unless the store `is_shared` between machines, the file `head` has the newest entry's number,
    so that a process can tell without a query that what it remembers is still true."""

    def __init__(self, store: WorkspaceStore, name: str, *, is_shared: bool) -> None:
        self.name = name
        self.directory = f"{store.scratch}/branch-{hashlib.sha256(name.encode()).hexdigest()[:24]}"
        self.merge_states: tuple[object, ...] = ()
        """All that the state depends on, apart from the entries."""
        self._store = store
        self._head = None if is_shared else f"{self.directory}/head"
        self._state: BranchState | None = None

    async def state(self) -> BranchState:
        known = self._state
        is_current = known and self._head and self._read_head() == known.number
        if known and is_current and await self._merge_states(known) == self.merge_states:
            return known
        self._state = state = await self._load()
        return state

    async def locked_state(self) -> BranchState:
        """With the commit lock no entry is on its way, so `head` can be put right."""
        state = await self.state()
        if self._head and self._read_head() != state.number:
            self._write_head(state.number)
        return state

    async def append(
        self,
        commit: Commit,
        kind: BranchEntryKind,
        turn: str | None = None,
        changes: Sequence[Change] = (),
        *,
        position: int = 0,
    ) -> list[Event]:
        """Store a commit with a new entry among its events. Needs the sole right to the files."""
        state = await self.state()
        entry = self.next_entry(state, kind, turn, changes)
        payloads = [*commit.payloads[:position], entry, *commit.payloads[position:]]
        stored = await self._store.commit(replace(commit, payloads=payloads, files=None))
        if state.number < entry.number:  # Unless a reader has loaded it meanwhile.
            state.add(entry, commit.session, stored[0].at)
        self._write_head(entry.number)
        return stored

    def next_entry(
        self, state: BranchState, kind: BranchEntryKind, turn: str | None, changes: Sequence[Change]
    ) -> BranchChanged:
        """Until `head` is written again, every process then reads the branch from the log."""
        self._write_head(0)
        return BranchChanged(self.name, state.number + 1, kind, turn, [*changes])

    def _read_head(self) -> int | None:
        with suppress(FileNotFoundError), open(self._head or "", "rb", 0) as file:
            return int.from_bytes(file.read(_NUMBER_SIZE)) or None
        return None

    def _write_head(self, number: int) -> None:
        if self._head:
            descriptor = open_lock_file(self._head)
            try:
                os.pwrite(descriptor, number.to_bytes(_NUMBER_SIZE), 0)
            finally:
                os.close(descriptor)

    async def _merge_states(self, state: BranchState) -> tuple[object, ...]:
        turns = [await self._store.turn(id) for id in state.merges]
        return tuple(turn and (turn.state, turn.undone) for turn in turns)

    async def _load(self) -> BranchState:
        found: list[tuple[BranchChanged, Event]] = []
        for info in await self._store.sessions():
            if self.name in (info.branch, info.merges):
                for event in await self._store.read_events(info.id, types=[BranchChanged.type]):
                    if isinstance(event.data, BranchChanged) and event.data.branch == self.name:
                        found.append((await self._trusted(event.data, event), event))
        state, merge_states = BranchState(), []
        for entry, event in sorted(found, key=lambda pair: pair[0].number):
            unmerged = None
            if entry.kind == "merge":
                turn = await self._store.turn(entry.turn or "")
                merge_states.append(turn and (turn.state, turn.undone))
                unmerged = None if turn is None or turn.undone else await self._denied(event)
            state.add(entry, event.session, event.at, unmerged)
        self.merge_states = tuple(merge_states)
        return state

    async def _trusted(self, entry: BranchChanged, event: Event) -> BranchChanged:
        if event.seq > await self._store.imported_through(event.session):
            return entry
        return replace(entry, changes=changes_of(without_owners(steps_of(entry.changes))[0]))

    async def _denied(self, merge: Event) -> set[Place] | None:
        """The paths of a merge that were not approved, or `None` if none of it is applied."""
        kinds = [events.CommandFinished.type, events.EffectsReported.type]
        denied, is_applied = set[Place](), False
        for event in await self._store.read_events(merge.session, turn=merge.turn, types=kinds):
            if isinstance(data := event.data, events.CommandFinished):
                is_applied = data.outcome in ("applied", "unchanged")
            elif isinstance(data, events.EffectsReported):
                # An approval that changed no file cannot be undone, so the branch keeps its work.
                is_applied = data.outcome == "applied" and bool(data.changes)
                if data.outcome == "discarded":
                    denied.update(map(place_of, steps_of(data.changes)))
        return denied if is_applied else None
