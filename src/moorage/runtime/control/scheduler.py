"""Running a workspace's turns as tasks, and seeing each to a recorded end."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec import Struct

from moorage.core import events
from moorage.core.errors import MoorageError, OutageError, StateError, StoreError
from moorage.core.records import TurnInfo
from moorage.core.store import WorkspaceStore
from moorage.core.tasks import shielded
from moorage.core.text import valid_text
from moorage.core.turn_locks import Message
from moorage.runtime.cancellation import Stopped
from moorage.runtime.control.turn_handle import ActiveTurn
from moorage.runtime.deployment import Deployment
from moorage.runtime.lease import SharedLease
from moorage.runtime.log.recovery import Halt, halt
from moorage.runtime.transaction.file_access import FileAccess

T = TypeVar("T")
Action = Callable[[], Awaitable[object]]


async def _nothing() -> None:
    pass


class Opening(Struct, frozen=True):
    """How a turn starts or goes on again.

    `record` stores the first events, with the lease and, if it `changes_files`, the commit lock.
    `follow_up` comes next, without them, and the caller waits for both.
    """

    record: Action
    follow_up: Action = _nothing
    changes_files: bool = False


class Scheduler:
    def __init__(
        self, store: WorkspaceStore, deployment: Deployment, lease: SharedLease, files: FileAccess
    ) -> None:
        self.active: dict[str, ActiveTurn] = {}
        self._store = store
        self._deployment = deployment
        self._lease = lease
        self._files = files
        self._tasks: set[asyncio.Task[Any]] = set()
        self._session_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.is_closed = False

    @property
    def is_idle(self) -> bool:
        return not self._tasks

    def is_running(self, turn: TurnInfo) -> bool:
        """Here or elsewhere. Needs the lease."""
        return turn.id in self.active or self._deployment.is_running(turn)

    def session_lock(self, session: str) -> asyncio.Lock:
        """Held, within the lease, around any look at a session's turns that leads to a change."""
        return self._session_locks.setdefault(session, asyncio.Lock())

    async def write(self, work: Callable[[], Awaitable[T]], *, changes_files: bool = False) -> T:
        """Do `work` under the locks. Once begun, it ends even if the caller is cancelled."""
        locks = await self._lock(changes_files)

        async def locked() -> T:
            async with locks:
                return await work()

        return await shielded(self.keep(locked()))

    async def accept(self, session: str, opening: Opening) -> None:
        """Open a turn that a worker will run."""

        async def open_turn() -> None:
            async with self.session_lock(session):
                await opening.record()
                await opening.follow_up()

        await self.write(open_turn, changes_files=opening.changes_files)

    async def launch(self, turn: ActiveTurn, opening: Opening, work: Action) -> None:
        """Return once the turn is open. `work` goes on by itself."""
        await self._deployment.prepare_turn()
        locks = await self._lock(opening.changes_files)
        opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        task = self.keep(self._drive(turn, locks, opening, opened, work))
        task.add_done_callback(lambda _: turn.done.set())
        try:
            await opened
        except asyncio.CancelledError:
            turn.token.cancel("cancelled")
            raise

    def keep(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run it as a task that `close` waits for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def interrupt(self) -> None:
        """Stop the running turns in such a way that they can be resumed."""
        for turn in self.active.values():
            turn.token.cancel("interrupted")

    async def close(self) -> None:
        self.is_closed = True
        self.interrupt()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _locks(self, changes_files: bool) -> AbstractAsyncContextManager[None]:
        return self._files.exclusive() if changes_files else self._lease.held()

    async def _lock(self, changes_files: bool) -> AsyncExitStack:
        """Wait in the caller's task, which can be cancelled, for locks that another will free."""
        if self.is_closed:
            raise StateError("The workspace is closed.", "Open it again.")
        await (locks := AsyncExitStack()).enter_async_context(self._locks(changes_files))
        return locks

    async def _drive(
        self,
        turn: ActiveTurn,
        locks: AsyncExitStack,
        opening: Opening,
        opened: asyncio.Future[None],
        work: Action,
    ) -> None:
        async with AsyncExitStack() as while_running:
            try:
                async with locks, self.session_lock(turn.recorder.session):
                    await self._show_life(turn, while_running)
                    await opening.record()
                    self.active[turn.id] = turn
                    while_running.callback(self._forget, turn)
                    await locks.aclose()
                    await opening.follow_up()
            except Exception as error:
                if not opened.cancelled():
                    opened.set_exception(error)
                return
            if not opened.cancelled():
                opened.set_result(None)
            if self.is_closed:
                turn.token.cancel("interrupted")
            try:
                await work()
            except Exception as error:
                turn.error = None if isinstance(error, Stopped) else error
                await self._halt(turn, ending_for(error))

    async def _show_life(self, turn: ActiveTurn, while_running: AsyncExitStack) -> None:
        if self._deployment.turns_keep_the_lease:
            await while_running.enter_async_context(self._lease.held())
        on_message = partial(self._receive, turn)
        while_running.enter_context(self._deployment.sign_of_life(turn.id, on_message))

    def _receive(self, turn: ActiveTurn, message: Message) -> None:
        if message is None:
            turn.token.cancel("cancelled")
        else:
            self.keep(self._deployment.approvals.answer(message))

    def _forget(self, turn: ActiveTurn) -> None:
        if self.active.get(turn.id) is turn:
            del self.active[turn.id]

    async def _halt(self, turn: ActiveTurn, ending: Halt) -> None:
        # After a store's failure a commit may be half applied, which hides any later event.
        changes_files = isinstance(turn.error, StoreError)
        try:
            async with self._locks(changes_files):
                await halt(self._store, turn.id, ending)
        except (StoreError, StateError) as error:
            # The turn stays on record as running, and the next holder of the lease recovers it.
            turn.error = turn.error or error


def ending_for(error: Exception) -> Halt:
    if isinstance(error, Stopped):
        return events.TurnCancelled() if error.kind == "cancelled" else events.TurnInterrupted()
    if isinstance(error, OutageError):
        return events.TurnInterrupted()
    if isinstance(error, MoorageError):
        return events.TurnFailed(error.code, valid_text(str(error)))
    return events.TurnFailed("internal", valid_text(f"Internal error: {error!r}"))
