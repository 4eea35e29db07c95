"""What a store's case works with."""

import time
from dataclasses import dataclass
from pathlib import Path

from moorage.conformance import Probe
from moorage.core import events
from moorage.core.blobs import digest_of
from moorage.core.catalog import Catalog
from moorage.core.effects import FOLDER, Entry, Step, changes_of
from moorage.core.events import Event, EventData
from moorage.core.store import Commit, FileUpdate, WorkspaceStore

SESSION = "s_one"
DIRECTORY = Entry("directory", 0o755)
STARTED = events.TurnStarted("agent", "Go", "auto")

Content = bytes | tuple[Entry, bytes] | Entry | None


def file(content: bytes, mode: int = 0o644) -> tuple[Entry, bytes]:
    return Entry("file", mode, len(content), digest_of(content), 10**18), content


def link(target: bytes) -> tuple[Entry, bytes]:
    return Entry("symlink", 0o777, len(target), digest_of(target), 10**18), target


@dataclass
class Bench:
    """`store` has the lease, and the session `SESSION` has started in it."""

    probe: Probe
    catalog: Catalog
    home: Path
    folder: Path
    store: WorkspaceStore
    _contents: dict[str, bytes]

    @classmethod
    async def open(cls, probe: Probe, catalog: Catalog, home: Path) -> "Bench":
        (folder := probe.scratch() / "folder").mkdir()
        bench = cls(probe, catalog, home, folder, await catalog.attach(folder), {})
        probe.cleanup.push_async_callback(lambda: bench.store.close())
        probe.expect(await bench.store.try_lease(), "the lease of a new workspace", "a refusal")
        await bench.say(None, events.SessionStarted("auto"))
        return bench

    async def another(self, folder: Path | None = None) -> WorkspaceStore:
        """A second handle, as another process would have."""
        store = await self.catalog.attach(folder or self.folder)
        self.probe.cleanup.push_async_callback(store.close)
        return store

    async def reopen(self) -> None:
        await self.store.close()
        self.store = await self.catalog.attach(self.folder)

    async def say(
        self, turn: str | None, *payloads: EventData, session: str = SESSION
    ) -> list[Event]:
        self.probe.sent(payloads)
        return await self.store.commit(Commit(session, turn, payloads))

    async def types(self) -> list[str]:
        return [event.type for event in await self.store.read_events(SESSION)]

    def step(self, path: bytes, before: Content, after: Content) -> Step:
        """Plain bytes stand for a file."""
        return Step(FOLDER, path, self._entry(before), self._entry(after))

    async def keep_contents(self) -> None:
        """Store the blobs of the steps made so far."""
        await self.store.commit(Commit(SESSION, None, [events.SessionUpdated()], self._held()))

    def change(self, turn: str, *steps: Step) -> Commit:
        """A whole turn that takes these steps."""
        changes = changes_of(steps)
        report = events.EffectsReported(f"x_{turn}", "applied", changes)
        update = FileUpdate(turn, "command", changes, time.time_ns())
        return Commit(
            SESSION, turn, [STARTED, report, events.TurnCompleted()], self._held(), update
        )

    async def apply(self, turn: str, *steps: Step) -> None:
        self.probe.sent(steps)
        await self.store.commit(self.change(turn, *steps))

    async def obstacles(self, *steps: Step, since_ns: int | None = None) -> dict[bytes, str]:
        found = await self.store.check(steps, since_ns=since_ns)
        return {obstacle.step.path: obstacle.kind for obstacle in found}

    def _entry(self, content: Content) -> Entry | None:
        if content is None or isinstance(content, Entry):
            return content
        entry, data = file(content) if isinstance(content, bytes) else content
        self._contents[digest_of(data)] = data
        return entry

    def _held(self) -> dict[str, bytes]:
        batch = self.store.blob_batch()
        for data in self._contents.values():
            batch.put(data)
        return dict(batch.held)
