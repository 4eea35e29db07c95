"""The checks of submits, results and what they carry."""

import array
import asyncio

from msgspec.structs import replace

from moorage.conformance.nnrp.subject.checks.bench import Bench, Checks
from moorage.protocols import nnrp
from moorage.protocols.nnrp import Frame, Payload, Tensor, wire
from moorage.protocols.nnrp.payload import result_metadata, submit_metadata
from moorage.protocols.nnrp.state import CacheKey
from moorage.protocols.nnrp.wire import MessageType, OperationState, Packet, PayloadKind

checks = Checks()

_FRAMES = (
    Frame.tokens(b"words"),
    Frame(PayloadKind.AUDIO_CHUNK, b"\x01\x02", flags=1),
    Frame(PayloadKind.STRUCTURED_EVENT, b"{}", schema=(7, 2)),
)
_TENSORS = (Tensor.of(array.array("f", [1, 2, 3])), Tensor.of(array.array("h", [4, 5]), role=1))
_REFERENCE = wire.ObjectReferenceBlock(wire.CacheKind.CAMERA_BLOCK, 0, 1, 2, 3)


def _with_reference(payload: Payload) -> Payload:
    body, size = bytes(payload.body), wire.BodyPrelude.size
    prelude = replace(wire.BodyPrelude.decode(body[:size]), object_reference_bytes=_REFERENCE.size)
    split = size + prelude.inline_object_bytes
    return replace(
        payload, parts=(prelude.encode(), body[size:split], _REFERENCE.encode(), body[split:])
    )


def _parse_and_emit(
    bench: Bench, kind: MessageType, meta: wire.FrameSubmit | wire.ResultPush
) -> None:
    for sent in (Payload.of_tensors(*_TENSORS), Payload.of_frames(*_FRAMES)):
        given = replace(_with_reference(sent), meta=meta)
        is_submit = kind is MessageType.FRAME_SUBMIT
        whole = submit_metadata(given, 5) if is_submit else result_metadata(given, 1)
        read = Payload.of_packet(bench.round_trip(Packet(kind, whole, given.body, 1, 2)))
        bench.equal(read.references(), [_REFERENCE], "the references")
        bench.equal(read.tensors(), list(_TENSORS) if sent.section_count else [], "the sections")
        bench.equal(read.frames(), list(_FRAMES) if sent.frame_count else [], "the frames")


@checks.add("l1.frame_submit.message.parse_emit")
async def submit_message(bench: Bench) -> None:
    _parse_and_emit(
        bench, MessageType.FRAME_SUBMIT, wire.FrameSubmit(submit_mode=2, object_ref_mask=1)
    )


@checks.add("l1.result_push.message.parse_emit")
async def result_message(bench: Bench) -> None:
    for result_class, flags in ((1, 4), (2, 1)):  # Partial, and stale.
        meta = wire.ResultPush(206, flags, result_class=result_class, reused_frame_id=1)
        _parse_and_emit(bench, MessageType.RESULT_PUSH, meta)


@checks.add("l1.result_push.object_reference.resolve")
async def resolve_reference(bench: Bench) -> None:
    client, server = await bench.both_ends()
    (block,) = (await client.call(_with_reference(Payload.of_frames(*_FRAMES)))).references()
    key = CacheKey(block.cache_namespace, block.cache_key_hi, block.cache_key_lo)
    with bench.refused(wire.ErrorCode.CACHE_MISS):
        client.cache.get(key, 0)
    put = wire.CachePut(key.namespace, block.object_kind, key.high, key.low, object_bytes=4)
    await server.send(MessageType.CACHE_PUT, put, b"lens")
    await server.next_control(MessageType.CACHE_ACK)
    bench.equal(bytes(client.cache.get(key, 0).data), b"lens", "the object")


@checks.add(
    "l1.typed_payload.region.pack", "l2.payload.typed.buffer_ownership.relative_region.validation"
)
async def regions(bench: Bench) -> None:
    result = await (await bench.session()).call(_with_reference(Payload.of_frames(*_FRAMES)))
    bench.equal(result.frames(), list(_FRAMES), "the frames")
    size, start = wire.PayloadDescriptor.size, wire.BodyPrelude.size + _REFERENCE.size
    places = range(start, start + 3 * size, size)
    offsets = [wire.PayloadDescriptor.decode(result.body[at : at + size]).offset for at in places]
    bench.equal(offsets, [0, 5, 7], "the offsets, which count from the frames' own region,")
    is_borrowed = all(memoryview(frame.data).obj is result.body for frame in result.frames())
    bench.expect(is_borrowed, "views of the body", "copies")


@checks.add("l1.frame_submit.tensor.inline", "l1.frame_submit.tensor.inline.routing.validation")
async def inline_tensor(bench: Bench) -> None:
    seen = []

    async def record(request: nnrp.Request) -> Payload:
        seen.append((request.session.id, request.frame_id, request.id))
        return Payload.of_tensors(*request.payload.tensors())

    session = await bench.session(record, profile=wire.Profile.TENSOR)
    operation = await session.submit(Payload.of_tensors(*_TENSORS), operation_id=70)
    bench.equal((await operation.result()).tensors(), list(_TENSORS), "the tensors")
    bench.equal(seen, [(session.id, 1, 70)], "the session, the frame and the operation")
    bench.rejects(Packet(MessageType.FRAME_SUBMIT, wire.FrameSubmit(), b"", 1, 1), "operation 0")


@checks.add(
    "l1.result_push.basic.terminal.validation",
    "l1.token_profile.partial.validation",
    "l2.result_push.basic.event_pump.single_terminal.validation",
    "l2.profile.token.partial.callback_polling.validation",
    "l2.payload.typed.callback_polling.descriptor_consistency.validation",
)
async def partial_then_terminal(bench: Bench) -> None:
    """Read at once, or after the end, the same chunks come in order, and then one result."""
    chunks = [Frame.tokens(word) for word in (b"one", b"two", b"three")]
    ending = [replace(Frame.tokens(b"."), flags=1), Frame(PayloadKind.STRUCTURED_EVENT, b'"stop"')]

    async def stream(request: nnrp.Request) -> Payload:
        for chunk in chunks:
            await request.partial(Payload.of_frames(chunk).body)
        return Payload.of_frames(*ending)

    session = await bench.session(stream)
    for is_polled in (False, True):
        operation = await session.submit(b"go")
        while is_polled and operation.state is not OperationState.COMPLETED:
            await asyncio.sleep(0.001)
        bodies = [Payload((packet.body,), PayloadKind.TOKEN_CHUNK) async for packet in operation]
        bench.equal([frame for body in bodies for frame in body.frames()], chunks, "the chunks")
        bench.equal((await operation.result()).frames(), ending, "the result")
        bench.equal([packet async for packet in operation], [], "what follows the result")
