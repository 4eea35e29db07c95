"""A worker takes the lease of a folder or a branch, runs its queued turns, and releases it."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from moorage.core.errors import LeaseError, StoreError
from moorage.core.records import TurnInfo
from moorage.runtime.cluster import takeover
from moorage.runtime.cluster.assembly import ClusterRuntime
from moorage.runtime.control.turn_handle import ActiveTurn

_LOOK_SECONDS = 1.0
# A `serve` node holds the lease only briefly. Any other holder requeues the workspace afterwards.
_YIELDING_SECONDS = 1.0
_RETRY_SECONDS = 0.01


class WorkspaceRunner:
    """`on_rest` is called with each turn that ends or starts to wait, and its seconds."""

    def __init__(self, runtime: ClusterRuntime, on_rest: Callable[[TurnInfo, float], None]) -> None:
        self._runtime = runtime
        self._shared = runtime.shared
        self._limits = runtime.dependencies.settings.limits
        self._on_rest = on_rest
        self._jobs = runtime.jobs
        self._alarm = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy_sessions: set[str] = set()
        self._failure: BaseException | None = None
        self._active_at = time.monotonic()
        self._is_ending = False
        self._is_interrupted = False
        self.is_outdated = False
        """The workspace's settings have changed, so what is due needs a new runtime."""

    def end(self) -> None:
        """Begin no other turn."""
        self._is_ending = True
        self._alarm.set()

    def interrupt(self) -> None:
        """Stop the running turns too, which another worker will go on with."""
        self._is_interrupted = True
        self.end()
        self._runtime.scheduler.interrupt()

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
                    await self._runtime.lease.release()
        if self._failure:
            raise self._failure

    async def _take_the_lease(self) -> bool:
        deadline = time.monotonic() + _YIELDING_SECONDS
        while not self._is_ending:
            with suppress(LeaseError):
                await self._runtime.lease.acquire(wait=0)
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
            return bool(self._busy_sessions)
        # Copied first, because a turn that ends during the query may still be in its result.
        busy = set(self._busy_sessions)
        for turn in await self._shared.due_turns() if len(busy) < self._limits.parallel else ():
            if turn.session not in busy and len(busy) < self._limits.parallel:
                busy.add(turn.session)
                self._busy_sessions.add(turn.session)
                self._spawn(self._run(turn))
        # Keep the lease while jobs run, so that the next command runs where it can reach them.
        is_idle = time.monotonic() - self._active_at > self._limits.idle
        return bool(self._tasks) or self._alarm.is_set() or (self._jobs.are_busy and not is_idle)

    async def _listen(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_SECONDS):
                await self._alarm.wait()
        self._alarm.clear()
        with suppress(StoreError):  # A lasting outage ends the lease, and so this loop.
            for number, request in await self._shared.mailbox.take():
                self._spawn(self._answer(number, request))

    async def _run(self, turn: TurnInfo) -> None:
        began = time.monotonic()
        try:
            if run := await self._take_up(turn):
                if self._is_interrupted:
                    self.interrupt()
                await run.done.wait()
            rested = await self._runtime.store.turn(turn.id)
            assert rested is not None
            if rested.state != "running" and not self.is_outdated:
                self._on_rest(rested, time.monotonic() - began)
            if run and run.error and rested.state in takeover.DUE_STATES:
                raise run.error
        finally:
            self._busy_sessions.remove(turn.session)
            self._active_at = time.monotonic()

    async def _take_up(self, turn: TurnInfo) -> ActiveTurn | None:
        dependencies = self._runtime.dependencies
        try:
            if (
                not dependencies.reread_settings
                or await dependencies.reread_settings() == dependencies.settings
            ):
                return await takeover.take_up(self._runtime, turn)
            self.is_outdated = True
            self.end()
        except (StoreError, OSError):  # Another worker, or a later try, may fare better.
            raise
        except Exception as error:
            await takeover.give_up(self._runtime, turn, error)
        return None

    async def _answer(self, number: int, request: bytes) -> None:
        await self._shared.mailbox.reply(number, await self._runtime.router.answer(request))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(self._guarded(work)))
        return task

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        """After a failure, release the lease. The queue retries the remaining turns later."""
        try:
            await work
        except Exception as error:
            self._failure = self._failure or error
            self.end()
        finally:
            self._tasks.discard(asyncio.current_task())
            self._alarm.set()
