"""What the sockets of one server share, and the watch that ends those with no more right."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from moorage.core.errors import MoorageError
from moorage.core.results import Mode
from moorage.gateways.ripdock.channel import Channel
from moorage.gateways.ripdock.trust.devices import Device
from moorage.gateways.ripdock.trust.limits import Throttle
from moorage.gateways.ripdock.trust.registry import Registry
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.admission import not_resumed
from moorage.protocols.ripdock.errors import NORMAL, POLICY_VIOLATION, REPLACED, RipDockError
from moorage.runtime.workspace import Workspace

_ROUND_SECONDS = 0.5
_SERVICE_RESTART = 1012

log = logging.getLogger("moorage.ripdock")


@dataclass
class Hub:
    """`mode` is that of new sessions. `base_path` goes before every route."""

    registry: Registry
    workspace: Workspace
    mode: Mode
    base_path: str = ""
    public_url: str | None = None
    links: dict[str, "Link"] = field(default_factory=dict)
    throttle: Throttle = field(default_factory=Throttle)

    @property
    def runtime_id(self) -> str:
        return self.registry.identity.runtime_id

    def tell(self, device: str, message: m.Message) -> None:
        if link := self.links.get(device):
            link.spawn(link.channel.send(message))

    async def watch(self) -> None:
        """Look at each Device that changes, and at all of them now and then, as time passes."""
        revision, next_round = 0, 0.0
        while True:
            changed: list[str] = []
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_ROUND_SECONDS):
                        revision, changed = await self.registry.store.changes(revision)
                if time.monotonic() >= next_round:
                    changed, next_round = list(self.links), time.monotonic() + _ROUND_SECONDS
                for id in changed:
                    if link := self.links.get(id):
                        await link.is_current()
            except MoorageError as error:
                log.warning("Could not check the connected Devices: %s", error)
                await asyncio.sleep(1)

    async def follow(self, find_workspace: Callable[[], Awaitable[Workspace]]) -> None:
        """Take up the workspace anew once it has been given another folder."""
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            with suppress(MoorageError):  # It has no folder just now, as each request will find.
                if (current := await find_workspace()) is not self.workspace:
                    self.workspace = current
                    for link in [*self.links.values()]:
                        link.channel.close(_SERVICE_RESTART)  # The Device then connects again.


class Link:
    """A socket that has resumed. `url` is the base URL by which the Device reached it."""

    def __init__(self, hub: Hub, channel: Channel, device: Device, url: str) -> None:
        self.hub = hub
        self.channel = channel
        self.device = device
        self.url = url
        self.abilities: m.Abilities | None = None
        self._attachment = device.attachment
        self._session_id = device.session_id
        self._tasks: set[asyncio.Task[None]] = set()

    async def is_current(self) -> bool:
        """Read the Device's record afresh, and close the socket if it has lost its right."""
        registry, now = self.hub.registry, time.time()
        device, limits = await registry.store.device(self.device.id), await registry.limits()
        try:
            if device is None or not device.attachment:
                raise not_resumed("runtimeRevokedDevice")
            device.check_trust(limits, now)
        except RipDockError as error:
            self.channel.close(POLICY_VIOLATION, last=expiry(self._session_id, error))
            return False
        if device.attachment != self._attachment:
            self.channel.close(NORMAL, REPLACED)
            return False
        self.device = device
        if now - device.seen_at > min(limits.idle / 4, 60):  # To be connected is not to be idle.
            await self.update(seen_at=now)
        return self.channel.is_open

    async def update(self, **members: Any) -> None:
        change = self.hub.registry.store.change
        self.device = await change(self.device.id, lambda d: d and replace(d, **members)) or (
            self.device
        )

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """It ends with the socket. If it fails, so does the socket, and the Device comes back."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def end(self) -> None:
        if self.hub.links.get(self.device.id) is self:
            del self.hub.links[self.device.id]
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A Device's connection failed", exc_info=error)
            self.channel.close(1011)


def expiry(session_id: str, error: RipDockError) -> m.SessionExpired:
    return m.SessionExpired(session_id, "session.expired", "Pair again.", error.security)
