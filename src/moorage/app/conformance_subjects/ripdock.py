"""Moorage's own Runtime in a scratch home, with every hook that the RipDock suite can use."""

import io
import logging
import ssl
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace
from starlette.types import ASGIApp

from moorage.app.devices import open_registry, ripdock_folder
from moorage.app.opening import open_workspace
from moorage.conformance.ripdock.runtime.agent import PROMPTS, PromptedModel
from moorage.conformance.ripdock.runtime.target import HOOKS, Target
from moorage.conformance.ripdock.tamper import Tamper
from moorage.core.settings import Settings
from moorage.gateways.listener import Address, listening
from moorage.gateways.ripdock.application import LISTENER_OPTIONS, keep_paths_out_of_logs
from moorage.gateways.ripdock.certificate import own_certificate
from moorage.gateways.ripdock.service import RipDockOptions, ripdock_service
from moorage.gateways.ripdock.trust.limits import Limits
from moorage.gateways.ripdock.trust.operator import Operator
from moorage.protocols.ripdock import encode
from moorage.protocols.ripdock.admission import SCOPES


class _OwnRuntime:
    """Its methods are the hooks."""

    def __init__(self, scratch: Path, tamper: Tamper | None) -> None:
        self._home, self._folder = scratch / "home", scratch / "folder"
        self._folder.mkdir()
        self._memory: dict[str, Any] = {}
        self._wrap: Callable[[ASGIApp], ASGIApp] = lambda app: (
            tamper.around(app, self._memory) if tamper else app
        )
        self._port = 0
        self.log = io.StringIO()
        self.running = AsyncExitStack()

    async def restart(self) -> str:
        await self.running.aclose()
        enter, home = self.running.enter_async_context, self._home
        self._workspace = workspace = await enter(
            open_workspace(self._folder, model=PromptedModel(), home=home, settings=Settings())
        )
        self._registry = await enter(open_registry(home))
        self._operator, options = Operator(self._registry), RipDockOptions(ports=(self._port,))
        self.service = await enter(
            ripdock_service(
                self._registry, workspace, "auto", ripdock_folder(home), options, self._wrap
            )
        )
        self._port = urlsplit(self.service.url).port or 0
        return ""

    async def approve(self, device: str) -> str:
        return (await self._operator.approve(device)).state

    async def reject(self, device: str) -> str:
        return (await self._operator.reject(device)).state

    async def revoke(self, device: str) -> str:
        return (await self._operator.revoke(device)).state

    async def scopes(self, device: str, scopes: str) -> str:
        return (
            await self._operator.permit(device, [s for s in SCOPES if s in scopes.split()], None)
        ).state

    async def code(self) -> str:
        return encode((await self._operator.invite(self.service.listener)).payload)

    async def lifetime(self, name: str, seconds: str) -> str:
        value: Any = getattr(Limits(), name) if seconds == "default" else float(seconds)
        await self._registry.set_limits(replace(await self._registry.limits(), **{name: value}))
        return ""

    async def initiate(self, conversation: str) -> str:
        await (await self._workspace.session(conversation)).start(PROMPTS["say"])
        return ""

    async def action(self) -> str:
        return "reset"

    async def logs(self) -> str:
        return self.log.getvalue() + str(self._memory.get("log", ""))


@asynccontextmanager
async def own_runtime(tamper: Tamper | None = None) -> AsyncIterator[Target]:
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="moorage-ripdock-"))
        runtime = _OwnRuntime(Path(scratch), tamper)
        logging.getLogger().addHandler(handler := logging.StreamHandler(runtime.log))
        stack.callback(logging.getLogger().removeHandler, handler)
        stack.push_async_callback(runtime.running.aclose)
        await runtime.restart()
        tls = ssl.create_default_context(cafile=runtime.service.certificate)
        hooks = {name: getattr(runtime, name) for name in HOOKS if hasattr(runtime, name)}
        yield Target(runtime.service.url, tls, hooks, PROMPTS)


@asynccontextmanager
async def tls_listener(app: ASGIApp, folder: Path) -> AsyncIterator[tuple[str, Path]]:
    """Serves the kit's fake Runtime on loopback. Gives its URL and its certificate."""
    keep_paths_out_of_logs()
    tls = own_certificate(folder)
    async with listening(app, Address(tls=tls), **LISTENER_OPTIONS) as url:
        yield url, tls.certificate
