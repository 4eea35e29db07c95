"""One hold of a workspace's lease by a worker: run what is due, one turn at a time, and leave."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from moorage.core.cluster import SharedWorkspace
from moorage.core.errors import LeaseError, StoreError
from moorage.core.records import TurnInfo
from moorage.runtime.cluster import takeover
from moorage.runtime.control import router
from moorage.runtime.control.scheduler import Engine
from moorage.runtime.control.turn_handle import ActiveTurn

_LOOK_SECONDS = 1.0
_YIELDING_SECONDS = 1.0  # A front has the lease for moments. Any other holder schedules us again.
_RETRY_SECONDS = 0.01


class WorkspaceRunner:
    """`on_rest` is told of each turn that comes to rest, and how many seconds that took."""

    def __init__(
        self, engine: Engine, shared: SharedWorkspace, on_rest: Callable[[TurnInfo, float], None]
    ) -> None:
        self._engine = engine
        self._shared = shared
        self._on_rest = on_rest
        self._jobs = engine.transactions.jobs
        self._alarm = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn: asyncio.Task[None] | None = None
        self._failure: BaseException | None = None
        self._active_at = time.monotonic()
        self._is_ending = False
        self._is_interrupted = False
        self.is_outdated = False
        """The workspace's settings have changed, so what is due needs a new engine."""

    def end(self) -> None:
        """Begin no other turn."""
        self._is_ending = True
        self._alarm.set()

    def interrupt(self) -> None:
        """Stop the running turn too, which another worker will go on with."""
        self._is_interrupted = True
        self.end()
        for run in self._engine.runs.values():
            run.token.cancel("interrupted")

    async def work(self) -> None:
        with self._shared.mailbox.listening() as self._alarm:
            if not await self._take_the_lease():
                return
            losing = asyncio.create_task(self._stop_if_replaced())
            try:
                while await self._has_work():
                    await self._listen()
            except BaseException:
                self.interrupt()
                raise
            finally:
                await asyncio.gather(*self._tasks, return_exceptions=True)
                try:
                    await self._jobs.close()
                finally:
                    losing.cancel()
                    await self._engine.lease.release()
        if self._failure:
            raise self._failure

    async def _take_the_lease(self) -> bool:
        deadline = time.monotonic() + _YIELDING_SECONDS
        while not self._is_ending:
            with suppress(LeaseError):
                await self._engine.lease.acquire(wait=0)
                return True
            if time.monotonic() > deadline or await self._shared.is_with_a_worker():
                break
            await asyncio.sleep(_RETRY_SECONDS)
        return False

    async def _stop_if_replaced(self) -> None:
        await self._shared.wait_for_loss()
        self._failure = self._failure or LeaseError("The lease ran out or went to another worker.")
        self.interrupt()

    async def _has_work(self) -> bool:
        if self._is_ending:
            return bool(self._turn)
        if self._turn is None:
            for turn in (await self._shared.due_turns())[:1]:
                self._turn = self._spawn(self._run(turn))
        # The session's next command has to find its background jobs, so they keep us here.
        is_idle = time.monotonic() - self._active_at > self._engine.limits.idle
        return bool(self._tasks) or self._alarm.is_set() or (self._jobs.are_busy and not is_idle)

    async def _listen(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_SECONDS):
                await self._alarm.wait()
        self._alarm.clear()
        with suppress(StoreError):  # If that lasts, the lease is lost.
            for number, request in await self._shared.mailbox.take():
                self._spawn(self._answer(number, request))

    async def _run(self, turn: TurnInfo) -> None:
        began = time.monotonic()
        try:
            if run := await self._take_up(turn):
                if self._is_interrupted:
                    self.interrupt()
                await run.done.wait()
            rested = await self._engine.store.turn(turn.id)
            assert rested is not None
            if rested.state != "running" and not self.is_outdated:
                self._on_rest(rested, time.monotonic() - began)
            if run and run.error and rested.state in takeover.DUE_STATES:
                raise run.error
        finally:
            self._turn, self._active_at = None, time.monotonic()

    async def _take_up(self, turn: TurnInfo) -> ActiveTurn | None:
        dependencies = self._engine.dependencies
        try:
            if (
                not dependencies.reread_settings
                or await dependencies.reread_settings() == dependencies.settings
            ):
                return await takeover.take_up(self._engine, turn)
            self.is_outdated = True
            self.end()
        except (StoreError, OSError):  # Another worker, or a later try, may fare better.
            raise
        except Exception as error:
            await takeover.give_up(self._engine, turn, error)
        return None

    async def _answer(self, number: int, request: bytes) -> None:
        await self._shared.mailbox.reply(number, await router.answer(self._engine, request))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(self._guarded(work)))
        return task

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        """A failure ends the shift. What is still due is scheduled again, after a pause."""
        try:
            await work
        except Exception as error:
            self._failure = self._failure or error
            self.end()
        finally:
            self._tasks.discard(asyncio.current_task())
            self._alarm.set()
