"""How a server reads and builds the bodies of submits and results."""

from contextlib import suppress

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases import bodies
from moorage.conformance.nnrp.cases.samples import changed
from moorage.conformance.nnrp.cases.server_driver import SCRIPTED, Caller, greeted, in_session
from moorage.conformance.nnrp.wire.endpoints import Place
from moorage.conformance.nnrp.wire.peer import ENDINGS, opening
from moorage.protocols.nnrp import ConnectionClosedError, wire
from moorage.protocols.nnrp.wire import MessageType, PayloadKind

cases = Cases[Place]("Bodies")

TENSORS = "tensors"


async def _expect_echo(caller: Caller, number: int, body: bodies.Body, profile: int) -> None:
    await caller.send(body.within(caller.submit(number, number)))
    ending = await caller.ending_of(number, number)
    caller.probe.expect(ending.type is MessageType.RESULT_PUSH, "a result", ending.type.name)
    covered = body.fields.get("tile_count", 0)
    expected = body.fields | {
        "active_profile_id": profile,
        "covered_tile_count": covered,
        "dropped_tile_count": 0,
    }
    seen = {name: getattr(ending.meta, name) for name in expected}
    caller.probe.equal(seen, expected, "the result's metadata")
    caller.probe.equal(bytes(ending.body).hex(), body.data.hex(), "the result's body")


async def _expect_unused(caller: Caller, what: str, body: bodies.Body, sign: MessageType) -> None:
    """`sign` is what the server would send first if it took the body to be sound."""
    with suppress(ConnectionClosedError):
        await caller.send(body.within(caller.submit(1, 7)))
        answer = await caller.until(sign, MessageType.ERROR, *ENDINGS)
        caller.probe.expect(answer.type is not sign, f"no use of a body with {what}", sign.name)
    caller.channel.abort()


async def _in_tensor_session(place: Place, probe: Probe) -> Caller:
    caller = await greeted(place, probe)
    await caller.send(
        changed(opening(1), profile_id=wire.Profile.TENSOR, schema_id=0, schema_version=0)
    )
    terms = (await caller.expect(MessageType.SESSION_OPEN_ACK)).meta
    probe.equal(terms.session_status, wire.SessionStatus.OPENED, "a tensor session's status")
    caller.session_id = terms.session_id
    return caller


@cases.add(
    "server.body.frames",
    "Many frames of each kind come back as they went.",
    covers="N29",
    needs=SCRIPTED,
)
async def frames(place: Place, probe: Probe) -> None:
    caller, kinds = await in_session(place, probe), [kind for kind in PayloadKind if kind > 1]
    mixed = bodies.typed(*((kind, b"x" * size) for size in (3, 0, 70_000) for kind in kinds))
    for number, body in enumerate((bodies.tokens(b"x"), bodies.tokens(*[b"ab"] * 300), mixed), 1):
        await _expect_echo(caller, number, body, wire.Profile.TOKEN)


@cases.add(
    "server.body.forms", "A body is acted on in each of its forms.", covers="N29", needs=SCRIPTED
)
async def forms(place: Place, probe: Probe) -> None:
    caller = await in_session(place, probe)
    for number, (what, body) in enumerate(bodies.sound_tokens(b"stream 1"), 1):
        await caller.send(body.within(caller.submit(number, number)))
        first = await caller.until(MessageType.PARTIAL_RESULT, *ENDINGS)
        probe.expect(first.type not in ENDINGS, f"a partial result for {what}", first.type.name)
        await caller.ending_of(number, number)


@cases.add(
    "server.body.malformed",
    "Frames that do not add up are not acted on.",
    covers="N29",
    needs=SCRIPTED,
)
async def malformed_frames(place: Place, probe: Probe) -> None:
    for what, body in bodies.malformed_tokens(b"stream 1"):
        await _expect_unused(await in_session(place, probe), what, body, MessageType.PARTIAL_RESULT)


@cases.add(
    "server.body.tensors",
    "Tensors of any size come back with their padding.",
    covers="N93",
    needs=TENSORS,
)
async def tensors(place: Place, probe: Probe) -> None:
    caller = await _in_tensor_session(place, probe)
    for number, (body, _) in enumerate(bodies.sound_tensors(), 1):
        await _expect_echo(caller, number, body, wire.Profile.TENSOR)


@cases.add(
    "server.body.malformed-tensors",
    "Tensors that do not add up get no result.",
    covers="N93",
    needs=TENSORS,
)
async def malformed_tensors(place: Place, probe: Probe) -> None:
    for what, body in bodies.malformed_tensors():
        await _expect_unused(
            await _in_tensor_session(place, probe), what, body, MessageType.RESULT_PUSH
        )
