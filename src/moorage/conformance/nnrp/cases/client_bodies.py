"""How a client builds and reads the bodies of submits and results."""

import time
from collections.abc import Iterable

from moorage.conformance import Cases, Probe
from moorage.conformance.nnrp.cases import bodies
from moorage.conformance.nnrp.cases.client_driver import SLOW, Callee, Stage, Task, counting, result
from moorage.conformance.nnrp.cases.samples import changed
from moorage.conformance.nnrp.wire.frames import Identity
from moorage.protocols.nnrp import MalformedError, Payload, wire
from moorage.protocols.nnrp.wire import MessageType, Packet

cases = Cases[Stage]("Bodies")

_SECTIONS = ("a", "bcdef", "ghi")


async def _result_of(callee: Callee, ids: Identity, body: bodies.Body) -> str | None:
    profile = wire.Profile.TENSOR if "tile_count" in body.fields else wire.Profile.TOKEN
    covered = body.fields.get("tile_count", 0)
    await callee.send(
        changed(body.within(result(ids)), active_profile_id=profile, covered_tile_count=covered)
    )
    return callee.probe.present(
        (await callee.outcomes(1)).get(ids.operation_id), "its outcome"
    ).result


async def _in_session(stage: Stage, task: Task) -> Callee:
    callee = await stage.call(task)
    await callee.send(await callee.await_hello())
    opened = await callee.await_opening(task.requests)
    if task.tensors and opened.meta.accepted_profile_id != wire.Profile.TENSOR:
        callee.probe.skip("The client does not follow `tensors` in its task.")
    await callee.send(opened)
    return callee


async def _expect_unused(
    stage: Stage, task: Task, forms: Iterable[tuple[str, bodies.Body]]
) -> None:
    for what, body in forms:
        callee = await _in_session(stage, task)
        (ids,) = await callee.submits(1)
        text = await _result_of(callee, ids, body)
        # Upstream's wire target sends bare bodies, so a client may pass on the bytes as they came.
        is_unparsed = text is None or "\0" in text
        callee.probe.expect(is_unparsed, f"no result from a body with {what}", text)


@cases.add("client.body.frames", "A result's many frames are read in order.", covers="N29")
async def frames(stage: Stage, probe: Probe) -> None:
    callee, (ids,) = await stage.all_in_flight(Task(requests=1))
    texts = [str(number) * (number % 4) for number in range(300)]
    text = await _result_of(callee, ids, bodies.tokens(*map(str.encode, texts)))
    probe.equal(text, "".join(texts), "the result")


@cases.add("client.body.forms", "A result is read in each of its forms.", covers="N29")
async def forms(stage: Stage, probe: Probe) -> None:
    sound = list(bodies.sound_tokens(b"Text."))
    callee, submits = await stage.all_in_flight(Task(requests=len(sound)))
    for ids, (what, body) in zip(submits, sound, strict=True):
        probe.equal(await _result_of(callee, ids, body), "Text.", f"the result with {what}")


@cases.add(
    "client.body.malformed", "Frames that do not add up are no result.", covers="N29", timeout=SLOW
)
async def malformed_frames(stage: Stage, probe: Probe) -> None:
    await _expect_unused(stage, Task(requests=1), bodies.malformed_tokens(b"Text."))


@cases.add("client.body.submit", "Its frames agree with its submit's metadata.", covers="N29")
async def token_submit(stage: Stage, probe: Probe) -> None:
    submit = await (await _in_session(stage, Task(requests=1))).until(MessageType.FRAME_SUBMIT)
    try:
        Payload.of_packet(submit).frames()
    except MalformedError as error:
        probe.fail("a prelude and descriptors that match the metadata", error.cause)


@cases.add("client.body.tensor-submit", "Its tensors have their tables and padding.", covers="N93")
async def tensor_submit(stage: Stage, probe: Probe) -> None:
    callee = await _in_session(stage, Task(requests=1, tensors=_SECTIONS))
    submit = await callee.until(MessageType.FRAME_SUBMIT)
    sound = bodies.tensors(*([text.encode()] for text in _SECTIONS))
    seen = {name: getattr(submit.meta, name) for name in sound.fields}
    probe.equal(seen, sound.fields, "the submit's metadata")
    try:
        read = [
            (each.role, bytes(each.data).decode(errors="replace"))
            for each in Payload.of_packet(submit).tensors()
        ]
    except MalformedError as error:
        probe.fail("sections that match the metadata", error.cause)
    probe.equal(read, list(enumerate(_SECTIONS, 1)), "the sections' roles and bytes")


@cases.add("client.body.tensors", "A result's tensors are read whole, at any size.", covers="N93")
async def tensors(stage: Stage, probe: Probe) -> None:
    sound = list(bodies.sound_tensors())
    callee = await _in_session(stage, Task(requests=len(sound), tensors=_SECTIONS))
    for ids, (body, sections) in zip(await callee.submits(len(sound)), sound, strict=True):
        probe.equal(await _result_of(callee, ids, body), b" ".join(sections).decode(), "the result")


@cases.add(
    "client.body.malformed-tensors",
    "Tensors that do not add up are no result.",
    covers="N93",
    timeout=SLOW,
)
async def malformed_tensors(stage: Stage, probe: Probe) -> None:
    await _expect_unused(stage, Task(requests=1, tensors=_SECTIONS), bodies.malformed_tensors())


@cases.add(
    "client.body.large",
    "Large submits arrive whole and in order at a server that is slow to read.",
    covers="N7 N8 N29",
)
async def large(stage: Stage, probe: Probe) -> None:
    task = Task(text_bytes=3 * 2**20 + 1)
    callee = await _in_session(stage, task)
    time.sleep(0.1)  # With the loop stopped, nothing is read, so the client's socket fills up.
    for _ in range(task.requests):
        body = bytes((await callee.until(MessageType.FRAME_SUBMIT)).body)
        if len(body) < task.text_bytes:
            probe.skip("The client does not follow `text_bytes`.")
        probe.expect(counting(task.text_bytes) in body, "the bytes of its task", "others")


@cases.add(
    "client.body.backlog",
    "A small packet that has to wait behind large submits is still sent.",
    covers="N17",
    level="optional",
)
async def backlog(stage: Stage, probe: Probe) -> None:
    callee = await _in_session(stage, Task(text_bytes=8 * 2**20))
    time.sleep(0.2)  # With the loop stopped, the client's socket fills up.
    await callee.send(Packet(MessageType.PING, None, b"", callee.session_id))
    time.sleep(0.1)
    await callee.until(MessageType.PONG)
