"""A turn that is running in this process, and the handle through which it is watched."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from moorage.core import events
from moorage.core.errors import StateError, StoreError
from moorage.core.events import Event
from moorage.core.records import TurnInfo
from moorage.core.results import BashResult
from moorage.runtime.ledger import read_ledger
from moorage.runtime.recorder import Recorder
from moorage.runtime.stopping import StopSwitch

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


@dataclass
class Run:
    """One stretch of a turn, from its start or resumption to where it next comes to rest."""

    recorder: Recorder
    switch: StopSwitch = field(default_factory=StopSwitch)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None

    @property
    def failure(self) -> Exception:
        return self.error or StoreError("The end of the turn could not be stored.")


class Turn:
    """It runs by itself until it ends or waits for approval, whether or not anyone watches."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.id = run.recorder.turn
        self.session = run.recorder.session

    async def events(self) -> AsyncIterator[Event]:
        """The session's events from where this stretch began to where it comes to rest."""
        store, first = self._run.recorder.store, self._run.recorder.first_seq
        # A session's first turn brings `session.started` with it, so a reader can count from 1.
        after = 0 if first == 2 else first - 1
        while True:
            was_done = self._run.done.is_set()
            page = await store.read_events(self.session, after, limit=PAGE)
            for event in page:
                is_last = event.turn == self.id and event.type in _RESTING
                if is_last:
                    await self._run.done.wait()
                yield event
                if is_last:
                    return
            if page:
                after = page[-1].seq
            elif was_done:
                raise self._run.failure
            else:
                await store.wait_for_events(self.session, after)

    async def wait(self) -> TurnInfo:
        await self._run.done.wait()
        info = await self._run.recorder.store.turn(self.id)
        if info is None or (info.state == "running" and self._run.error):
            raise self._run.failure
        return info

    async def result(self) -> BashResult:
        """Wait for a turn that is a single command, and return its result."""
        await self._run.done.wait()
        if self._run.error:
            raise self._run.error
        execution = self._run.recorder.ledger.execution
        if execution is None or execution.started.call:
            raise StateError(f"Turn {self.id} is an agent's turn, not a single command.")
        if execution.finished is None:  # It was stopped while it waited for another command.
            store, info = self._run.recorder.store, await self.wait()
            execution = (await read_ledger(store, info)).execution or execution
        return execution.result()

    def cancel(self) -> None:
        """Stop at the next safe point. A running command is ended and its changes are dropped."""
        self._run.switch.throw("cancelled")
