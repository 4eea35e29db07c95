"""Moorage's connectors, put together as the subject of the conformance suite."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any

from moorage.app.assembly import Assembly
from moorage.app.cluster import shared_cabinet
from moorage.app.conformance_subjects.harness import trial_cluster
from moorage.connectors.declaration import audience_of
from moorage.connectors.documents import Document
from moorage.connectors.library import Library
from moorage.connectors.reading import read_declaration
from moorage.connectors.registry import Registry
from moorage.core.events import EffectsUndone, Event
from moorage.core.progress import ignore_progress
from moorage.core.results import BashResult, Mode
from moorage.core.settings import Settings
from moorage.runtime.workspace import Workspace


class ExaminedHarness:
    workspace: Workspace

    def __init__(self, assembly: Assembly, stack: AsyncExitStack) -> None:
        self.home = assembly.home
        self._assembly = assembly
        self._stack = stack
        self._shared = shared_cabinet(assembly.cluster, must_seal=True)
        self._registry = Registry(self.home, use_keyring=False, shared=self._shared)

    async def enter(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.workspace = await self._assembly.workspace(await self._assembly.catalog.attach(folder))
        self._stack.push_async_callback(self.workspace.close)

    async def add(self, declaration: dict[str, Any], *, allow_private: bool) -> None:
        read = read_declaration(Document("The declaration", declaration))
        self._registry.add(read, allow_private=allow_private)

    async def set_secret(self, name: str, value: str, connector: str) -> None:
        audience = audience_of(self._registry.get(connector).declaration)
        self._registry.set_secret(name, value, audience)

    async def verify(self, name: str) -> None:
        async with aclosing(Library(self.home, {}, shared=self._shared)) as library:
            await (await library.open(name)).verify()

    async def attach(self, name: str, session: str | None, tools: Sequence[str] | None) -> None:
        await self.workspace.connectors.attach(name, session=session, tools=tools)

    async def detach(self, name: str) -> None:
        self.workspace.connectors.detach(name)

    async def new_session(self, mode: Mode) -> str:
        return (await self.workspace.new_session(mode=mode)).id

    async def bash(self, session: str, command: str) -> BashResult:
        return await (await self.workspace.session(session)).bash(command)

    async def decide(self, approval: str, approved: bool) -> None:
        await (await self.workspace.decide(approval, approved=approved)).wait()

    async def events(self, session: str) -> list[Event]:
        return [event async for event in (await self.workspace.session(session)).events()]

    async def undo(self) -> EffectsUndone:
        return await self.workspace.undo()

    async def move(self) -> bytes:
        archive, copy = self.home.with_name("export.tar"), self.home.with_name(self.workspace.id)
        await self.workspace.maintenance.export(archive)
        await self._assembly.catalog.import_archive(archive, copy, ignore_progress)
        await self.enter(copy)
        return archive.read_bytes()


@asynccontextmanager
async def harness_in(directory: Path, sandbox: str | None = None) -> AsyncIterator[ExaminedHarness]:
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(trial_cluster())
        home, settings = directory.resolve() / "home", Settings(sandbox=sandbox)
        harness = ExaminedHarness(Assembly(home, settings, ignore_progress, cluster), stack)
        await harness.enter(directory / "folder")
        yield harness
