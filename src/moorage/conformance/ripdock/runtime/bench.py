"""What a case drives a Runtime with."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
from websockets.exceptions import InvalidHandshake, InvalidURI

from moorage.conformance import Probe
from moorage.conformance.ripdock.frames import Json, Party, at, event, loads, secrets_in, unique
from moorage.conformance.ripdock.runtime.peer import Peer
from moorage.conformance.ripdock.runtime.target import Target
from moorage.protocols.ripdock import RipDockError, decode_body, routes
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app.transport import SILENT, DirectConnect
from moorage.protocols.ripdock.times import stamp

INVALID = "protocol.invalid_payload"
_THROTTLE_PAUSE = 5


class Bench:
    def __init__(self, target: Target, probe: Probe) -> None:
        self.target = target
        self.probe = probe
        self.peers: list[Peer] = []
        self._identity: Json = {}

    def note(self, frame: Json) -> None:
        self.probe.secret(*(found := secrets_in(frame)))
        self.target.secrets.update(found)

    async def hook(self, hook: str, /, **values: str) -> str:
        self.probe.note(f"hook {hook} {values}")
        async with self.probe.waiting_for(f"the hook {hook}"):
            return await self.target.hooks[hook](**values)

    async def shorten(self, name: str, seconds: float) -> None:
        self.probe.cleanup.push_async_callback(self.hook, "lifetime", name=name, seconds="default")
        await self.hook("lifetime", name=name, seconds=str(seconds))

    def conforms(self, body: Json, shape: type[m.Model]) -> None:
        try:
            decode_body(json.dumps(body), shape)
        except RipDockError as error:
            self.probe.fail(f"a valid {shape.__name__}", f"{error.cause} {json.dumps(body)}")

    def own(self, url: object, scheme: str) -> str:
        """A URL from the Runtime, if it leads back there. The kit goes nowhere else."""
        home, parts = urlsplit(self.target.url), urlsplit(url if isinstance(url, str) else "")
        is_own = parts.scheme == scheme and parts.netloc.lower() == home.netloc
        self.probe.expect(
            is_own, f"a URL at {scheme}://{home.netloc}", f"{parts.scheme}://{parts.netloc}"
        )
        return str(url)

    async def http(self, method: str, route: str, body: Json | None = None) -> httpx2.Response:
        url = route if "://" in route else self.target.url + route
        self.probe.sent(f"{method} {url} {json.dumps(body) if body else ''}")
        async with (
            httpx2.AsyncClient(verify=self.target.tls, trust_env=False, timeout=None) as client,
            self.probe.waiting_for(f"an answer to {method}"),
        ):
            response = await client.request(method, url, json=body)
        self.note(loads(response.content))
        self.probe.received(loads(response.content) or f"HTTP {response.status_code}")
        return response

    async def identity(self) -> Json:
        self._identity = loads((await self.http("GET", routes.IDENTITY)).content)
        self.probe.expect(self._identity.get("runtimeId"), "the Runtime's identity", self._identity)
        return self._identity

    async def request(self, identity: Json) -> Json:
        """It waits while the Runtime throttles, which some tell by `notFound`."""
        while True:
            response = await self.http("POST", routes.REQUEST, identity)
            result = loads(response.content)
            if response.status_code != 429 and result.get("trustState") != "notFound":
                return result
            await asyncio.sleep(_THROTTLE_PAUSE)

    async def status(self, device: Party) -> Json:
        result = loads((await self.http("POST", routes.STATUS, device.as_device)).content)
        if isinstance(session_id := result.get("session_id"), str):
            device.session_id = session_id
        return result

    async def state(self, device: Party) -> object:
        return (await self.status(device)).get("trustState")

    async def pending(self) -> Party:
        result = await self.request((device := Party()).as_device)
        self.probe.equal(result.get("trustState"), "pendingApproval", "a new Device's trustState")
        return device

    async def paired(self) -> Party:
        await self.hook("approve", device=(device := await self.pending()).id)
        self.probe.equal(await self.state(device), "trusted", "the trustState after approval")
        return device

    async def code(self) -> Json:
        """The hook prints a QR payload, or an object that has one as `payload`."""
        printed = loads(await self.hook("code"))
        self.note(payload := printed.get("payload", printed))
        self.own(at(payload, "runtime_url"), "wss")
        return dict(payload)

    async def try_open(self, route: str) -> Peer | None:
        url = route if "://" in route else routes.socket_url(self.target.url, route)
        self.probe.sent(f"open {url}")
        with suppress(InvalidHandshake, InvalidURI):
            socket = await DirectConnect(
                url,
                ssl=self.target.tls,
                proxy=None,
                max_size=8 << 20,
                logger=SILENT,
                close_timeout=1,
            )
            self.probe.cleanup.callback(socket.transport.abort)
            self.peers.append(Peer(socket, self.probe, self.note))
            return self.peers[-1]
        return None

    async def open(self, route: str = routes.APP) -> Peer:
        return self.probe.present(await self.try_open(route), "the socket to open")

    async def resume(self, device: Party, **changes: Any) -> Json:
        """A signed resume. `changes` replace members of it or of its signature, before signing."""
        proof = {
            "alg": "ES256",
            "key_id": device.key.public.key_id,
            "nonce": unique(),
            "timestamp": stamp(time.time()),
            "route": urlsplit(self.target.url).path + routes.APP,
        }
        runtime_id = (self._identity or await self.identity())["runtimeId"]
        names = {
            "session_id": device.session_id,
            "runtime_id": runtime_id,
            "app_device_id": device.id,
        }
        for name, value in changes.items():
            (proof if name in proof else names)[name] = value
        return device.sign(event("session.resume", **names, resume_signature=proof))

    async def attach(self, device: Party, resume: Json | None = None) -> Peer:
        peer, resume = await self.open(), resume or await self.resume(device)
        device.session_id = (await peer.ask(resume, "session.resumed")).get("session_id", "")
        peer.route = {"runtime_id": resume["runtime_id"]}
        return peer

    async def chatting(self, device: Party | None = None) -> Peer:
        """A resumed socket whose `route` names the first agent."""
        peer = await self.attach(device or await self.paired())
        agent = at(await peer.expect("runtime.agents"), "agents", 0, "agent_id")
        peer.route["agent_id"] = self.probe.present(agent, "an agent")
        return peer

    async def conversation(self, peer: Peer) -> str:
        request = peer.routed("conversation.create", client_message_id=unique())
        created = await peer.ask(request, "conversation.created")
        return str(self.probe.present(created.get("conversation_id"), "a conversation_id"))

    def message(self, peer: Peer, conversation: str, prompt: str = "say") -> Json:
        return peer.routed(
            "message.create",
            conversation_id=conversation,
            client_message_id=unique(),
            content=self.target.prompts[prompt],
        )

    async def turned_away(self, resume: Json) -> Json:
        """The refusal of a resume, after which the socket must have no privilege."""
        peer = await self.open()
        await peer.send(resume)
        answer = await peer.until("session.resumed", "session.expired")
        self.probe.expect(answer["type"] in ("error", "session.expired"), "a refusal", answer)
        await peer.send(event("conversation.list", runtime_id=resume["runtime_id"], agent_id="a"))
        after = await peer.until("conversation.listed")
        is_barred = after["type"] == "(closed)" or after.get("code") == "session.resume_required"
        self.probe.expect(is_barred, "no privilege after a failed resume", after)
        await self.identity()
        return answer

    def diagnosed(self, answer: Json, *allowed: str) -> None:
        self.probe.one_of(answer.get("connection_security_error"), allowed, "the diagnostic")

    async def closes(self, peer: Peer, code: int | None = None) -> Json:
        """The socket closes, and the Runtime lives on."""
        close = await peer.closed()
        if code:
            self.probe.equal(close["code"], code, "the close code")
        await self.identity()
        return close

    def check_frames(self) -> None:
        flaws = sorted({flaw for peer in self.peers for flaw in peer.flaws})
        self.probe.expect(not flaws, "only frames that pass their schemas", flaws)
