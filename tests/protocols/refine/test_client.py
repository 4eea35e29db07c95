"""The host API against the real server. The conformance suite plays the stranger servers."""

import asyncio

import pytest

from moorage.conformance import Probe
from moorage.conformance.refine import samples as s
from moorage.conformance.refine.relay import inner, relayed, tapping
from moorage.conformance.refine.wire import publish_for
from moorage.core.errors import StateError
from moorage.gateways.refine.server import serve
from moorage.protocols.refine import (
    ApplyRefusedError,
    Client,
    FaultError,
    Identity,
    Intent,
    ProtocolError,
    Range,
    RejectedError,
    Selection,
    Session,
    TextBuffer,
    UnreachableError,
    UnsafeEndpointError,
    messages,
)
from tests.support.refine import IDENTITY, Typos, until


@pytest.fixture
async def descriptor(tmp_path):
    async with serve(tmp_path / "e", Typos().checker()) as path:
        yield path


async def test_check_explain_and_apply(descriptor):
    buffer = TextBuffer("🙂 teh end")
    async with Client(buffer, IDENTITY, descriptor=descriptor) as client:
        (suggestion,) = (await client.check()).suggestions
        assert "“the”" in [text async for text in client.explain(suggestion)][-1]
        assert await client.act("report", suggestion) == "unsupportedAction"
        twice = await asyncio.gather(*[client.act("apply", suggestion) for _ in range(2)])
        assert (sorted(twice), buffer.text) == (["completed", "stale"], "🙂 the end")
        assert (await until(lambda: buffer.presentation)).suggestions == ()


@pytest.mark.parametrize(
    ("error", "result"),
    [
        (ApplyRefusedError("readOnly"), "readOnly"),
        (ApplyRefusedError("staleRevision"), "stale"),
        (ApplyRefusedError("unavailable"), "mutationUnavailable"),
        (OSError(), "mutationIndeterminate"),
        (None, "mutationIndeterminate"),
    ],
)
async def test_a_host_that_does_not_apply(descriptor, error, result):
    class Stubborn(TextBuffer):
        async def apply(self, change):
            if error:
                raise error

    async with Client(Stubborn("teh"), IDENTITY, descriptor=descriptor) as client:
        assert await client.act("apply", (await client.check()).suggestions[0]) == result


async def test_a_lost_receipt_is_restored_and_the_edit_is_not_repeated(descriptor):
    receipts, changes = [], []

    def lose_the_first(message, tap):
        if inner(message, "completeApply"):
            receipts.append(message["command"])
            if len(receipts) == 1:
                tap.close()

    class Counting(TextBuffer):
        async def apply(self, change):
            changes.append(change)
            await super().apply(change)

    async with (
        relayed(descriptor, tapping(client=lose_the_first)) as near,
        Client(Counting("teh teh"), IDENTITY, descriptor=near) as client,
    ):
        assert await client.act("apply", (await client.check()).suggestions[0]) == "completed"
        assert len((await client.check()).suggestions) == 1
    assert (len(changes), receipts) == (1, [receipts[0]] * 2)


async def test_it_waits_for_a_server_and_outlives_a_restart(tmp_path):
    buffer = TextBuffer("teh")
    async with Client(buffer, IDENTITY, descriptor=tmp_path / "e/endpoint.json") as client:
        for _ in range(2):
            checking = asyncio.create_task(client.check())
            await asyncio.sleep(0.03)
            async with serve(tmp_path / "e", Typos().checker()):
                assert len((await checking).suggestions) == 1
            await until(lambda: buffer.presentation is None)


async def test_a_check_ends_when_it_cannot_be_answered(descriptor):
    buffer = TextBuffer("teh")
    async with Client(buffer, IDENTITY, descriptor=descriptor) as client:
        with pytest.raises(FaultError, match="invalidDocument"):
            await client.check(Intent(selection=Selection("document", Range(0, 9))))
        checking = asyncio.create_task(client.check())
        await asyncio.sleep(0)
        buffer.text = "other"
        client.changed()
        with pytest.raises(StateError, match="changed"):
            await checking


async def test_it_gives_up_with_the_reason(descriptor, tmp_path):
    async def reason(path, identity=IDENTITY):
        async with Client(TextBuffer(""), identity, descriptor=path, patience=0.05) as client:
            await client.check()

    with pytest.raises(UnreachableError):
        await reason(tmp_path / "none/endpoint.json")
    with pytest.raises(ProtocolError, match=r"client\.id"):
        await reason(descriptor, Identity("a space", "1", "x"))
    descriptor.chmod(0o644)
    with pytest.raises(UnsafeEndpointError, match="644"):
        await reason(descriptor)


@pytest.mark.parametrize(
    ("frames", "error"),
    [
        ([s.rejected("incompatibleProtocol", "none")], RejectedError),
        ([s.welcome(), s.event(s.body("fault", code="internalError", fatal=True))], FaultError),
        ([s.welcome(), s.event(s.body("resyncRequired", reason="reusedRevision"))], FaultError),
        ([s.welcome(), b"[]"], ProtocolError),
    ],
)
async def test_what_stops_it_for_good(frames, error):
    async with (probe := Probe()).cleanup:
        endpoint = await publish_for(probe)
        async with Client(TextBuffer(""), IDENTITY, descriptor=endpoint.descriptor) as client:
            wire = await endpoint.accept(probe)
            await wire.read("a hello")
            for each in frames:
                wire.send(each)
            with pytest.raises(error):
                await client.wait()


async def test_it_makes_no_edit_that_the_user_did_not_ask_for():
    buffer = TextBuffer("teh")
    async with (probe := Probe()).cleanup:
        endpoint = await publish_for(probe)
        async with Client(buffer, IDENTITY, descriptor=endpoint.descriptor):
            wire = await endpoint.accept(probe)
            wire.send(s.welcome())
            revision = buffer.snapshot().revision
            wire.send(s.event(s.apply_requested(s.edit(0, "teh", "the"), revision=revision)))
            *_, receipt = [await wire.message("a message") for _ in range(3)]
    assert (receipt.command.outcome.status, buffer.text) == ("rejected", "teh")


async def test_a_session_ends_after_the_last_event_sequence():
    async with (probe := Probe()).cleanup:
        endpoint, last = await publish_for(probe), messages.LAST_SEQUENCE
        connecting = asyncio.create_task(
            Session.connect(
                IDENTITY, "run", descriptor=endpoint.descriptor, first_sequences=(1, last)
            )
        )
        wire = await endpoint.accept(probe)
        wire.send(s.welcome())
        wire.send(s.event(s.body("actionCompleted", actionId="a"), last))
        async with await connecting as session:
            assert [event.sequence async for event in session] == [last]
