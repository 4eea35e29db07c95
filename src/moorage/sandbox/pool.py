"""A pool that keeps a workspace's sandboxes running between commands, and replaces stale ones."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Protocol

from moorage.core.errors import SandboxError, StateError
from moorage.core.sandbox import Sandbox, SandboxSpec
from moorage.core.scope import Scope
from moorage.sandbox import scratch
from moorage.sandbox.paths import is_within
from moorage.sandbox.self_check import prove

OnRelease = Callable[[], Awaitable[None]]

_IDLE_BRANCHES = 4
"""How many unused sandboxes of other branches stay warm when one more is started."""


class WarmSandbox(Protocol):
    """What lasts from one command to the next, and is shared by those that run at once."""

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
    layers: Mapping[str, str]
    seen: Scope
    users: int = 0
    commands: int = 0
    """Those of its users that are not background jobs."""

    def serves(self, spec: SandboxSpec, wanted: object) -> bool:
        """Limits and scope are set for each command, so any warm sandbox meets them.

        But its home and /tmp may hold copies of whatever it has been shown, and a command
        that is running could read what one with a wider scope puts there.
        """
        is_no_wider = self.seen == spec.scope or (
            not self.commands and self.seen.shows_no_more_than(spec.scope)
        )
        return (
            (self.made_for, self.layers) == (wanted, spec.layers)
            and is_no_wider
            and self.warm.is_sound
        )

    @contextmanager
    def used_for(self, spec: SandboxSpec) -> Iterator[None]:
        self.users += 1
        self.commands += not spec.background
        try:
            yield
        finally:
            self.users -= 1
            self.commands -= not spec.background


class WarmProvider(ABC):
    """Serves one workspace. Its caller limits how many commands run at once."""

    name: str

    def __init__(self) -> None:
        self._kept: list[_Kept] = []
        self._commands = 0
        self._finding = asyncio.Lock()
        self._is_proven = False
        self._reclaim: asyncio.TimerHandle | None = None
        self._chores: set[asyncio.Future[None]] = set()

    @abstractmethod
    async def _start(self, spec: SandboxSpec) -> WarmSandbox: ...

    async def acquire(self, spec: SandboxSpec) -> Sandbox:
        if self._commands and not spec.parallel:
            raise StateError("The sandbox is running another command.", "Wait for it to end.")
        try:
            with ExitStack() as use:
                self._commands += not spec.background
                use.callback(self._end_command, spec)
                async with self._finding:
                    kept = await self._find_or_start(spec)
                    use.enter_context(kept.used_for(spec))
                sandbox = await kept.warm.open(spec, lambda: _end(lasting_use))
                lasting_use = use.pop_all()
        except OSError as error:
            raise SandboxError(
                f"The sandbox could not be made: {error}.",
                "Check that the folder exists and that MOORAGE_HOME is writable.",
            ) from error
        return sandbox

    async def destroy(self) -> None:
        if self._reclaim:
            self._reclaim.cancel()
        await _close(self._take(self._kept))
        await asyncio.gather(*self._chores)

    async def _find_or_start(self, spec: SandboxSpec) -> _Kept:
        given = (spec.programs, spec.variables, spec.shown)
        wanted = (spec.roots, spec.scratch, spec.hidden, given, _identities(spec))
        for kept in self._kept:
            if kept.serves(spec, wanted):
                kept.seen = spec.scope
                return kept
        unused = [kept for kept in self._kept if not kept.users]
        spared = [kept for kept in unused if kept.layers != spec.layers][-_IDLE_BRANCHES:]
        await _close(self._take([kept for kept in unused if kept not in spared]))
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
        self._kept.append(kept := _Kept(warm, wanted, spec.layers, spec.scope))
        if abandoned := scratch.claim_abandoned(area):
            self._do_later(asyncio.get_running_loop().run_in_executor(None, _remove, abandoned))
        return kept

    def _end_command(self, spec: SandboxSpec) -> None:
        self._commands -= not spec.background
        if self._reclaim:
            self._reclaim.cancel()
        if self._kept:
            self._reclaim = asyncio.get_running_loop().call_later(spec.limits.idle, self._on_idle)

    def _on_idle(self) -> None:
        if not self._commands:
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
    statuses += map(os.stat, spec.layers.values())
    return [(each.st_dev, each.st_ino, each.st_mode, each.st_uid) for each in statuses]


async def _end(use: ExitStack) -> None:
    use.close()


async def _close(taken: list[_Kept]) -> None:
    for kept in taken:
        await kept.warm.close()


def _remove(claims: list[scratch.Claim]) -> None:
    for claim in claims:
        claim.remove()
