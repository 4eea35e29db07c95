"""A real editor's client on one side, through the richer adapter, and the kit as its server."""

from typing import Any, Self, TypeVar

from moorage.conformance import Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.client.adapters import Ask
from moorage.conformance.refine.client.subject import ClientUnderTest
from moorage.conformance.refine.wire import Endpoint, Wire, publish_for
from moorage.protocols.refine import messages as m

C = TypeVar("C")

TEXT = "🙂 teh cat saw teh dog."
FIXED = TEXT.replace("teh", "the")
EDITS = (s.edit(15, "teh", "the"), s.edit(3, "teh", "the"))


class Stage:
    wire: Wire
    run_id: str
    revision: str

    def __init__(self, probe: Probe, ask: Ask, endpoint: Endpoint) -> None:
        self._probe = probe
        self._ask = ask
        self._endpoint = endpoint
        self._sent = self._received = 0

    @classmethod
    async def set(cls, client: ClientUnderTest, probe: Probe, *, welcome: bool = True) -> Self:
        endpoint = await publish_for(probe)
        stage = cls(probe, await client.adapter.drive(probe), endpoint)
        await stage.ask("open", descriptor=str(endpoint.descriptor), text=TEXT)
        if welcome:
            await stage.connect()
            await stage.opening()
        return stage

    async def ask(self, operation: str, **members: Any) -> s.Json:
        self._probe.note(f"asked the adapter: {operation}")
        return await self._ask({"op": operation, **members})

    async def connect(self, answer: s.Json | None = None) -> None:
        self.wire = await self._endpoint.accept(self._probe)
        hello = await self.wire.message("a hello")
        if not isinstance(hello, m.Hello):
            self._probe.fail("a hello", type(hello).__name__)
        self.run_id, self._sent, self._received = hello.run_id, 0, 0
        self.wire.send(answer or s.welcome())

    async def reconnect(self, answer: s.Json) -> None:
        self.wire.stream.close()
        await self.connect(answer)

    def emit(self, content: s.Json) -> None:
        self._sent += 1
        self.wire.send(s.event(content, self._sent))

    async def next(self, expected: str) -> m.CommandBody:
        message = await self.wire.message(expected)
        if not isinstance(message, m.Command):
            self._probe.fail(expected, type(message).__name__)
        self._received += 1
        self._probe.equal(message.sequence, self._received, "the command's sequence")
        return message.command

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
        self.revision = command.snapshot.revision
        self.emit(s.body("documentAccepted", revision=self.revision))

    async def asked_to_apply(self, *edits: s.Json) -> s.Json:
        """Show a suggestion, and have the user apply it. Gives the request, not yet sent."""
        self.emit(
            s.presentation(
                "complete", self.revision, coverage="full", suggestions=[s.suggestion(3)]
            )
            | {"checkId": "k1"}
        )
        await self.ask("apply", suggestion="s3")
        action = await self.expect(m.PerformAction)
        request = s.apply_requested(
            *edits or EDITS, action=action.action_id, revision=self.revision
        )
        return request | {"transactionId": "t1"}

    async def receipt(
        self, request: s.Json, status: str, reason: str | None = None
    ) -> m.CompleteApply:
        self.emit(request)
        receipt = await self.expect(m.CompleteApply)
        seen = (receipt.transaction_id, receipt.outcome.status, receipt.outcome.reason)
        self._probe.equal(seen, (request["transactionId"], status, reason), "the receipt")
        return receipt

    async def holds(self, text: str, mutations: int) -> None:
        state = await self.ask("state")
        seen = {key: state.get(key) for key in ("text", "mutations")}
        self._probe.equal(seen, {"text": text, "mutations": mutations}, "the editor's state")
