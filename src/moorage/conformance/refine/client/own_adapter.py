"""Moorage's own client behind both adapter contracts."""

import asyncio
import json
import sys
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, Literal

from moorage.conformance import Failure, Probe
from moorage.conformance.refine.client.adapters import Ask
from moorage.conformance.refine.package import codec
from moorage.conformance.refine.package.scenario import Connection, Step, runnable_scenario
from moorage.conformance.refine.samples import EPOCH, TOKEN, Json
from moorage.core.errors import MoorageError, UsageError
from moorage.core.version import VERSION
from moorage.protocols.refine import (
    ApplyRefusedError,
    Attention,
    Change,
    Client,
    FaultError,
    Identity,
    Presentation,
    ProtocolError,
    RejectedError,
    Session,
    Suggestion,
    TextBuffer,
)
from moorage.protocols.refine import messages as m


async def play_script(descriptor: Path, name: str, root: Path) -> None:
    for connection in runnable_scenario(root, name).connections:
        if session := await _connect(descriptor, connection):
            async with session:
                for step in connection.steps[2:]:
                    await _take(session, step)


def _message(step: Step, epoch: str = "epoch") -> Any:
    text = json.dumps(step.message).replace(TOKEN, "0" * 64).replace(EPOCH, json.dumps(epoch)[1:-1])
    return m.decode(json.loads(text))


def _demand(is_met: bool, what: str) -> None:
    if not is_met:
        raise MoorageError(f"The client departed from the scenario: {what}.")


async def _connect(descriptor: Path, connection: Connection) -> Session | None:
    hello, answer, starts = (
        _message(connection.steps[0]),
        connection.steps[1],
        connection.sequence_starts,
    )
    try:
        session = await Session.connect(
            hello.client,
            hello.run_id,
            descriptor=descriptor,
            frontend=hello.frontend and hello.frontend.id,
            keys=hello.host_capabilities.interceptable_suggestion_action_keys,
            capabilities=hello.capabilities,
            first_sequences=(starts.get("client", 1), starts.get("server", 1)),
        )
    except ProtocolError:
        if answer.is_refused:
            return None
        raise
    except RejectedError as error:
        stated = (answer.message or {}).get("reason"), (answer.message or {}).get("recovery")
        _demand(not answer.is_refused and stated == (error.reason, error.recovery), "a rejection")
        return None
    if answer.is_refused or (answer.message or {}).get("runResumed") != session.run_resumed:
        await session.aclose()
        _demand(False, "a welcome")
    return session


async def _take(session: Session, step: Step) -> None:
    if step.direction == "client":
        if not step.close:
            command = _message(step)
            session.send(command.command, command.id)
        if step.exhausts_sequence:  # The session must close by itself, and not by this adapter.
            _demand(await session.receive() is None, "a close at the last sequence")
    elif step.is_refused:
        with suppress(ProtocolError):
            await session.receive()
            _demand(False, "it accepted an invalid frame")
    else:
        expected = None if step.close else _message(step, session.server_epoch)
        _demand(await session.receive() == expected, "an event")


class Editor(TextBuffer):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.mutations = 0
        self.has_presented = asyncio.Event()
        self.refusal: Json | None = None  # The outcome that the next Apply is to have.

    async def apply(self, change: Change) -> None:
        refusal, self.refusal = self.refusal, None
        if refusal and "text" in refusal:
            self.text = refusal["text"]
            return
        if refusal and refusal["status"] == "indeterminate":
            raise OSError("The editor failed while it wrote.")
        if refusal:
            raise ApplyRefusedError(refusal.get("reason", "unavailable"))
        self.mutations += 1
        await super().apply(change)

    def present(self, presentation: Presentation | None) -> None:
        super().present(presentation)
        self.has_presented.set()


class Driver:
    """Answers the requests of the richer contract."""

    _editor: Editor
    _client: Client

    def __init__(self, cleanup: AsyncExitStack, editor: type[Editor] = Editor) -> None:
        self._cleanup = cleanup
        self._new_editor = editor
        self._explanation: str | None = None
        self._endings: list[str | None] = []

    async def answer(self, request: Json) -> Json:
        match request:
            case {"op": "value" | "frame" as kind, "hex": str(data)}:
                problem = codec.verdict(bytes.fromhex(data), request.get("schema"), kind == "frame")
                return {"valid": problem is None}
            case {"op": "open", "descriptor": str(descriptor), "text": str(text)}:
                self._editor = self._new_editor(text)
                identity = Identity("org.moorage.adapter", VERSION, "memory")
                self._client = Client(self._editor, identity, descriptor=Path(descriptor))
                await self._cleanup.enter_async_context(self._client)
                return {"act": True, "refuse": True, "miswrite": True}
            case {"op": "edit", "text": str(text)}:
                self._editor.text = text
                self._client.changed()
            case {"op": "attend", "caret": int(caret)}:
                self._client.attend(Attention("document", (), caret))
            case {"op": "check"}:
                self._begin(self._client.check())
            case {"op": "apply", "suggestion": str(wanted)}:
                self._begin(self._client.act("apply", await self._once_shown(wanted)))
            case {
                "op": "act",
                "kind": "dismiss" | "explain" | "report" as kind,
                "suggestion": str(wanted),
            }:
                self._begin(self._act(kind, await self._once_shown(wanted)))
            case {"op": "miswrite", "text": str(text)}:
                self._editor.refusal = {"text": text}
            case {"op": "refuse", "outcome": dict(outcome)}:
                self._editor.refusal = outcome
            case {"op": "state"}:
                return {
                    "text": self._editor.text,
                    "mutations": self._editor.mutations,
                    "shown": list(self._shown()),
                    "explanation": self._explanation,
                    "endings": list(self._endings),
                }
            case _:
                raise UsageError("The adapter got a request that it does not know.")
        return {}

    def _shown(self) -> dict[str, Suggestion]:
        presentation = self._editor.presentation
        return {each.id: each for each in presentation.suggestions} if presentation else {}

    async def _once_shown(self, wanted: str) -> Suggestion:
        while wanted not in self._shown():
            self._editor.has_presented.clear()
            await self._editor.has_presented.wait()
        return self._shown()[wanted]

    async def _act(
        self, kind: Literal["dismiss", "explain", "report"], suggestion: Suggestion
    ) -> None:
        place = len(self._endings)
        self._endings.append(None)
        if kind != "explain":
            self._endings[place] = await self._client.act(kind, suggestion)
            return
        try:
            async for text in self._client.explain(suggestion):
                self._explanation = text
            self._endings[place] = "completed"
        except FaultError as error:
            self._endings[place] = error.reason

    def _begin(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        self._cleanup.callback(task.cancel)


async def answer_lines() -> None:
    async with AsyncExitStack() as cleanup:
        driver = Driver(cleanup)
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            print(json.dumps(await driver.answer(json.loads(line))), flush=True)


class OwnAdapter:
    """In the kit's own process, which makes the self-test quick."""

    def __init__(self, editor: type[Editor] = Editor) -> None:
        self._editor = editor

    async def play(self, probe: Probe, descriptor: Path, scenario: str, root: Path) -> None:
        try:
            await play_script(descriptor, scenario, root)
        except MoorageError as error:
            raise Failure("the adapter to succeed", error.cause) from None

    async def drive(self, probe: Probe) -> Ask:
        return Driver(probe.cleanup, self._editor).answer
