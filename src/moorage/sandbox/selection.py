"""Using the best provider that works on this machine."""

import asyncio
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from moorage.core.effects import Root
from moorage.core.errors import SandboxError
from moorage.core.progress import Progress, ProgressSink
from moorage.core.sandbox import Sandbox, SandboxProvider, SandboxSpec
from moorage.sandbox.overlay import OverlayProvider
from moorage.sandbox.scratch import claim_abandoned

if TYPE_CHECKING:
    from moorage.core.wrapping import LiveView


def _mirror() -> SandboxProvider:
    from moorage.sandbox.mirror import MirrorProvider

    return MirrorProvider()


BUILT_IN: dict[str, Callable[[], SandboxProvider]] = {"overlay": OverlayProvider, "mirror": _mirror}
"""Best first."""


def abandoned_views(scratch: str, roots: Sequence[Root]) -> "list[LiveView]":
    """What wrapped programs had not saved when their Moorage process died."""
    if not (claims := os.path.isdir(scratch) and claim_abandoned(scratch, unsaved=True)):
        return []
    from moorage.sandbox.overlay.live.view import recovered

    return [view for claim in claims if (view := recovered(claim, roots))]


class BestProvider:
    """The first candidate that starts and passes its self-check, from the first command on."""

    def __init__(
        self, candidates: Sequence[Callable[[], SandboxProvider]], on_progress: ProgressSink
    ) -> None:
        self._candidates = candidates
        self._on_progress = on_progress
        self._provider = candidates[0]()
        self._is_chosen = False
        self._choosing = asyncio.Lock()

    @property
    def name(self) -> str:
        return self._provider.name

    @property
    def capabilities(self) -> frozenset[str]:
        return self._provider.capabilities

    async def acquire(self, spec: SandboxSpec) -> Sandbox:
        async with self._choosing:
            if not self._is_chosen:
                return await self._choose(spec)
        return await self._provider.acquire(spec)

    async def destroy(self) -> None:
        await self._provider.destroy()

    async def _choose(self, spec: SandboxSpec) -> Sandbox:
        refusals: dict[str, SandboxError] = {}
        for make in self._candidates:
            self._provider = make()
            try:
                sandbox = await self._provider.acquire(spec)
            except SandboxError as error:
                refusals[self.name] = error
                await self._provider.destroy()
                continue
            self._is_chosen = True
            if refusals:
                notice = f"Using the {self.name} sandbox, as {' and '.join(refusals)} cannot run"
                self._on_progress(Progress(f"{notice} here. `moorage doctor` says why."))
            return sandbox
        reasons = "".join(f"\n  {name}: {error}" for name, error in refusals.items())
        raise SandboxError(f"No sandbox works here, so nothing was run.{reasons}")
