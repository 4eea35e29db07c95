"""A wrapper around an ASGI application that rewrites its traffic. Seeded faults use it."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moorage.conformance.ripdock.frames import Json, at, loads

# Gives the frames that take a frame's place. `memory` lasts as long as the wrapper.
Rewrite = Callable[[Json, dict[str, Any]], Iterable[Json]]


def _unchanged(frame: Json, memory: dict[str, Any]) -> list[Json]:
    return [frame]


@dataclass(frozen=True)
class Tamper:
    """`inbound` and `outbound` are as the application sees them.

    Beside events, `outbound` gets `{"type": "(close)", "code", "reason"}` and
    `{"type": "(http)", "path", "status", "json", "bytes"}`.
    """

    inbound: Rewrite = _unchanged
    outbound: Rewrite = _unchanged

    def around(self, app: ASGIApp, memory: dict[str, Any]) -> ASGIApp:
        async def tampered(scope: Scope, receive: Receive, send: Send) -> None:
            edge = _Edge(self, memory, scope["path"], receive, send)
            await app(scope, edge.receive, edge.send)

        return tampered


class _Edge:
    def __init__(
        self, tamper: Tamper, memory: dict[str, Any], path: str, receive: Receive, send: Send
    ) -> None:
        self._tamper, self._memory, self._path = tamper, memory, path
        self._receive, self._send = receive, send
        self._arrived: list[Json] = []
        self._status = 200

    async def receive(self) -> Message:
        while not self._arrived:
            message = await self._receive()
            if not (frame := loads(message.get("text") or "")):
                return message
            self._arrived = list(self._tamper.inbound(frame, self._memory))
            if self._arrived == [frame]:
                self._arrived = []
                return message
        return {"type": "websocket.receive", "text": json.dumps(self._arrived.pop(0))}

    async def send(self, message: Message) -> None:
        match message["type"]:
            case "http.response.start":
                self._status = message["status"]
                return
            case "http.response.body":
                body = message.get("body", b"")
                frame = {"type": "(http)", "path": self._path, "status": self._status}
                frame |= {"json": loads(body), "bytes": body}
            case "websocket.close":
                frame = {"code": 1000, "reason": "", **message, "type": "(close)"}
            case _:
                frame = loads(message.get("text") or "")
        if not frame.get("type"):
            await self._send(message)
            return
        for each in self._tamper.outbound(frame, self._memory):
            if each["type"] == "(http)":
                body = json.dumps(each["json"]).encode() if each["json"] else each["bytes"]
                await self._send({"type": "http.response.start", "status": each["status"]})
                await self._send({"type": "http.response.body", "body": body})
            elif each["type"] == "(close)":
                await self._send(each | {"type": "websocket.close"})
            elif each == loads(message.get("text") or ""):
                await self._send(message)  # Its spelling may be what a case is about.
            else:
                text = json.dumps(each, ensure_ascii=False)
                await self._send({"type": "websocket.send", "text": text})


def on(type: str, change: Callable[[Json], Json | list[Json]], **wanted: object) -> Rewrite:
    """Change the frames of a type that have the `wanted` members."""

    def rewrite(frame: Json, memory: dict[str, Any]) -> list[Json]:
        if frame.get("type") != type or any(frame.get(k) != v for k, v in wanted.items()):
            return [frame]
        changed = change(frame)
        return changed if isinstance(changed, list) else [changed]

    return rewrite


def setting(*path: str, to: object) -> Callable[[Json], Json]:
    """A change that sets the member at `path`. If `to` is a function, it is given the old value."""

    def change(frame: Json) -> Json:
        name, old = path[0], frame.get(path[0])
        if path[1:]:
            return frame | {name: setting(*path[1:], to=to)(old or {})}
        return frame | {name: to(old) if callable(to) else to}

    return change


def drop(frame: Json) -> list[Json]:
    return []


def first_kept(type: str, *path: str) -> Rewrite:
    """Give every frame of a type the value that the first had at `path`."""

    def rewrite(frame: Json, memory: dict[str, Any]) -> list[Json]:
        if frame.get("type") != type:
            return [frame]
        return [setting(*path, to=memory.setdefault("first", at(frame, *path)))(frame)]

    return rewrite
