"""What a harness must offer for its connectors to be judged, and what a case works with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from moorage.conformance import Probe
from moorage.conformance.harness.connector.service import Service
from moorage.core.events import EffectsUndone, Event
from moorage.core.results import BashResult, Mode

T = TypeVar("T")

SECRET = "kit/7f3a+Qz=9c&41e0~b6d2"
BEARER = {"type": "bearer", "secret": "KIT_SECRET"}
TOOLS: dict[str, dict[str, Any]] = {
    "get": {"path": "/items/{id}", "params": {"id": {"default": "1"}}},
    "put": {"method": "POST", "path": "/items", "params": {"title": {}}},
}


class Harness(Protocol):
    """A user's side of one new workspace. What is refused raises `MoorageError`."""

    async def add(self, declaration: dict[str, Any], *, allow_private: bool) -> None: ...

    async def set_secret(self, name: str, value: str, connector: str) -> None: ...

    async def verify(self, name: str) -> None: ...

    async def attach(self, name: str, session: str | None, tools: Sequence[str] | None) -> None: ...

    async def detach(self, name: str) -> None: ...

    async def new_session(self, mode: Mode) -> str: ...

    async def bash(self, session: str, command: str) -> BashResult:
        """Nobody attends it, so a request for approval is stored."""

    async def decide(self, approval: str, approved: bool) -> None: ...

    async def events(self, session: str) -> list[Event]: ...

    async def undo(self) -> EffectsUndone: ...

    async def move(self) -> bytes:
        """Export the workspace, import that and go on in the copy. Return the archive."""


@dataclass
class Bench:
    probe: Probe
    harness: Harness
    service: Service
    session: str = ""

    def declaration(self, **members: Any) -> dict[str, Any]:
        """Of the connector `svc`. A member that is `None` is left out."""
        usual = {"name": "svc", "base_url": self.service.url, "auth": BEARER, "tools": TOOLS}
        return {key: value for key, value in (usual | members).items() if value is not None}

    async def add(self, **members: Any) -> None:
        declaration = self.declaration(**members)
        self.probe.note(declaration)
        await self.harness.add(declaration, allow_private=True)

    async def connect(self, mode: Mode = "trust", **members: Any) -> None:
        """Add `svc`, give it its secret, attach it and start a session."""
        await self.add(**members)
        await self.harness.set_secret("KIT_SECRET", SECRET, "svc")
        await self.harness.attach("svc", None, None)
        self.session = await self.harness.new_session(mode)

    async def run(self, command: str, code: int | None = 0, session: str = "") -> BashResult:
        self.probe.sent(command)
        async with self.probe.waiting_for("the command to end"):
            result = await self.harness.bash(session or self.session, command)
        self.probe.received((result.exit_code, result.stdout, result.stderr))
        if code is not None:
            self.probe.equal(result.exit_code, code, f"the exit code of `{command}`")
        return result

    async def pending(self, command: str = "connector svc put --title x") -> str:
        """Run a write that must wait, and return the ID of its approval."""
        result = await self.run(command, 75)
        self.probe.equal(len(result.approvals), 1, "the number of approvals")
        return result.approvals[0]

    async def payloads(self, kind: type[T]) -> list[T]:
        return [e.data for e in await self.harness.events(self.session) if isinstance(e.data, kind)]

    def expect_requests(self, count: int) -> None:
        self.probe.equal(len(self.service.seen), count, "the number of requests that arrived")
