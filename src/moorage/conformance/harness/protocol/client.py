"""What a server's case works with: a client, and a workspace and a session of its own."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx2
from msgspec import Struct

from moorage.conformance import Probe

T = TypeVar("T")

RESTING = ("turn.waiting", "turn.completed", "turn.failed", "turn.cancelled")


class Seen(Struct, frozen=True):
    """An event, read without the product's own types, so that a fault in those cannot hide."""

    v: int
    seq: int
    session: str
    turn: str | None
    type: str
    at: str
    data: dict[str, Any]


class Named(Struct, frozen=True):
    id: str


class Started(Struct, frozen=True):
    id: str
    first_seq: int


class _Error(Struct, frozen=True):
    code: str
    message: str


class _ErrorReply(Struct, frozen=True):
    error: _Error


@dataclass
class Client:
    """`workspace` and `session` are paths. `model` names the server's obedient model, if any."""

    probe: Probe
    http: httpx2.AsyncClient
    model: str | None
    workspace: str = ""
    session: str = ""

    async def begin(self) -> None:
        made = await self.call("POST", "/v1/workspaces", Named, 201, json={"name": "conformance"})
        self.workspace = f"/v1/workspaces/{made.id}"
        await self.new_session("auto")

    async def new_session(self, mode: str, **members: object) -> None:
        body = {"mode": mode, "model": self.model, **members}
        made = await self.call("POST", f"{self.workspace}/sessions", Named, 201, json=body)
        self.session = f"{self.workspace}/sessions/{made.id}"

    async def send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        self.probe.sent(f"{method} {path} {options.get('json', '')}")
        async with self.probe.waiting_for(f"an answer to {method} {path}"):
            response = await self.http.request(method, path, **options)
        self.probe.received(f"{response.status_code} {response.content[:2000]!r}")
        return response

    async def call(
        self, method: str, path: str, shape: type[T], status: int = 200, **options: Any
    ) -> T:
        response = await self.send(method, path, **options)
        self.probe.equal(response.status_code, status, f"the status of {method} {path}")
        return self.probe.decode(response.content, shape, f"the reply to {method} {path}")

    async def refused(self, method: str, path: str, status: int, **options: Any) -> str:
        """The error's code."""
        return (await self.call(method, path, _ErrorReply, status, **options)).error.code

    async def start(self, text: str, kind: str = "exec", **members: object) -> Started:
        body = {"kind": kind, "input": text, **members}
        return await self.call("POST", f"{self.session}/turns", Started, 202, json=body)

    async def run(self, text: str, kind: str = "exec", **members: object) -> list[Seen]:
        return await self.until(RESTING, (await self.start(text, kind, **members)).first_seq - 1)

    async def decide(self, waiting: list[Seen], approved: bool, reason: str = "") -> list[Seen]:
        body = {"approved": approved, "reason": reason}
        await self.call("POST", self.decision_path(waiting), Named, json=body)
        resumed = (await self.until(("turn.resumed",), waiting[-1].seq))[-1]
        return await self.until(RESTING, resumed.seq)

    def decision_path(self, waiting: list[Seen]) -> str:
        approval = self.one(waiting, "approval.requested").get("id")
        return f"{self.workspace}/approvals/{approval}/decision"

    async def log(self) -> list[Seen]:
        return await self.call("GET", f"{self.session}/events", list[Seen])

    async def until(self, types: tuple[str, ...], after: int = 0) -> list[Seen]:
        seen = []
        async with (
            self.probe.waiting_for(" or ".join(types)),
            aclosing(self.follow(after)) as stream,
        ):
            async for event in stream:
                seen.append(event)
                if event.type in types:
                    return seen
        raise EOFError("the event stream ended")

    async def follow(self, after: int) -> AsyncGenerator[Seen, None]:
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        async with self.http.stream("GET", f"{self.session}/events", headers=headers) as response:
            self.probe.equal(response.status_code, 200, "the status of the event stream")
            fields: dict[str, str] = {}
            async for line in _lines(response):
                name, _, value = line.partition(":")
                if line:
                    fields[name] = fields.get(name, "") + value.removeprefix(" ")
                    continue
                if "data" in fields:
                    self.probe.received(fields["data"])
                    event = self.probe.decode(fields["data"], Seen, "an event")
                    self.probe.equal(fields.get("id"), str(event.seq), "the message's id")
                    yield event
                fields = {}

    async def files(self) -> list[str]:
        listing = await self.call("GET", f"{self.workspace}/files", list[dict[str, Any]])
        return [str(entry.get("path")) for entry in listing]

    async def put(self, path: str, content: bytes) -> None:
        query = {"path": path, "replace": "true"}
        await self.call("PUT", f"{self.session}/file", list[Any], params=query, content=content)

    async def read(self, path: str) -> bytes:
        return (await self.send("GET", f"{self.workspace}/file", params={"path": path})).content

    def one(self, seen: list[Seen], event_type: str) -> dict[str, Any]:
        found = [event.data for event in seen if event.type == event_type]
        self.probe.equal(len(found), 1, f"the number of {event_type} events")
        return found[0]


async def _lines(response: httpx2.Response) -> AsyncIterator[str]:
    """Unlike `aiter_lines`, this does not break a line at U+2028 and its kin."""
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line.removesuffix(b"\r").decode(errors="replace")
