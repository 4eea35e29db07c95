"""Keeping one supervisor warm for a workspace, and replacing it when it no longer serves."""

import asyncio
import os
import sys

from moorage.core.errors import SandboxError, StateError
from moorage.core.sandbox import Sandbox, SandboxSpec
from moorage.sandbox.overlay import scratch
from moorage.sandbox.overlay.command import OverlaySandbox, Warm
from moorage.sandbox.overlay.link import Link
from moorage.sandbox.overlay.plan import check_roots, make_plan

_CAPABILITIES = frozenset(
    {"filesystem-isolation", "network-isolation", "process-isolation", "real-paths"}
)


class OverlayProvider:
    """Serves one workspace, one command at a time."""

    name = "overlay"
    capabilities = _CAPABILITIES

    def __init__(self) -> None:
        self._warm: Warm | None = None
        self._made_for: object = None
        self._acquiring = False
        self._sweep: asyncio.Future[None] | None = None

    async def acquire(self, spec: SandboxSpec) -> Sandbox:
        if self._acquiring or (self._warm and self._warm.in_use):
            raise StateError("The sandbox is running another command.", "Wait for it to end.")
        self._acquiring = True
        try:
            wanted = (spec, _identities(spec))
            if self._warm is None or wanted != self._made_for or not self._warm.link.is_idle:
                await self.destroy()
                self._warm, self._made_for = await self._start(spec), wanted
        except OSError as error:
            raise SandboxError(
                f"The sandbox could not be made: {error}.",
                "Check that the folder exists and that MOORAGE_HOME is writable.",
            ) from error
        finally:
            self._acquiring = False
        return OverlaySandbox(self._warm, spec.roots)

    async def destroy(self) -> None:
        warm, self._warm = self._warm, None
        sweep, self._sweep = self._sweep, None
        if warm:
            await warm.close()
        if sweep:
            await sweep

    async def _start(self, spec: SandboxSpec) -> Warm:
        _check_platform()
        area = os.path.realpath(spec.scratch)
        check_roots(spec)
        claim = scratch.claim_new(area)
        try:
            warm = Warm(Link(claim.lock), claim)
        except BaseException:
            claim.remove()
            raise
        try:
            warm.link.send(make_plan(spec, claim.path).as_message())
            if abandoned := scratch.claim_abandoned(area):
                self._sweep = asyncio.get_running_loop().run_in_executor(None, _remove, abandoned)
            await warm.next_offer()
        except BaseException:
            await warm.close()
            raise
        return warm


def _identities(spec: SandboxSpec) -> list[tuple[int, ...]]:
    """A warm sandbox holds on to each root itself, and would miss one being replaced."""
    statuses = [os.stat(root.path) for root in spec.roots]
    return [(each.st_dev, each.st_ino, each.st_mode, each.st_uid) for each in statuses]


def _check_platform() -> None:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
        raise SandboxError(
            "The overlay sandbox needs Linux on x86_64 or aarch64.",
            "Run Moorage in a Linux virtual machine.",
        )


def _remove(claims: list[scratch.Claim]) -> None:
    for claim in claims:
        claim.remove()
