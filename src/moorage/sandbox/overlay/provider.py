"""Keeping supervisors warm for a workspace, and replacing them when they no longer serve."""

import asyncio
import os
import sys
from dataclasses import dataclass, field
from functools import partial

from moorage.core.errors import SandboxError, StateError
from moorage.core.sandbox import BACKGROUND_JOBS, Sandbox, SandboxSpec
from moorage.core.scope import Scope
from moorage.sandbox.overlay import scratch
from moorage.sandbox.overlay.command import OverlaySandbox
from moorage.sandbox.overlay.plan import check_roots
from moorage.sandbox.overlay.warm import Warm

_CAPABILITIES = frozenset(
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


@dataclass(eq=False)
class _Site:
    """A warm sandbox and the jobs that share it. `seen` is the widest scope that it has served."""

    warm: Warm
    made_for: object
    seen: Scope
    jobs: list[Warm] = field(default_factory=list)

    def serves(self, spec: SandboxSpec, wanted: object) -> bool:
        """Limits and scope are set for each command, so any warm sandbox meets them.

        But its home and /tmp may hold copies of whatever it has been shown.
        """
        is_no_wider = self.seen == spec.scope or self.seen.shows_no_more_than(spec.scope)
        return self.made_for == wanted and is_no_wider and self.warm.link.is_idle


class OverlayProvider:
    """Serves one workspace: one command at a time, and background jobs beside it."""

    name = "overlay"
    capabilities = _CAPABILITIES

    def __init__(self) -> None:
        self._sites: list[_Site] = []
        self._acquiring = False
        self._reclaim: asyncio.TimerHandle | None = None
        self._chores: set[asyncio.Future[None]] = set()

    async def acquire(self, spec: SandboxSpec) -> Sandbox:
        if self._acquiring or any(site.warm.in_use for site in self._sites):
            raise StateError("The sandbox is running another command.", "Wait for it to end.")
        self._acquiring = True
        try:
            site = await self._site_for(spec)
            warm = site.warm
            if spec.background:
                await (warm := Warm(spec, beside=site.warm)).start(spec)
                site.jobs.append(warm)
        except OSError as error:
            raise SandboxError(
                f"The sandbox could not be made: {error}.",
                "Check that the folder exists and that MOORAGE_HOME is writable.",
            ) from error
        finally:
            self._acquiring = False
        return OverlaySandbox(warm, spec, partial(self._released, site, warm, spec.limits.idle))

    async def destroy(self) -> None:
        if self._reclaim:
            self._reclaim.cancel()
        await _close(self._take(self._sites))
        await asyncio.gather(*self._chores)

    async def _site_for(self, spec: SandboxSpec) -> _Site:
        wanted = (spec.roots, spec.scratch, spec.hidden, spec.programs, _identities(spec))
        for site in self._sites:
            if site.serves(spec, wanted):
                site.seen = spec.scope
                return site
        await _close(self._take([site for site in self._sites if not site.jobs]))
        _check_platform()
        check_roots(spec)
        site = _Site(Warm(spec), wanted, spec.scope)
        await site.warm.start(spec)
        self._sites.append(site)
        if abandoned := scratch.claim_abandoned(os.path.realpath(spec.scratch)):
            self._do_later(asyncio.get_running_loop().run_in_executor(None, _remove, abandoned))
        return site

    async def _released(self, site: _Site, warm: Warm, idle: float) -> None:
        if warm in site.jobs:
            site.jobs.remove(warm)
            await warm.close()
        if self._reclaim:
            self._reclaim.cancel()
        if self._sites:
            self._reclaim = asyncio.get_running_loop().call_later(idle, self._close_idle)

    def _close_idle(self) -> None:
        if not self._acquiring:
            idle = [site for site in self._sites if not (site.jobs or site.warm.in_use)]
            self._do_later(asyncio.create_task(_close(self._take(idle))))

    def _take(self, sites: list[_Site]) -> list[_Site]:
        self._sites = [site for site in self._sites if site not in sites]
        return sites

    def _do_later(self, chore: asyncio.Future[None]) -> None:
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)


async def _close(sites: list[_Site]) -> None:
    for site in sites:
        for warm in (*site.jobs, site.warm):
            await warm.close()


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
