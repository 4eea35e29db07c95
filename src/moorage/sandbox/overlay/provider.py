"""The overlay provider, and its supervisors."""

import asyncio
import os
import sys

from moorage.core.errors import SandboxError
from moorage.core.sandbox import (
    BACKGROUND_JOBS,
    BRANCHES,
    ENVIRONMENT,
    PARALLEL_COMMANDS,
    WRAPPED_PROGRAMS,
    Sandbox,
    SandboxSpec,
)
from moorage.sandbox.overlay.command import OverlaySandbox
from moorage.sandbox.overlay.instance import Instance
from moorage.sandbox.overlay.plan import HOME
from moorage.sandbox.pool import OnRelease, WarmProvider, WarmSandbox, check_outside_roots


class OverlayProvider(WarmProvider):
    name = "overlay"
    capabilities = frozenset(
        {
            "filesystem-isolation",
            "network-isolation",
            "process-isolation",
            "resource-limits",
            "path-scope",
            "real-paths",
            BACKGROUND_JOBS,
            BRANCHES,
            ENVIRONMENT,
            PARALLEL_COMMANDS,
            WRAPPED_PROGRAMS,
        }
    )

    async def _start(self, spec: SandboxSpec) -> WarmSandbox:
        if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
            raise SandboxError(
                "The overlay sandbox needs Linux on x86_64 or aarch64.",
                "Use the mirror sandbox, or a Linux virtual machine.",
            )
        check_outside_roots(spec, HOME, "/run", "/dev", "/proc")
        await (first := Instance(spec)).start()
        return _Supervisors(first)


class _Supervisors:
    """One for each command or job that runs. They share the first one's network, home and /tmp.

    A command's is kept for the next command. A job's ends with the job.
    """

    def __init__(self, first: Instance) -> None:
        self.directory = first.claim.path
        self._first = first
        self._others: set[Instance] = set()
        self._idle = [first]

    @property
    def is_sound(self) -> bool:
        return self._first not in self._idle or self._first.link.is_idle

    async def open(self, spec: SandboxSpec, on_release: OnRelease) -> Sandbox:
        instance = None if spec.background else await self._take_idle()
        taken = instance or await self._start_another(spec)

        async def released() -> None:
            if spec.background:
                await self._discard(taken)
            else:
                self._idle.append(taken)
            await on_release()

        if spec.background and spec.wrapped:
            from moorage.sandbox.overlay.program import ProgramSandbox

            return ProgramSandbox(taken, spec, released)
        return OverlaySandbox(taken, spec, released)

    async def close(self) -> None:
        await asyncio.gather(*(instance.close() for instance in self._others))
        await self._first.close()

    async def _take_idle(self) -> Instance | None:
        while self._idle:
            if (instance := self._idle.pop()) is self._first or instance.link.is_idle:
                return instance
            await self._discard(instance)
        return None

    async def _start_another(self, spec: SandboxSpec) -> Instance:
        await (instance := Instance(spec, beside=self._first)).start()
        self._others.add(instance)
        return instance

    async def _discard(self, instance: Instance) -> None:
        self._others.discard(instance)
        await instance.close()
