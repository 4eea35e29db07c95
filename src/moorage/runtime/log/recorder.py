"""Writing a turn's events."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from moorage.core.events import (
    Event,
    EventData,
    MessageQueued,
    OutputDelta,
    OutputTail,
    SessionUpdated,
    TextDelta,
)
from moorage.core.results import Mode, stricter
from moorage.core.store import Commit, FileUpdate, Moment, WorkspaceStore
from moorage.runtime.applier import applier_of
from moorage.runtime.lease import SharedLease
from moorage.runtime.log.turn_state import TurnProgress

Delta = TextDelta | OutputDelta | OutputTail

_DELTA_INTERVAL = 0.025


@dataclass
class Recorder:
    """Writes one turn's events, and keeps `progress` up to date with them."""

    store: WorkspaceStore
    lease: SharedLease
    session: str
    turn: str
    mode: Mode
    folder: WorkspaceStore | None = None
    """If the turn is on a branch, `store` has the files of that, and this has the folder's."""
    progress: TurnProgress = field(default_factory=TurnProgress)
    first_seq: int = 0
    """Of the first event stored through this recorder."""
    last_seq: int = 0
    _mode_read_through: int = field(default=0, init=False)
    _first_mode: Mode = field(init=False)

    def __post_init__(self) -> None:
        self._first_mode = self.mode

    async def record(
        self,
        *payloads: EventData,
        blobs: Mapping[str, bytes] | None = None,
    ) -> list[Event]:
        async with self.lease.held(within_turn=True):
            stored = await self.store.commit(Commit(self.session, self.turn, payloads, blobs))
            return self._follow(stored)

    async def apply(
        self,
        update: FileUpdate,
        since: Moment | None,
        *payloads: EventData,
        blobs: Mapping[str, bytes] | None = None,
    ) -> list[Event]:
        """Change the files and record that, or else raise `NotAppliedError` and do neither.

        Needs the commit lock and the lease.
        """
        commit = Commit(self.session, self.turn, payloads, blobs, update)
        return self._follow(await applier_of(self.store).apply(commit, since))

    async def queued_messages(self) -> int:
        """How many wait to be delivered. They are the only events that others add to a turn."""
        progress, own = self.progress, self.last_seq
        after = progress.read_through or self.first_seq
        found = await self.store.read_events(
            self.session, after, turn=self.turn, types=[MessageQueued.type]
        )
        progress.queued_messages += len(found)
        progress.read_through = max(after, own, *(event.seq for event in found))
        return progress.queued_messages

    async def follow_the_mode(self) -> None:
        """Take up the session's newest mode, but none that is looser than the turn's first."""
        if not (after := self._mode_read_through):
            if (turn := await self.store.turn(self.turn)) is None:
                return
            after = turn.first_seq
        self._mode_read_through = max(after, self.last_seq)
        if chosen := await mode_chosen_since(self.store, self.session, after):
            self.mode = stricter(self._first_mode, chosen)

    def _follow(self, stored: list[Event]) -> list[Event]:
        self.first_seq = self.first_seq or stored[0].seq
        self.last_seq = stored[-1].seq
        for event in stored:
            self.progress.add(event.data)
        return stored


async def mode_chosen_since(store: WorkspaceStore, session: str, seq: int) -> Mode | None:
    for event in reversed(await store.read_events(session, seq, types=[SessionUpdated.type])):
        if isinstance(event.data, SessionUpdated) and event.data.mode:
            return event.data.mode
    return None


class DeltaBuffer:
    """Stores streamed text in the background, joining the pieces that arrive close together."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._runs: list[tuple[Delta, list[str]]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._storing: asyncio.Task[object] | None = None

    def add(self, kind: Delta, text: str) -> None:
        """`kind` is the delta with no text."""
        if not text:
            return
        if self._runs and self._runs[-1][0] == kind:
            self._runs[-1][1].append(text)
        else:
            self._runs.append((kind, [text]))
        self._schedule()

    async def drain(self) -> list[Delta]:
        """Stop, and hand back what is not stored yet so that it can join the next commit."""
        if self._timer:
            self._timer.cancel()
        if self._storing:
            await self._storing
        return self._take()

    def _schedule(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_DELTA_INTERVAL, self._store)

    def _store(self) -> None:
        self._timer = None
        if self._storing and not self._storing.done():
            self._schedule()
        elif not (self._storing and self._storing.exception()):  # `drain` raises a failure.
            self._storing = asyncio.create_task(self._recorder.record(*self._take()))

    def _take(self) -> list[Delta]:
        runs, self._runs = self._runs, []
        return [replace(kind, text="".join(pieces)) for kind, pieces in runs]
