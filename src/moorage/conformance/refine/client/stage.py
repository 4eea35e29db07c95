"""A real editor's client on one side, through the richer adapter, and the kit as its server."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any, Self, TypeVar

from moorage.conformance import Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.adapters import Ask
from moorage.conformance.refine.client.subject import ClientUnderTest
from moorage.conformance.refine.wire import Endpoint, Wire, publish_for
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.values import ApplyOutcome, Snapshot, Source

C = TypeVar("C")

TEXT = "🙂 teh cat saw teh dog."
FIXED = TEXT.replace("teh", "the")
_HELLO_SECONDS = 5
_SHOWING_SECONDS = 3
EDITS = (s.edit(15, "teh", "the"), s.edit(3, "teh", "the"))


class Stage:
    wire: Wire
    run_id: str
    revision: str

    def __init__(self, probe: Probe, ask: Ask, endpoint: Endpoint) -> None:
        self._probe = probe
        self._ask = ask
        self.endpoint = endpoint
        self.cause = ""  # The ID of the last command.
        self._used: set[tuple[str, str]] = set()
        self._sources: dict[str, tuple[Source, ...]] = {}  # By revision.
        self._actions = 0
        self._asked: list[str] = []  # The kinds of action that the client has yet to send.
        self._sent = self._received = 0

    @classmethod
    async def set(
        cls,
        client: ClientUnderTest,
        probe: Probe,
        *,
        welcome: bool = True,
        text: str = TEXT,
        needs: str = "",
    ) -> Self:
        """`needs` is an operation that an adapter may lack."""
        endpoint = await publish_for(probe)
        stage = cls(probe, await client.adapter.drive(probe), endpoint)
        opened = await stage.ask("open", descriptor=str(endpoint.descriptor), text=text)
        if needs and not opened.get(needs):
            probe.skip(f"The adapter does not offer the operation `{needs}`.")
        if welcome:
            await stage.connect()
            await stage.opening(text)
        return stage

    async def ask(self, operation: str, **members: Any) -> s.Json:
        self._probe.note(f"asked the adapter: {operation}")
        return await self._ask({"op": operation, **members})

    async def connect(self, answer: s.Json | None = None) -> None:
        self.wire = await self.endpoint.accept(self._probe)
        hello = await self.wire.message("a hello", _HELLO_SECONDS)
        if not isinstance(hello, m.Hello):
            self._probe.fail("a hello", type(hello).__name__)
        self._probe.expect(
            hello.launch_token == self.endpoint.token, "the descriptor's token", "another"
        )
        self.run_id, self._sent, self._received = hello.run_id, 0, 0
        self.wire.send(answer or s.welcome())

    async def reconnect(self, answer: s.Json) -> None:
        self.wire.stream.close()
        await self.connect(answer)

    def emit(self, content: s.Json, cause: str | None = None) -> None:
        self._sent += 1
        self.wire.send(s.event(content, self._sent, cause))

    async def next(self, expected: str) -> m.CommandBody:
        message = await self.wire.message(expected)
        if not isinstance(message, m.Command):
            self._probe.fail(expected, type(message).__name__)
        self._received += 1
        self._probe.equal(message.sequence, self._received, "the command's sequence")
        self.cause = message.id
        self._use("command", message.id)
        self._check(message.command)
        return message.command

    def _use(self, kind: str, name: str) -> None:
        key = (self.run_id, f"{kind} {name}")
        self._probe.expect(key not in self._used, f"a new {kind} ID", name)
        self._used.add(key)

    def _check(self, command: m.CommandBody) -> None:
        """What holds for every command, in any case."""
        probe = self._probe
        match command:
            case m.PerformAction(action_id, kind, suggestion):
                self._use("action", action_id)
                probe.equal([kind], self._asked, "the actions, which only a user may ask for")
                self._asked.clear()
                probe.equal(suggestion.document_revision, self.revision, "the action's revision")
            case m.UpdateAttention(revision) | m.RequestCheck(revision):
                probe.equal(revision, self.revision, "the command's revision")
            case (
                m.OpenDocument(snapshot)
                | m.ReplaceDocument(snapshot)
                | m.CompleteApply(_, ApplyOutcome(snapshot=Snapshot() as snapshot))
            ):
                probe.equal(
                    [each.source_id for each in snapshot.sources], ["document"], "the source IDs"
                )
                bound = self._sources.setdefault(snapshot.revision, snapshot.sources)
                probe.expect(bound == snapshot.sources, "one text for each revision", "another")
                self.revision = snapshot.revision

    async def synchronise(self, text: str = TEXT) -> list[m.CommandBody]:
        """Ask for the snapshot, which shows that all before it was read. Gives what came first."""
        self.emit(s.body("resyncRequired", reason="documentNotOpen"))
        earlier: list[m.CommandBody] = []
        while not isinstance(command := await self.next("the snapshot"), m.OpenDocument):
            earlier.append(command)
        self._probe.equal(command.snapshot.sources[0].text, text, "the snapshot's text")
        return earlier

    async def expect(self, kind: type[C]) -> C:
        """Attention is advice, which a client may give at any time."""
        while not isinstance(command := await self.next(kind.__name__), kind):
            is_advice = isinstance(command, m.UpdateAttention)
            self._probe.expect(is_advice, kind.__name__, type(command).__name__)
        return command

    async def opening(self, text: str = TEXT) -> None:
        command = await self.next("the snapshot")
        if not isinstance(command, m.OpenDocument | m.ReplaceDocument):
            self._probe.fail("the snapshot", type(command).__name__)
        self._probe.equal(command.snapshot.sources[0].text, text, "the snapshot's text")
        self.emit(s.body("documentAccepted", revision=self.revision))

    async def asked_to(self, kind: str) -> str:
        """Show a new suggestion, and have the user act on it. Gives the action's ID."""
        self._actions += 1
        shown = s.suggestion(3) | {"id": f"s{self._actions}"}
        event = s.presentation("complete", self.revision, coverage="full", suggestions=[shown])
        self.emit(event | {"checkId": f"k{self._actions}"})
        self._asked.append(kind)
        if kind == "apply":
            await self.ask("apply", suggestion=shown["id"])
        else:
            await self.ask("act", kind=kind, suggestion=shown["id"])
        action = await self.expect(m.PerformAction)
        self._probe.equal(action.suggestion.id, shown["id"], "the suggestion")
        return action.action_id

    async def asked_to_apply(self, *edits: s.Json) -> s.Json:
        """Gives the request, not yet sent."""
        action_id = await self.asked_to("apply")
        request = s.apply_requested(*edits or EDITS, action=action_id, revision=self.revision)
        return request | {"transactionId": f"t{self._actions}"}

    async def receipt(
        self, request: s.Json, status: str, reason: str | None = None
    ) -> m.CompleteApply:
        self.emit(request)
        receipt = await self.expect(m.CompleteApply)
        seen = (receipt.transaction_id, receipt.outcome.status, receipt.outcome.reason)
        self._probe.equal(seen, (request["transactionId"], status, reason), "the receipt")
        return receipt

    async def holds(self, text: str, mutations: int) -> None:
        expected = {"text": text, "mutations": mutations}
        self._probe.equal(await self._state(expected), expected, "the editor's state")

    async def reports(self, **expected: object) -> None:
        """An editor may take a moment to pass on what its client has read."""
        deadline = time.monotonic() + _SHOWING_SECONDS
        while (seen := await self._state(expected)) != expected and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        self._probe.equal(seen, expected, "the editor's state")

    async def _state(self, members: Iterable[str]) -> s.Json:
        state = await self.ask("state")
        return {key: state.get(key) for key in members}
