"""The overlay provider, and its supervisors."""

import os
import sys

from moorage.core.errors import SandboxError
from moorage.core.sandbox import BACKGROUND_JOBS, Sandbox, SandboxSpec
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
    """One for commands, and one more for each background job."""

    def __init__(self, first: Instance) -> None:
        self.directory = first.claim.path
        self._first = first
        self._jobs: set[Instance] = set()

    @property
    def is_sound(self) -> bool:
        return self._first.link.is_idle

    async def open(self, spec: SandboxSpec, on_release: OnRelease) -> Sandbox:
        if not spec.background:
            return OverlaySandbox(self._first, spec, on_release)
        await (warm := Instance(spec, beside=self._first)).start()
        self._jobs.add(warm)

        async def end_job() -> None:
            await warm.close()
            self._jobs.discard(warm)
            await on_release()

        return OverlaySandbox(warm, spec, end_job)

    async def close(self) -> None:
        for warm in (*self._jobs, self._first):
            await warm.close()
