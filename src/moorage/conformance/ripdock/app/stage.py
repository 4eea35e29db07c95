"""What a case drives an App with: its adapter on one side, and a fake Runtime on the other."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from starlette.types import ASGIApp

from moorage.conformance import Probe, Process
from moorage.conformance.ripdock.app.fake import BASE_PATH, CONVERSATION, FakeRuntime
from moorage.conformance.ripdock.frames import Json, event, loads
from moorage.conformance.ripdock.tamper import Tamper
from moorage.protocols.ripdock import RipDockError, decode

# Serves an application over TLS, with a certificate kept in the folder. Gives the URL and its path.
Listen = Callable[[ASGIApp, Path], AbstractAsyncContextManager[tuple[str, Path]]]

HERE = {"conversation": CONVERSATION}
QUIET_SECONDS = 1.5  # How long an App must leave undone what it must not do.


@dataclass(frozen=True)
class Disguise:
    """A seeded fault: changes to an App's traffic, and to what its adapter is told and says."""

    tamper: Tamper = field(default_factory=Tamper)
    order: Callable[[Json, "Stage"], Json] = lambda request, _: request
    reply: Callable[[Json], Json] = lambda reply: reply


class Stage:
    def __init__(self, probe: Probe, command: Sequence[str], disguise: Disguise) -> None:
        self.fake = FakeRuntime(probe)
        self.scratch = probe.scratch()
        self.downloads = self.scratch / "home" / "downloads"
        self.downloads.mkdir(parents=True)
        self.certificate = Path()
        self._probe = probe
        self._state = probe.scratch()
        self._command = command
        self._disguise = disguise
        self._process: Process | None = None

    async def set_up(self, listen: Listen) -> None:
        application = self._disguise.tamper.around(self.fake, {})
        url, self.certificate = await self._probe.cleanup.enter_async_context(
            listen(application, self.scratch / "runtime")
        )
        self.fake.url = url + BASE_PATH
        await self.launch()

    async def launch(self, *, afresh: bool = False) -> None:
        """Start the App, or start it again with the state that it has stored, or with none."""
        if self._process:
            await self._process.stop()
        if afresh:
            self._state = self._probe.scratch()
        places = {"RIPDOCK_STATE": str(self._state), "RIPDOCK_DOWNLOADS": str(self.downloads)}
        self._process = await self._probe.spawn(self._command, env=places)

    async def attempt(self, action: str, **members: Any) -> Json:
        assert self._process is not None
        self._probe.note(f"the App is told to {action}")
        request = self._disguise.order({"do": action, **members}, self)
        self._process.write(json.dumps(request).encode() + b"\n")
        async with self._probe.waiting_for(f"the adapter's reply to {action}"):
            line = await self._process.read_line()
        self._probe.note(
            reply := self._disguise.reply(self._probe.decode(line, Json, "a JSON object"))
        )
        return reply

    async def do(self, action: str, **members: Any) -> Json:
        reply = await self.attempt(action, **members)
        self._probe.expect(reply.get("ok") is True, f"{action} to succeed", reply)
        return reply

    async def refuses(self, action: str, **members: Any) -> Json:
        reply = await self.attempt(action, **members)
        self._probe.expect(reply.get("ok") is False, f"{action} to fail", reply)
        return reply

    @property
    def log(self) -> str:
        return self._process.stderr if self._process else ""

    def pairing(self, target: str | Json | None = None) -> Json:
        text = json.dumps(target) if isinstance(target, dict) else target
        return {"target": text or self.fake.url, "certificate": str(self.certificate)}

    async def connect(self) -> None:
        await self.do("pair", **self.pairing())
        await self.do("connect")

    async def chat(self) -> None:
        """Up to a first message, which is left unanswered."""
        await self.connect()
        await self.do("create")
        await self.do("send", conversation=CONVERSATION, text="Hello")
        await self.sent("message.create")

    async def sent(self, type: str, count: int = 1) -> Json:
        """Wait for the App's `count`th event of a type."""
        found = await self._probe.eventually(lambda: self.fake.got(type)[count - 1 :], type)
        return found[0]

    async def settle(self) -> None:
        """The App has read all that was pushed, and its socket is open."""
        count = len(self.fake.got("pong")) + 1
        await self.fake.push(event("ping"))
        await self.sent("pong", count)

    async def texts(self, conversation: str = CONVERSATION) -> list[object]:
        """Of the assistant's messages that the App holds."""
        messages = (await self.do("messages", conversation=conversation)).get("messages")
        held = self._probe.decode(json.dumps(messages), list[Json], "a list of messages")
        return [each.get("text") for each in held if each.get("role") == "assistant"]

    def check_frames(self) -> None:
        for text in self.fake.texts:
            try:
                decode(text)
            except RipDockError as error:
                self._probe.fail(
                    "only valid events (A4)", f"{error.cause} {loads(text).get('type')}"
                )

    async def stays_away(self) -> None:
        resumes = len(self.fake.got("session.resume"))
        await asyncio.sleep(QUIET_SECONDS)
        self._probe.equal(len(self.fake.got("session.resume")), resumes, "the number of resumes")
