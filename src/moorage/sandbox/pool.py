"""Keeping sandboxes warm for a workspace, and replacing them when they no longer serve."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from moorage.core.errors import SandboxError, StateError
from moorage.core.sandbox import Sandbox, SandboxSpec
from moorage.core.scope import Scope
from moorage.sandbox import scratch
from moorage.sandbox.paths import is_within
from moorage.sandbox.self_check import prove

OnRelease = Callable[[], Awaitable[None]]


class WarmSandbox(Protocol):
    """What lasts from one command to the next, and is shared with background jobs."""

    @property
    def directory(self) -> str:
        """Its own place on the host, which no command may see."""

    @property
    def is_sound(self) -> bool: ...

    async def open(self, spec: SandboxSpec, on_release: OnRelease) -> Sandbox: ...

    async def close(self) -> None: ...


@dataclass(eq=False)
class _Kept:
    """`seen` is the widest scope that it has served."""

    warm: WarmSandbox
    made_for: object
    seen: Scope
    users: int = 0

    def serves(self, spec: SandboxSpec, wanted: object) -> bool:
        """Limits and scope are set for each command, so any warm sandbox meets them.

        But its home and /tmp may hold copies of whatever it has been shown.
        """
        is_no_wider = self.seen == spec.scope or self.seen.shows_no_more_than(spec.scope)
        return self.made_for == wanted and is_no_wider and self.warm.is_sound


class WarmProvider(ABC):
    """Serves one workspace: one command at a time, and background jobs beside it."""

    name: str

    def __init__(self) -> None:
        self._kept: list[_Kept] = []
        self._is_busy = False
        self._is_proven = False
        self._reclaim: asyncio.TimerHandle | None = None
        self._chores: set[asyncio.Future[None]] = set()

    @abstractmethod
    async def _start(self, spec: SandboxSpec) -> WarmSandbox: ...

    async def acquire(self, spec: SandboxSpec) -> Sandbox:
        if self._is_busy:
            raise StateError("The sandbox is running another command.", "Wait for it to end.")
        self._is_busy = True
        try:
            kept = await self._find_or_start(spec)
            sandbox = await kept.warm.open(spec, partial(self._released, kept, spec))
        except BaseException as error:
            self._is_busy = False
            if not isinstance(error, OSError):
                raise
            raise SandboxError(
                f"The sandbox could not be made: {error}.",
                "Check that the folder exists and that MOORAGE_HOME is writable.",
            ) from error
        kept.users += 1
        self._is_busy = not spec.background
        return sandbox

    async def destroy(self) -> None:
        if self._reclaim:
            self._reclaim.cancel()
        await _close(self._take(self._kept))
        await asyncio.gather(*self._chores)

    async def _find_or_start(self, spec: SandboxSpec) -> _Kept:
        wanted = (spec.roots, spec.scratch, spec.hidden, spec.programs, _identities(spec))
        for kept in self._kept:
            if kept.serves(spec, wanted):
                kept.seen = spec.scope
                return kept
        await _close(self._take_unused())
        await asyncio.gather(*self._chores)
        area = os.path.realpath(spec.scratch)
        check_outside_roots(spec, area)
        warm = await self._start(spec)
        try:
            if not self._is_proven:
                await prove(self.name, warm.open, spec, warm.directory)
                self._is_proven = True
        except BaseException:
            await warm.close()
            raise
        self._kept.append(kept := _Kept(warm, wanted, spec.scope))
        if abandoned := scratch.claim_abandoned(area):
            self._do_later(asyncio.get_running_loop().run_in_executor(None, _remove, abandoned))
        return kept

    async def _released(self, kept: _Kept, spec: SandboxSpec) -> None:
        kept.users -= 1
        self._is_busy &= spec.background
        if self._reclaim:
            self._reclaim.cancel()
        if self._kept:
            self._reclaim = asyncio.get_running_loop().call_later(spec.limits.idle, self._on_idle)

    def _on_idle(self) -> None:
        if not self._is_busy:
            self._do_later(asyncio.create_task(_close(self._take_unused())))

    def _take_unused(self) -> list[_Kept]:
        return self._take([kept for kept in self._kept if not kept.users])

    def _take(self, taken: list[_Kept]) -> list[_Kept]:
        self._kept = [kept for kept in self._kept if kept not in taken]
        return taken

    def _do_later(self, chore: asyncio.Future[None]) -> None:
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)


def check_outside_roots(spec: SandboxSpec, *places: str) -> None:
    for root in (os.path.realpath(root.path) for root in spec.roots):
        for own in places:
            if is_within(own, root):
                raise SandboxError(
                    f"The sandbox's own files ({own}) would lie inside {root}.",
                    "Open a narrower folder, and keep MOORAGE_HOME outside it.",
                )


def _identities(spec: SandboxSpec) -> list[tuple[int, ...]]:
    """A warm sandbox holds on to each root itself, and would miss one being replaced."""
    statuses = [os.stat(root.path) for root in spec.roots]
    return [(each.st_dev, each.st_ino, each.st_mode, each.st_uid) for each in statuses]


async def _close(taken: list[_Kept]) -> None:
    for kept in taken:
        await kept.warm.close()


def _remove(claims: list[scratch.Claim]) -> None:
    for claim in claims:
        claim.remove()
