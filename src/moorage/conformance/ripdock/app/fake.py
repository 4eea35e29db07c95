"""A Runtime that trusts every Device, records all that it gets, and answers as a case tells it."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from moorage.conformance import Probe
from moorage.conformance.ripdock.frames import Json, Party, event, loads, secrets_in, unique
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes

BASE_PATH = "/kit"
AGENT, CONVERSATION, MOMENT = "agent-1", "conversation-1", "2026-01-01T00:00:00.123456789Z"
BLOCK = {"kind": "text", "mime_type": "text/plain", "content": "x"}
_UPLOAD = routes.UPLOAD.format(transfer="upload-1", role="app")
_SETTINGS = [
    {"key": "voice", "label": "Voice", "type": "enum", "enum_values": ["plain", "grand"]},
    {"key": "restart", "label": "Restart", "type": "action"},
]

Answer = Callable[[Json], list[Json]]


def always(*frames: Json) -> Answer:
    return lambda _: list(frames)


def delta(text: str, message: str = "m1", conversation: str = CONVERSATION) -> Json:
    return event("message.delta", conversation_id=conversation, message_id=message, delta=text)


def said(id: str, text: str, role: str = "assistant") -> Json:
    """A message as a sync gives it."""
    return {"message_id": id, "role": role, "content": text, "created_at": MOMENT}


def introduction(party: Party) -> Json:
    identity = party.as_runtime
    return event(
        "runtime.identity",
        runtime_id=party.id,
        display_name="Kit",
        runtime_public_key=identity["publicKey"],
        runtime_public_key_fingerprint=identity["publicKeyFingerprint"],
        runtime_identity_created_at=identity["createdAt"],
        runtime_identity=identity,
    )


class FakeRuntime:
    """`answers` has the replies to each type of event. `bodies` has what each download gives."""

    def __init__(self, probe: Probe) -> None:
        self.url = ""
        self.party = Party()
        self.session_id = unique()
        self.limit = m.MAX_MESSAGE_BYTES
        self.is_chat_ready = True
        self.is_reachable = True
        self.redirect = ""  # A base URL to send every HTTP request on to.
        self.trust_state = "trusted"
        self.result: Json = {}  # Other members for a pairing's result.
        self.resumed: Json = {}  # More members for session.resumed.
        self.agents: list[Json] = [{"agent_id": AGENT, "display_name": "Kit"}]
        self.history: list[Json] = []
        self.bodies: dict[str, bytes] = {}
        self.calls: list[tuple[str, str, Json]] = []  # Method, path and body. WS opens a socket.
        self.sockets: list[list[Json]] = []  # What came on each main socket.
        self.texts: list[str] = []  # Every text frame, from sockets of any kind.
        self.close_codes: list[int] = []
        self.upload: list[bytes | Json] = []  # With a note wherever we acknowledged.
        self.answers: dict[str, Answer] = {
            "session.resume": self.greeting,
            "(code)": lambda _: [event("pairing.connected", session_id=self.session_id)],
            "(chunk)": lambda ack: [ack],  # With no answer, the socket is closed.
            "ping": lambda _: [event("pong")],
            "conversation.create": self._created,
            "conversation.list": lambda _: [self.listed(CONVERSATION)],
            "conversation.sync": self._synced,
            "conversation.title.generate": lambda _: [
                self.about("conversation.title.generated", title="T")
            ],
            "conversation.delete": lambda _: [self.about("conversation.deleted")],
            "transfer.request": lambda _: [self.ready(routes.socket_url(self.url, _UPLOAD))],
            "transfer.complete": lambda frame: [frame | {"type": "transfer.completed"}],
        }
        self._probe = probe
        self._main: WebSocket | None = None

    def got(self, type: str) -> list[Json]:
        return [frame for frames in self.sockets for frame in frames if frame.get("type") == type]

    def routed(self, type: str, **members: object) -> Json:
        return event(type, runtime_id=self.party.id, agent_id=AGENT, **members)

    def about(self, type: str, **members: object) -> Json:
        return self.routed(type, conversation_id=CONVERSATION, **members)

    def listed(self, *ids: str) -> Json:
        return self.routed(
            "conversation.listed", conversations=[{"conversation_id": i} for i in ids]
        )

    def ready(self, url: str) -> Json:
        limits = {"max_file_bytes": m.MAX_FILE_BYTES, "max_chunk_bytes": m.MAX_CHUNK_BYTES}
        slot = {"transfer_id": "upload-1", "transfer_url": url, **limits}
        return event("transfer.ready", conversation_id=CONVERSATION, payload=slot)

    def greeting(self, resume: Json) -> list[Json]:
        if resume.get("session_id") != self.session_id:
            return [event("error", code="session.invalid", message="Not resumed.")]
        self.session_id = unique()
        return [
            event("session.resumed", session_id=self.session_id, **self.resumed),
            introduction(self.party),
            event(
                "runtime.capabilities",
                **dict.fromkeys(m.RuntimeCapabilities.__struct_fields__, True),
            ),
            event("runtime.settings", runtime_id=self.party.id, settings=_SETTINGS),
            event("runtime.agents", runtime_id=self.party.id, agents=self.agents),
        ]

    async def push(self, *frames: Json | str | bytes, socket: WebSocket | None = None) -> None:
        target = self._probe.present(socket or self._main, "the App to have connected")
        for frame in frames:
            self._probe.secret(*secrets_in(frame))
            self._probe.sent(frame)
            with suppress(WebSocketDisconnect, RuntimeError):
                if isinstance(frame, bytes):
                    await target.send_bytes(frame)
                else:
                    await target.send_text(frame if isinstance(frame, str) else json.dumps(frame))

    async def hang_up(self, code: int = 1012, reason: str = "") -> None:
        self._probe.note(f"closing with {code}")
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._probe.present(self._main, "the App to have connected").close(code, reason)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(BASE_PATH)
        if scope["type"] == "http":
            request = Request(scope, receive)
            self.calls.append((request.method, path, body := loads(await request.body())))
            self._probe.received(f"{request.method} {path}")
            await self._respond(path, body)(scope, receive, send)
            return
        self.calls.append(("WS", path, {}))
        socket = WebSocket(scope, receive, send)
        await socket.accept()
        if path == routes.APP:
            await self._chat(socket)
        elif path == _UPLOAD:
            await self._take_upload(socket)
        else:
            await self.push(*self.answers["(code)"]({}), socket=socket)
            while (await self._receive(socket))["type"] == "websocket.receive":
                pass

    async def _receive(self, socket: WebSocket) -> Message:
        if (text := (message := await socket.receive()).get("text")) is not None:
            self.texts.append(text)
        return message

    def _respond(self, path: str, body: Json) -> Response:
        if not self.is_reachable:
            return Response(status_code=429)
        if self.redirect:
            return RedirectResponse(self.redirect + path)
        if path == routes.IDENTITY:
            return JSONResponse(self.party.as_runtime)
        if path in (routes.REQUEST, routes.STATUS):
            result = {"runtimeId": self.party.id, "deviceId": body.get("deviceId", "?")}
            result |= {"trustState": self.trust_state, "message": "So it is."} | self.result
            return JSONResponse(
                result | ({"session_id": self.session_id} if self.is_chat_ready else {})
            )
        return Response(self.bodies.get(path), 200 if path in self.bodies else 404)

    async def _chat(self, socket: WebSocket) -> None:
        self._main, frames = socket, list[Json]()
        self.sockets.append(frames)
        await self.push(event("endpoint.policy", payload={"max_message_bytes": self.limit}))
        while (message := await self._receive(socket))["type"] == "websocket.receive":
            frames.append(frame := loads(message.get("text") or ""))
            self._probe.secret(*secrets_in(frame))
            self._probe.received(frame)
            if answer := self.answers.get(str(frame.get("type"))):
                await self.push(*answer(frame), socket=socket)
        self.close_codes.append(message["code"])

    async def _take_upload(self, socket: WebSocket) -> None:
        """Each acknowledgement is a little late, to show whether the App waits for it."""

        async def acknowledge(total: int) -> None:
            await asyncio.sleep(0.05)
            self.upload.append({"type": "(acknowledged)"})
            payload = {"transfer_id": "upload-1", "received_bytes": total}
            ack = event("transfer.chunk.ack", conversation_id=CONVERSATION, payload=payload)
            if answers := self.answers["(chunk)"](ack):
                await self.push(*answers, socket=socket)
            else:
                await socket.close()

        total = 0
        async with asyncio.TaskGroup() as group:
            while (message := await self._receive(socket))["type"] == "websocket.receive":
                if (chunk := message.get("bytes")) is not None:
                    self.upload.append(chunk)
                    group.create_task(acknowledge(total := total + len(chunk)))
                else:
                    self.upload.append(frame := loads(message["text"]))
                    await self.push(
                        *(outcome := self.answers["transfer.complete"](frame)), socket=socket
                    )
                    await self.push(*outcome)

    def _created(self, request: Json) -> list[Json]:
        key = request.get("client_message_id")
        return [self.about("conversation.created", client_message_id=key, created_at=MOMENT)]

    def _synced(self, request: Json) -> list[Json]:
        after = request.get("after")
        return [
            self.about("conversation.synced", after=after, cursor=MOMENT, messages=self.history)
        ]
