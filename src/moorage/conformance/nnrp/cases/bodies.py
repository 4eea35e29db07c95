"""The bodies of submits and results, sound and not, for either role.

They are packed here from the specs' tables, and not by Moorage's codec, which they judge.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from moorage.conformance.nnrp.cases.samples import changed, patched
from moorage.protocols.nnrp.wire import Packet, PayloadKind, Profile

_PRELUDE, _DESCRIPTOR, _BLOCK = 32, 24, 16
_FIRST_SECTION = _PRELUDE + 2 * _BLOCK
_UINT8 = 5
_TILE_INDEX, _SECTION_TABLE = 2, 3


class Body(NamedTuple):
    data: bytes
    fields: dict[str, int]  # What the metadata says of it.

    def within(self, packet: Packet) -> Packet:
        packet = changed(packet, **self.fields)
        packet.body = self.data
        return packet

    def with_bytes(self, offset: int, new: bytes) -> "Body":
        return self._replace(data=patched(self.data, offset, new))

    def with_fields(self, **fields: int) -> "Body":
        return self._replace(fields=self.fields | fields)


def typed(*frames: tuple[PayloadKind, bytes]) -> Body:
    table, data = b"", b"".join(content for _, content in frames)
    offsets = accumulate((len(content) for _, content in frames), initial=0)
    for (kind, content), offset in zip(frames, offsets, strict=False):
        is_token = kind is PayloadKind.TOKEN_CHUNK
        binding = (Profile.TOKEN, kind, 2, 0x1001, 3, 2) if is_token else (0, kind, 0, 0, 0, 1)
        table += struct.pack("<HBBIIH2xII", *binding, offset, len(content))
    kinds = sum({kind for kind, _ in frames})
    return Body(
        struct.pack("<8xII16x", len(table), len(data)) + table + data,
        {"payload_kind_bitmap": kinds, "payload_frame_count": len(frames)},
    )


def tokens(*texts: bytes) -> Body:
    return typed(*((PayloadKind.TOKEN_CHUNK, text) for text in texts))


def sound_tokens(text: bytes) -> Iterator[tuple[str, Body]]:
    """Each has `text` as its first frame, and no other frame with any bytes."""
    plain, others = tokens(text), [(kind, b"") for kind in PayloadKind if kind > 2]
    yield "a frame of each kind", typed((PayloadKind.TOKEN_CHUNK, text), *others)
    for flags in (0, 1, 6, 10):
        yield f"the descriptor flags {flags}", plain.with_bytes(_PRELUDE + 3, bytes([flags]))
    unknown = struct.pack("<H6xII", 0xC001, 0, 3) + b"Kit"  # From the range for local use.
    extended = plain._replace(data=plain.data + unknown)
    yield "an extension frame", extended.with_bytes(16, struct.pack("<II", _BLOCK, 3))


def malformed_tokens(text: bytes) -> Iterator[tuple[str, Body]]:
    """Each would give `text` as its first frame to a reader that checks nothing."""
    sound, second = tokens(text, b"  "), _PRELUDE + _DESCRIPTOR
    yield "a byte after its last region", sound._replace(data=sound.data + b" ")
    yield "its last byte missing", sound._replace(data=sound.data[:-1])
    yield "a flag in its prelude", sound.with_bytes(24, b"\x01")
    yield "a reserved byte of its prelude set", sound.with_bytes(31, b"\x01")
    yield "more descriptors than frames", sound.with_fields(payload_frame_count=1)
    yield "more frames than descriptors", sound.with_fields(payload_frame_count=3)
    yield "a kind that is not declared", sound.with_bytes(second + 2, b"\x40")
    yield "a tensor as a typed frame", sound.with_bytes(second, b"\x01\0\x01")
    yield "a tensor's profile on a typed frame", sound.with_bytes(second, b"\x01")
    yield "a token frame with no profile", sound.with_bytes(second, b"\0")
    yield "a declared kind with no frame", sound.with_fields(payload_kind_bitmap=0x42)
    yield "a kind that has no bit", sound.with_bytes(second + 2, b"\x03")
    yield "a byte that no frame has", sound.with_bytes(second + 20, b"\x01")
    yield "a reserved flag in a descriptor", sound.with_bytes(second + 3, b"\x10")
    yield "a reserved byte of a descriptor set", sound.with_bytes(second + 14, b"\x01")
    yield "frames that overlap", sound.with_bytes(second + 16, bytes([len(text) - 1]))
    yield "a frame past its region", sound.with_bytes(second + 20, b"\x03")


def tensors(*sections: Sequence[bytes], stride: int = 0) -> Body:
    """Each section is a list of tiles of bytes. Their roles count from 1."""
    table = b""
    for role, tiles in enumerate(sections, 1):
        lengths = b"".join(len(tile).to_bytes(4, "little") for tile in tiles)
        data = b"".join(tile.ljust(stride, b"\0") for tile in tiles)
        sizes = (len(lengths), len(data), stride)
        head = struct.pack("<HxB2xH8xIII4x", role, _UINT8, 2 * bool(stride), *sizes)
        table = _padded(table) + head + lengths + data
    blocks = struct.pack("<H14xH6xI4x", _TILE_INDEX, _SECTION_TABLE, len(table)) + _padded(table)
    counts = {"section_count": len(sections), "tile_count": len(sections[0])}
    return Body(
        struct.pack("<I28x", len(blocks)) + blocks,
        {"payload_kind_bitmap": PayloadKind.TENSOR, "payload_frame_count": 0, **counts},
    )


def sound_tensors() -> Iterator[tuple[Body, list[bytes]]]:
    """Each body, and the bytes of each of its sections. Their sizes call for every padding."""
    for size in range(1, 9):
        sections = [[b"a" * size], [b"b" * (2 * size)], [b"c" * (size + 2)]]
        yield tensors(*sections), [tiles[0] for tiles in sections]
    yield (
        tensors([b"a", b"", b"bcd"], [b"ef", b"g", b"h" * 70_000]),
        [b"abcd", b"efg" + b"h" * 70_000],
    )
    yield tensors([b"abc", b"def"], stride=3), [b"abcdef"]


def malformed_tensors() -> Iterator[tuple[str, Body]]:
    sound = tensors([b"ab", b"cd"])
    yield "a section too many", sound.with_fields(section_count=2)
    yield "fewer tiles than lengths", sound.with_fields(tile_count=1)
    for what, offset, new in (
        ("a table past its region", -8, b"\x7f"),
        ("a flag on its table", -14, b"\x01"),
        ("a reserved byte of its table's header set", -1, b"\x01"),
        ("a flag for codecs, and no codecs", 6, b"\x01"),
        ("a flag for a stride, and no stride", 6, b"\x02"),
        ("a reserved flag in a section", 6, b"\x04"),
        ("a section past its table", 20, b"\x05"),
        ("a reserved byte of a section set", 31, b"\x01"),
        ("tiles that do not add up", 32, b"\x01"),
    ):
        yield what, sound.with_bytes(_FIRST_SECTION + offset, new)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)
