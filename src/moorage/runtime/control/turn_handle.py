"""The handle through which a turn is watched, whether it runs in this process or on a worker."""

import asyncio
from collections.abc import AsyncIterator, Callable

from msgspec import Struct

from moorage.core import events
from moorage.core.errors import StateError, StoreError
from moorage.core.events import CallAnswered, Event
from moorage.core.records import TurnInfo
from moorage.core.results import BashResult
from moorage.core.store import WorkspaceStore
from moorage.runtime.cancellation import CancelToken
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.turn_state import Execution, read_progress

PAGE = 500
_RESTING = frozenset(
    kind.type
    for kind in (
        events.TurnWaiting,
        events.TurnInterrupted,
        events.TurnCompleted,
        events.TurnFailed,
        events.TurnCancelled,
    )
)


class TurnSegment(Struct, frozen=True):
    """A turn from its start or resumption until it next ends, waits or is interrupted."""

    session: str
    turn: str
    first_seq: int
    run: "ActiveTurn | None" = None
    """If it runs in this process."""


class ActiveTurn:
    """A segment that runs in this process."""

    def __init__(self, recorder: Recorder) -> None:
        self.id = recorder.turn
        self.recorder = recorder
        self.token = CancelToken()
        self.done = asyncio.Event()
        self.error: Exception | None = None

    @property
    def segment(self) -> TurnSegment:
        return TurnSegment(self.recorder.session, self.recorder.turn, self.recorder.first_seq, self)

    @property
    def failure(self) -> Exception:
        return self.error or StoreError("The end of the turn could not be stored.")


class Turn:
    """It runs by itself until it ends or waits for approval, whether or not anyone watches."""

    def __init__(
        self, store: WorkspaceStore, segment: TurnSegment, cancel: Callable[[], object]
    ) -> None:
        self.id = segment.turn
        self.session = segment.session
        self._store = store
        self._first_seq = segment.first_seq
        self._run = segment.run
        self._cancel = cancel

    async def events(self) -> AsyncIterator[Event]:
        """The session's events from here until the turn ends, waits or is interrupted."""
        store, run = self._store, self._run
        # A session's first turn brings `session.started` with it, so a reader can count from 1.
        after = 0 if self._first_seq == 2 else self._first_seq - 1
        while True:
            was_done = run and run.done.is_set()
            page = await store.read_events(self.session, after, limit=PAGE)
            for event in page:
                is_last = event.turn == self.id and event.type in _RESTING
                if is_last and run:
                    await run.done.wait()
                yield event
                if is_last:
                    return
            if page:
                after = page[-1].seq
            elif run and was_done:
                raise run.failure
            else:
                await store.wait_for_events(self.session, after)

    async def wait(self) -> TurnInfo:
        if run := self._run:
            await run.done.wait()
        else:
            async for _ in self.events():
                pass
        info = await self._store.turn(self.id)
        if run and (info is None or (info.state == "running" and run.error)):
            raise run.failure
        assert info is not None
        return info

    async def result(self) -> BashResult:
        """Wait for a turn that is a single command, and return its result."""
        return (await self._execution()).result()

    async def answer(self) -> CallAnswered:
        """`result`, as Moorage's own agent would be told it: output, changes and decisions."""
        from moorage.runtime.log.tool_results import answer

        return answer(await self._execution(), (await self.wait()).mode)

    def cancel(self) -> None:
        """Stop at the next safe point. A running command is ended and its changes are dropped."""
        self._cancel()

    async def _execution(self) -> Execution:
        execution = None
        if run := self._run:
            await run.done.wait()
            if run.error:
                raise run.error
            execution = run.recorder.progress.execution
        if not (execution and execution.finished):  # It ran elsewhere, or was stopped first.
            execution = (await read_progress(self._store, await self.wait())).execution
        if execution is None or execution.started.call:
            raise StateError(f"Turn {self.id} is not a single command that has run.")
        return execution
