import array
import contextlib
import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from moorage.core.errors import UsageError
from moorage.protocols.nnrp import Frame, MalformedError, Payload, Tensor, TooLargeError, wire
from moorage.protocols.nnrp.wire import Decoder, Header, MessageType, Packet, PayloadKind
from tests.support.nnrp_packets import any_layout, any_packet

LAYOUTS = wire.Layout.__subclasses__()
GOLDEN_LAYOUTS = {
    "current.object_reference": wire.Preview2ObjectReferenceBlock,
    "current.typed_payload.descriptor": wire.Preview2PayloadDescriptor,
    "current.typed_payload.frame_descriptor_region": wire.Preview2PayloadDescriptor,
    "preview3.metadata.typed_payload_descriptor": wire.Preview3PayloadDescriptor,
    "typed_payload_descriptor": wire.PayloadDescriptor,
    "object_reference": wire.ObjectReferenceBlock,
    "body_region": wire.BodyPrelude,
    ".header.": Header,
    ".packet.": Packet,
}
randoms = st.integers(0, 2**32).map(random.Random)


@pytest.fixture
def captured(upstream):
    def load(name):
        path = upstream.parent / "contracts" / name
        if not path.exists():
            pytest.skip(f"{name} is not beside the makers' files")
        return json.loads(path.read_text())

    return load


def test_a_captured_exchange_survives_a_round_trip(captured):
    exchange = captured("nnrp-exchange.json")
    entries = exchange["packets"] + exchange["packets_with_timeout"]
    assert len(entries) == 17
    for entry in entries:
        packet = Packet.decode(bytes.fromhex(entry["packet_hex"]))
        assert (packet.type.name, packet.frame_id) == (entry["type"], entry["frame_id"])
        assert packet.encode().hex() == entry["packet_hex"]
        if packet.body:
            (frame,) = Payload.of_packet(packet).frames()
            assert frame == Frame.tokens(b"hello")
            assert Payload.of_frames(frame).body == packet.body


def test_every_golden_structure_survives_a_round_trip(captured):
    by_name, checked = {form.__name__.lower(): form for form in LAYOUTS}, 0
    for name, digits in captured("nnrp-golden.json").items():
        if ".value." in name or name.endswith(".frame_region"):
            continue  # A bare number, and bare text.
        form = next((form for part, form in GOLDEN_LAYOUTS.items() if part in name), None)
        form = form or by_name[name.replace(".metadata", "").split(".")[1].replace("_", "")]
        data = bytes.fromhex(digits)
        size = form.size if name.endswith("_region") else len(data)
        pieces = [data[start : start + size] for start in range(0, len(data), size)]
        assert b"".join(form.decode(piece).encode() for piece in pieces) == data, name
        checked += 1
    assert checked == 42


def test_all_51_message_types_have_a_shape():
    assert len(MessageType) == 51
    assert set(wire.METADATA) == set(MessageType)


@given(randoms)
def test_every_layout_and_packet_survives_a_round_trip(chance):
    for form in LAYOUTS:
        value = any_layout(chance, form)
        assert form.decode(value.encode()) == value
    for kind in MessageType:
        packet = any_packet(chance, kind)
        assert Packet.decode(packet.encode()) == packet


@pytest.mark.parametrize("form", LAYOUTS)
def test_no_bit_is_silently_ignored(form):
    blank = int.from_bytes(form().encode(), "little")
    for bit in range(8 * form.size):
        data = (blank ^ 1 << bit).to_bytes(form.size, "little")
        field = next((f for f in form.fields if f.offset <= bit // 8 < f.offset + f.size), None)
        if field is None or (field.mask and not field.mask >> (bit - 8 * field.offset) & 1):
            with pytest.raises(MalformedError, match="reserved"):
                form.decode(data)
        elif not field.values:
            assert form.decode(data).encode() == data


@given(randoms, st.sampled_from([1, 7, 100, 5000, 300_000]))
def test_a_stream_may_be_split_anywhere(chance, longest):
    packets = [any_packet(chance) for _ in range(12)]
    for size in (32_768, 32_769, 200_000) if longest > 100 else ():
        large = Packet(MessageType.RESULT_PUSH, wire.ResultPush(), chance.randbytes(size))
        packets.insert(chance.randrange(12), large)
    rest, decoder, decoded = memoryview(b"".join(map(Packet.encode, packets))), Decoder(), []
    while rest:
        cut = chance.randint(1, longest)
        decoded += decoder.feed(rest[:cut])
        rest = rest[cut:]
    assert decoded == packets
    assert not decoder.is_mid_packet


@pytest.mark.parametrize(
    ("head", "error"),
    [
        (Header(MessageType.RESULT_PUSH, 0, 64, 2**26).encode(), TooLargeError),
        (Header(MessageType.RESULT_PUSH, 0, 2**25, 0).encode(), MalformedError),
        (Header(MessageType.RESULT_PUSH, 0x40, 64, 2**25).encode(), MalformedError),
        (Header(MessageType.RESULT_PUSH, 0, 64, 2**25).encode() + b"\xff" * 64, MalformedError),
        (Header(MessageType.PING, 0, 0, 2**25).encode(), MalformedError),
        (b"GET / HTTP/1.1\r\n".ljust(40), MalformedError),
    ],
)
def test_a_bad_packet_is_refused_before_its_body_is_allocated(head, error):
    decoder = Decoder()
    tracemalloc.start()
    try:
        with pytest.raises(error):
            list(decoder.feed(head))
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def damaged(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        start, length = chance.randrange(len(data) + 1), chance.choice([1, 1, 1, 4, 20])
        new = chance.choice([chance.randbytes(length), b"\xff" * length, bytes(length), b""])
        data[start : start + length] = new
    return bytes(data)


@pytest.mark.parametrize("rounds", [3000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_damaged_bytes_are_refused_or_kept_exactly(rounds):
    chance, refused = random.Random(rounds), 0
    bodies = [
        Payload.of_frames(Frame.tokens(b"abc"), Frame(PayloadKind.AUDIO_CHUNK, b"de")),
        Payload.of_tensors(Tensor.of(b"abc"), Tensor.of(b"defg", role=1)),
    ]
    samples = [any_packet(chance).encode() for _ in range(500)]
    for _ in range(rounds):
        data = damaged(chance, b"".join(chance.sample(samples, 2)))
        try:
            assert data.startswith(b"".join(map(Packet.encode, Decoder(2**20).feed(data))))
        except MalformedError:
            refused += 1
        sound = chance.choice(bodies)
        payload = replace(sound, parts=(damaged(chance, sound.body),))
        for read in (payload.frames, payload.tensors, payload.references):
            with contextlib.suppress(MalformedError):
                read()
    assert rounds / 4 < refused < rounds


def test_a_tensor_shares_memory_in_both_directions():
    numbers = array.array("f", range(5))
    payload = Payload.of_tensors(Tensor.of(numbers))
    numbers[0] = 9
    body = bytearray(payload.body)
    (tensor,) = replace(payload, parts=(body,)).tensors()
    assert (tensor.dtype, tensor.data.cast("f").tolist()) == (wire.DType.FP32, [9, 1, 2, 3, 4])
    assert tensor.data.obj is body
    with pytest.raises(UsageError, match="format 'd'"):
        Tensor.of(array.array("d", [1]))
