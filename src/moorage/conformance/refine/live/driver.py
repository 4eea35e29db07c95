"""The kit as a client. Every event that any case reads is checked for shape, order and epoch."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from moorage.conformance import Failure, Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.wire import Wire, valid
from moorage.protocols.refine import (
    Coordinates,
    Presentation,
    ProtocolError,
    RefineError,
    Suggestion,
)
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.discovery import Descriptor, discover

E = TypeVar("E")
Restart = Callable[[], Awaitable[object]]  # Returns once the server is published again.
RESTART = "restart"

# Any checker of English finds something here, after an emoji and in each paragraph.
FLAWED = "🙂🙂 This is teh end.\n\nWe did not recieve teh letter."


class Live:
    def __init__(self, descriptor: Path, probe: Probe, restart: Restart | None = None) -> None:
        self.path, self.restart = descriptor, restart
        self._probe = probe

    def descriptor(self) -> Descriptor:
        try:
            return discover(self.path)
        except RefineError as error:
            raise Failure("a private, valid endpoint", error.cause) from None

    async def dial(self) -> Wire:
        found = self.descriptor()
        streams = await asyncio.open_unix_connection(found.socket_path)
        return Wire(streams, self._probe, found.launch_token, found.server_epoch)

    async def answer(self, hello: s.Json) -> tuple[Wire, m.Message]:
        """Tries again for as long as the server says to."""
        while True:
            wire = await self.dial()
            wire.send(hello)
            answer = await wire.message("an answer to the hello")
            if not isinstance(answer, m.Rejected) or answer.recovery != "retry":
                return wire, answer
            wire.stream.close()
            await asyncio.sleep(0.1)

    async def connect(self, run_id: str = "", **changes: Any) -> "Talk":
        run_id = run_id or new_run()
        wire, answer = await self.answer(s.hello(run_id, **changes))
        if not isinstance(answer, m.Welcome):
            self._probe.fail("a welcome", repr(answer))
        self._probe.equal(
            answer.server_epoch, self.descriptor().server_epoch, "the welcome's epoch"
        )
        return Talk(wire, self._probe, answer, run_id)

    async def opened(self, *texts: str, syntax: str = "plainText") -> "Talk":
        talk = await self.connect()
        await talk.open("r1", *texts or [FLAWED], syntax=syntax)
        return talk

    async def resumed(self, talk: "Talk") -> "Talk":
        await talk.wire.stream.aclose()
        again = await self.connect(talk.run_id)
        again.texts = talk.texts
        return again


def new_run() -> str:
    return uuid.uuid4().hex


class Talk:
    def __init__(self, wire: Wire, probe: Probe, welcome: m.Welcome, run_id: str) -> None:
        self.wire, self.welcome, self.run_id = wire, welcome, run_id
        self.events: list[m.Event] = []
        self.texts: dict[str, tuple[str, ...]] = {}  # By revision.
        self.sent = 0
        self._checked: dict[str, str] = {}  # Each check's revision.
        self._probe = probe

    def envelope(self, content: s.Json) -> s.Json:
        self.sent += 1
        return s.command(content, self.sent) | {"id": new_run()}

    def send(self, content: s.Json) -> str:
        self.wire.send(envelope := self.envelope(content))
        return str(envelope["id"])

    async def next(self, expected: str) -> m.Event | None:
        if (value := await self.wire.next(expected, None)) is None:
            return None
        if not isinstance(event := valid(value), m.Event):
            self._probe.fail("an event", type(event).__name__)
        self.events.append(event)
        self._probe.equal(event.sequence, len(self.events), "the event's sequence")
        self._probe.equal(event.epoch, self.welcome.server_epoch, "the event's epoch")
        if isinstance(event.event, m.PresentationContentReplaced):
            self._check_ranges(content := event.event.content)
            revision = self._checked.setdefault(event.event.check_id, content.document_revision)
            self._probe.equal(content.document_revision, revision, "the revision of this check ID")
        return event

    async def reply(self, expected: str) -> m.EventBody:
        """The next event that is not a presentation, since those may come at any time."""
        while event := await self.next(expected):
            if not isinstance(event.event, m.PresentationContentReplaced):
                return event.event
        raise Failure(expected, "a closed connection", "closed")

    async def expect(self, kind: type[E]) -> E:
        if not isinstance(event := await self.reply(kind.__name__), kind):
            self._probe.fail(kind.__name__, repr(event))
        return event

    async def gets(self, expected: m.EventBody) -> None:
        self._probe.equal(repr(await self.reply(repr(expected))), repr(expected), "the answer")

    async def open(
        self, revision: str, *texts: str, syntax: str = "plainText", how: str = "openDocument"
    ) -> str:
        self.texts[revision] = texts
        cause = self.send(s.body(how, snapshot=s.snapshot(revision, *texts, syntax=syntax)))
        await self.gets(m.DocumentAccepted(revision))
        return cause

    async def finished(
        self, revision: str, is_ours: Callable[[m.Event], bool] = bool
    ) -> Presentation:
        while event := await self.next(f"a finished check of {revision}"):
            if isinstance(shown := event.event, m.Fault | m.ResyncRequired):
                self._probe.fail("a presentation", repr(shown))
            if isinstance(shown, m.PresentationContentReplaced) and is_ours(event):
                content = shown.content
                if content.document_revision == revision and content.status in (
                    "complete",
                    "unavailable",
                ):
                    return content
        raise Failure("a presentation", "a closed connection", "closed")

    async def check(self, revision: str = "r1", **intent: Any) -> Presentation:
        request = s.body("requestCheck", revision=revision)
        cause = self.send(request | {"intent": intent} if intent else request)
        return await self.finished(revision, lambda event: event.cause_command_id in (cause, None))

    async def suggestions(self, revision: str = "r1") -> tuple[Suggestion, ...]:
        if not (found := (await self.check(revision)).suggestions):
            self._probe.cannot_exercise("suggestions", "none for a text with plain misspellings")
        return found

    async def begin_apply(self, suggestion: Suggestion, revision: str = "r1") -> m.ApplyRequested:
        self.send(s.perform("apply", action := new_run(), suggestion.id, revision))
        request = await self.expect(m.ApplyRequested)
        self._probe.equal(request.action_id, action, "the action ID")
        return request

    def receipt(self, request: m.ApplyRequested, status: str, text: str, **more: str) -> s.Json:
        self.texts["r2"] = (text,)
        outcome = {"status": status, "snapshot": s.snapshot("r2", text), **more}
        return s.body("completeApply", transactionId=request.transaction_id, outcome=outcome)

    async def refuses(self, content: s.Json | bytes, what: str) -> None:
        """The command is answered with a fault or a resync, or the connection ends."""
        self.wire.send(content if isinstance(content, bytes) else self.envelope(content))
        self.sent += isinstance(content, bytes)
        self.texts["after"] = ("",)
        self.send(s.body("openDocument", snapshot=s.snapshot("after", "")))
        while event := await self.next(f"a refusal of {what}"):
            if not isinstance(answer := event.event, m.PresentationContentReplaced):
                is_refusal = isinstance(answer, m.Fault | m.ResyncRequired)
                self._probe.expect(is_refusal, f"a refusal of {what}", repr(answer))
                break
        self.wire.stream.close()

    async def ends_with(self, *codes: str) -> None:
        """A fatal fault is best effort. The close is not."""
        fault: m.EventBody | None = None
        while event := await self.next("a fatal fault and a close"):
            if fault is None and isinstance(event.event, m.PresentationContentReplaced):
                continue
            self._probe.expect(fault is None, "a close after the fatal fault", repr(event.event))
            if not isinstance(fault := event.event, m.Fault) or not fault.fatal:
                self._probe.fail("a fatal fault", repr(fault))
            self._probe.one_of(fault.code, codes, "the fault's code")
        if fault is None:
            self._probe.warn("a fatal fault before the close", "only a close")

    def _check_ranges(self, content: Presentation) -> None:
        texts = self._probe.present(self.texts.get(content.document_revision), "a known revision")
        sources = dict(zip(("document", "title"), map(Coordinates, texts), strict=False))
        for each in content.suggestions:
            source = self._probe.present(sources.get(each.source_id), "a known source")
            for wire_range in (each.activation_range, *each.highlight_ranges):
                try:
                    source.span(wire_range)
                except ProtocolError:
                    self._probe.fail("a range on its source's scalar boundaries", repr(wire_range))
