"""Running a workspace's turns as tasks, under its lease, and seeing each to a recorded end."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from moorage.core import events
from moorage.core.documents import FolderDocuments
from moorage.core.errors import MoorageError, OutageError, StateError, StoreError, UsageError
from moorage.core.model import ModelAdapter
from moorage.core.records import TurnInfo
from moorage.core.text import valid_text
from moorage.runtime.cancellation import Stopped
from moorage.runtime.control.turn_handle import ActiveTurn
from moorage.runtime.dependencies import Dependencies
from moorage.runtime.egress.programs import Caller, Reply
from moorage.runtime.lease import SharedLease
from moorage.runtime.log.conversation import Conversation
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.log.recovery import Halt, halt, recover
from moorage.runtime.policy.rules import RuleBook, SavedRules
from moorage.runtime.transaction.manager import Transactions

if TYPE_CHECKING:
    from moorage.runtime.egress.connectors.access import Connectors

T = TypeVar("T")

_REMEMBERED_CONVERSATIONS = 256


class Engine:
    def __init__(self, dependencies: Dependencies) -> None:
        self.dependencies = dependencies
        self.store = dependencies.store
        self.limits = dependencies.settings.limits
        self.shared = shared = dependencies.shared
        self.notes = shared.notes if shared else FolderDocuments(Path(dependencies.store.scratch))
        self.lease = SharedLease(
            dependencies.store,
            self._recover,
            self.limits.lease_wait,
            dependencies.on_progress,
            shared,
        )
        # In a cluster no machine's settings are seen by all, so the workspace keeps its own rules.
        self.saved_rules = SavedRules(self.notes)
        save = self.saved_rules.add if shared else dependencies.save_rules
        self.transactions = Transactions(
            dependencies,
            RuleBook(dependencies.settings, dependencies.store.roots[0].place, save),
            self.lease,
            self.notes,
        )
        self.transactions.gateway.programs["connector"] = self._run_connector
        self.transactions.broker.on_approved["connector"] = self._send_approved
        self.runs: dict[str, ActiveTurn] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._models: dict[str | None, ModelAdapter] = {}
        self._conversations: dict[str, Conversation] = {}
        self._session_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._is_closed = False

    @cached_property
    def connectors(self) -> "Connectors":
        from moorage.runtime.egress.connectors.access import Connectors

        dependencies = self.dependencies
        return Connectors(
            self.store,
            self.lease,
            dependencies.open_connectors,
            dependencies.settings.mode,
            self.notes,
        )

    @property
    def leaves_turns_to_workers(self) -> bool:
        """If so, starting a turn only stores its first events, and `takeover` does the rest."""
        return self.shared is not None and self.shared.role != "alone"

    @property
    def is_idle(self) -> bool:
        return not (self._tasks or self.transactions.jobs.are_busy)

    def refresh_rules(self) -> None:
        """Take in what other machines have saved or dropped."""
        if self.shared:
            self.transactions.rules.adopt(self.saved_rules.all())

    async def refresh_settings(self) -> None:
        """A front outlives many changes of them, and every front must give the same answers."""
        if (
            self.shared
            and self.shared.role == "front"
            and (reread := self.dependencies.reread_settings)
        ):
            with suppress(UsageError):  # The turn will say so.
                self.dependencies = replace(self.dependencies, settings=await reread())

    def is_running(self, turn: TurnInfo) -> bool:
        """Here, or as soon as a worker comes. Needs the lease."""
        return turn.id in self.runs or (self.shared is not None and turn.state == "running")

    def model(self, name: str | None) -> ModelAdapter:
        if name not in self._models:
            model = self.dependencies.open_model(name)
            self._models[name] = self._models.setdefault(model.name, model)
        return self._models[name]

    async def conversation(self, session: str) -> Conversation:
        conversation = self._conversations.pop(session, None)
        if conversation is None:
            info = await self.store.session(session)
            conversation = Conversation(session, info.context_from if info else 1)
        self._conversations[session] = conversation
        if len(self._conversations) > _REMEMBERED_CONVERSATIONS:
            del self._conversations[next(iter(self._conversations))]
        return conversation

    def session_lock(self, session: str) -> asyncio.Lock:
        """Held around any look at a session's turns that leads to a change of them."""
        return self._session_locks.setdefault(session, asyncio.Lock())

    async def write(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do `work` under the lease. Once begun, it ends even if the caller is cancelled."""
        await self._acquire()
        return await asyncio.shield(self._spawn(work()))

    async def launch(
        self,
        run: ActiveTurn,
        begin: Callable[[], Awaitable[None]],
        work: Callable[[], Awaitable[None]],
    ) -> None:
        """Return once `begin` has stored the run's first events. `work` goes on by itself."""
        if self.shared:
            if self.shared.role == "alone" and (fault := self.dependencies.settings_fault):
                raise fault
            await asyncio.to_thread(self.refresh_rules)
        await self._acquire()
        begun: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        task = self._spawn(self._drive(run, begin, work, begun))
        task.add_done_callback(lambda _: run.done.set())
        try:
            await begun
        except asyncio.CancelledError:
            run.token.cancel("cancelled")
            raise

    def keep(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run it as a task that `close` waits for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        """Running turns stop as `interrupted`, so that they can be resumed."""
        if self._is_closed:
            return
        self._is_closed = True
        for run in self.runs.values():
            run.token.cancel("interrupted")
        try:
            while self._tasks:
                await asyncio.wait(self._tasks)
            await self.transactions.close(self.dependencies.on_progress)
            await self.dependencies.provider.destroy()
            if "connectors" in vars(self):
                await self.connectors.aclose()
            for model in {id(model): model for model in self._models.values()}.values():
                await model.aclose()
        finally:
            await self.store.close()

    async def _run_connector(self, caller: Caller, words: list[str]) -> Reply:
        from moorage.runtime.egress.connectors.program import run

        return await run(self.connectors, caller, words)

    async def _send_approved(self, recorder: Recorder, asked: events.ApprovalRequested) -> None:
        from moorage.runtime.egress.connectors.writes import send_approved

        await send_approved(self.connectors, recorder, asked)

    async def _acquire(self) -> None:
        if self._is_closed:
            raise StateError("The workspace is closed.", "Open it again.")
        await self.lease.acquire()

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """The task takes over the caller's hold on the lease."""

        async def leased() -> T:
            try:
                return await work
            finally:
                await self.lease.release()

        return self.keep(leased())

    async def _drive(
        self,
        run: ActiveTurn,
        begin: Callable[[], Awaitable[None]],
        work: Callable[[], Awaitable[None]],
        begun: asyncio.Future[None],
    ) -> None:
        turn = run.recorder.turn
        try:
            async with self.session_lock(run.recorder.session):
                await begin()
                self.runs[turn] = run
        except Exception as error:
            if not begun.cancelled():
                begun.set_exception(error)
            return
        if not begun.cancelled():
            begun.set_result(None)
        if self._is_closed:
            run.token.cancel("interrupted")
        try:
            await work()
        except Exception as error:
            run.error = None if isinstance(error, Stopped) else error
            await self._halt(run, ending_for(error))
        finally:
            if self.runs.get(turn) is run:
                del self.runs[turn]

    async def _halt(self, run: ActiveTurn, ending: Halt) -> None:
        stop = partial(halt, self.store, run.recorder.turn, ending)
        try:
            if isinstance(run.error, StoreError):
                # A commit may stand half applied, and its events are unseen until that is mended.
                async with self.transactions.exclusive():
                    await stop()
            else:
                await stop()
        except StoreError as error:
            # The turn stays on record as running, and the next holder of the lease recovers it.
            run.error = run.error or error

    async def _recover(self) -> None:
        async with self.transactions.exclusive():
            await recover(self.store, await self.shared.due_turns() if self.shared else ())


def ending_for(error: Exception) -> Halt:
    if isinstance(error, Stopped):
        return events.TurnCancelled() if error.kind == "cancelled" else events.TurnInterrupted()
    if isinstance(error, OutageError):
        return events.TurnInterrupted()
    if isinstance(error, MoorageError):
        return events.TurnFailed(error.code, valid_text(str(error)))
    return events.TurnFailed("internal", valid_text(f"Internal error: {error!r}"))
