"""What a submit or a result carries: bare bytes, typed frames or tensors."""

import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import astuple, replace

from moorage.core.errors import UsageError
from moorage.protocols.nnrp.errors import MalformedError
from moorage.protocols.nnrp.wire import (
    BodyPrelude,
    CacheKind,
    DType,
    FrameSubmit,
    InlineObject,
    ObjectReferenceBlock,
    Packet,
    PayloadDescriptor,
    PayloadKind,
    Profile,
    ResultPush,
    TensorSection,
)
from moorage.protocols.nnrp.wire.layout import Bytes

TOKEN_SCHEMA = (0x1001, 3)
SNAPSHOT, APPEND = 1, 2
_DTYPES = {
    "e": DType.FP16,
    "f": DType.FP32,
    "b": DType.INT8,
    "B": DType.UINT8,
    "h": DType.INT16,
    "H": DType.UINT16,
}
_SUBMIT, _RESULT = FrameSubmit(), ResultPush()


class Frame(Struct, frozen=True):
    """One typed frame. `schema` is an id and a version."""

    kind: int
    data: Bytes
    profile: int = Profile.UNSPECIFIED
    schema: tuple[int, int] = (0, 0)
    stream_semantics: int = SNAPSHOT
    flags: int = 0

    @classmethod
    def tokens(cls, data: Bytes) -> Self:
        return cls(PayloadKind.TOKEN_CHUNK, data, Profile.TOKEN, TOKEN_SCHEMA, APPEND, flags=2)


class Tensor(Struct, frozen=True):
    """A view of raw elements, tile after tile. NNRP does not carry a shape."""

    data: memoryview
    dtype: int
    tile_lengths: tuple[int, ...]
    role: int = 0
    layout: int = 0
    codec: int = 0
    stride: int = 0

    @classmethod
    def of(cls, array: Any, *, role: int = 0) -> Self:
        """One tile that shares the memory of `array`, which is any contiguous buffer."""
        view = memoryview(array)
        dtype = _DTYPES.get(view.format.lstrip("<=@"))
        if dtype is None or not view.c_contiguous:
            raise UsageError(
                f"NNRP cannot carry this array (format '{view.format}').",
                "Pass a C-contiguous one of float16, float32, or 8- or 16-bit integers.",
            )
        return cls(view.cast("B") if view.nbytes else memoryview(b""), dtype, (view.nbytes,), role)


class Payload(Struct, frozen=True, gc=False):
    """A body in `parts`, and what the metadata says of it. Nothing is parsed until asked for.

    `meta` is the metadata that it arrived with. When sending, it supplies the other fields.
    """

    parts: tuple[Bytes, ...]
    kinds: int = int(PayloadKind.OPAQUE_BYTES)
    frame_count: int = 1
    section_count: int = 0
    tile_count: int = 0
    meta: FrameSubmit | ResultPush | None = None

    @classmethod
    def of_frames(cls, *frames: Frame) -> Self:
        descriptors, kinds, offset = [], 0, 0
        for frame in frames:
            binding = (frame.profile, frame.kind, frame.flags, *frame.schema)
            place = (frame.stream_semantics, offset, len(frame.data))
            descriptors.append(PayloadDescriptor(*binding, *place).encode())
            kinds, offset = kinds | int(frame.kind), offset + len(frame.data)
        table = b"".join(descriptors)
        head = BodyPrelude(0, 0, len(table), offset).encode() + table
        return cls((head, *(frame.data for frame in frames)), kinds, len(frames))

    @classmethod
    def of_tensors(cls, *tensors: Tensor) -> Self:
        """The arrays are not copied, so leave them unchanged until the operation has ended."""
        tile_counts = {len(tensor.tile_lengths) for tensor in tensors}
        if len(tile_counts) != 1 or any(a.role >= b.role for a, b in pairwise(tensors)):
            raise UsageError("Tensors need rising roles and the same number of tiles.")
        parts: list[Bytes] = []
        size = 0
        for tensor in tensors:
            lengths = struct.pack(f"<{len(tensor.tile_lengths)}I", *tensor.tile_lengths)
            section = TensorSection(
                role_id=tensor.role,
                codec_id=tensor.codec,
                dtype_id=tensor.dtype,
                layout_id=tensor.layout,
                section_flags=2 if tensor.stride else 0,
                length_table_bytes=len(lengths),
                payload_bytes=len(tensor.data),
                payload_stride_bytes=tensor.stride,
            )
            head = bytes(-size % 8) + section.encode() + lengths
            parts += (head, tensor.data)
            size += len(head) + len(tensor.data)
        # The tiles are a dense range, whose index is empty.
        blocks = InlineObject(CacheKind.TILE_INDEX_BLOCK).encode()
        blocks += InlineObject(CacheKind.TENSOR_SECTION_TABLE, 0, size).encode()
        head = BodyPrelude(len(blocks) + _aligned(size)).encode() + blocks
        whole = (head, *parts, bytes(-size % 8))
        return cls(whole, int(PayloadKind.TENSOR), 0, len(tensors), tile_counts.pop())

    @classmethod
    def of_packet(cls, packet: Packet) -> Self:
        meta = packet.meta
        kinds, frames = meta.payload_kind_bitmap, meta.payload_frame_count
        return cls((packet.body,), kinds, frames, meta.section_count, meta.tile_count, meta)

    @property
    def body(self) -> Bytes:
        return self.parts[0] if len(self.parts) == 1 else b"".join(self.parts)

    def frames(self) -> list[Frame]:
        """Raises `MalformedError` unless the body is exactly what the metadata says."""
        _, _, table, data, _, _ = self._regions()
        if len(table) != self.frame_count * PayloadDescriptor.size:
            raise MalformedError(f"The body does not describe {self.frame_count} frames.")
        frames, kinds, offset = [], 0, 0
        for start in range(0, len(table), PayloadDescriptor.size):
            entry = PayloadDescriptor.decode(table[start : start + PayloadDescriptor.size])
            kind, profile = entry.payload_kind, entry.profile_id
            if entry.offset != offset:
                raise MalformedError("The body's frames do not follow each other.")
            if kind == PayloadKind.TENSOR or profile == Profile.TENSOR:
                raise MalformedError("A tensor belongs in a section, not in a typed frame.")
            if kind == PayloadKind.TOKEN_CHUNK and profile != Profile.TOKEN:
                raise MalformedError("A token frame needs the token profile.")
            kinds, offset = kinds | kind, offset + entry.length
            schema, piece = (entry.schema_id, entry.schema_version), data[entry.offset : offset]
            frames.append(
                Frame(kind, piece, profile, schema, entry.stream_semantics, entry.descriptor_flags)
            )
        if offset != len(data) or kinds != self.kinds & ~int(PayloadKind.TENSOR):
            raise MalformedError("The body's frames do not match its length or its kinds.")
        return frames

    def tensors(self) -> list[Tensor]:
        """Views into the body, for `numpy.frombuffer` and the like."""
        tables = (
            data for kind, data in self.inline_objects() if kind == CacheKind.TENSOR_SECTION_TABLE
        )
        table, tensors, start = next(tables, memoryview(b"")), [], 0
        for _ in range(self.section_count):
            section = TensorSection.decode(table[start : start + TensorSection.size])
            section.check()
            lengths_start = start + TensorSection.size + section.codec_table_bytes
            data_start = lengths_start + section.length_table_bytes
            end = data_start + section.payload_bytes
            if end > len(table) or section.length_table_bytes != 4 * self.tile_count:
                raise MalformedError("A tensor section does not fit its table or its tiles.")
            lengths = struct.unpack_from(f"<{self.tile_count}I", table, lengths_start)
            stride = section.payload_stride_bytes
            if section.payload_bytes != (stride * self.tile_count or sum(lengths)):
                raise MalformedError("A tensor's tiles do not add up to its length.")
            coding = (section.role_id, section.layout_id, section.codec_id, stride)
            tensors.append(Tensor(table[data_start:end], section.dtype_id, lengths, *coding))
            start = _aligned(end)
        return tensors

    def inline_objects(self) -> Iterator[tuple[int, memoryview]]:
        """Each object's `CacheKind` and bytes."""
        region = self._regions()[0]
        while region:
            block = InlineObject.decode(region[: InlineObject.size])
            end = InlineObject.size + block.object_bytes
            if end > len(region):
                raise MalformedError("An inline object runs past its region.")
            yield block.object_kind, region[InlineObject.size : end]
            region = region[_aligned(end) :]

    def references(self) -> list[ObjectReferenceBlock]:
        region, size = self._regions()[1], ObjectReferenceBlock.size
        starts = range(0, len(region), size)
        return [ObjectReferenceBlock.decode(region[start : start + size]) for start in starts]

    def _regions(self) -> list[memoryview]:
        body = memoryview(self.body)
        lengths = astuple(BodyPrelude.decode(body[: BodyPrelude.size]))
        edges = list(accumulate(lengths, initial=BodyPrelude.size))
        if edges[-1] != len(body):
            raise MalformedError(f"The body has {len(body)} bytes, and declares {edges[-1]}.")
        return [body[start:end] for start, end in pairwise(edges)]


def as_payload(given: Payload | Bytes) -> Payload:
    if isinstance(given, Payload):
        return given
    return Payload((given if isinstance(given, bytes) else memoryview(given).cast("B"),))


def submit_metadata(payload: Payload, operation_id: int) -> FrameSubmit:
    return replace(
        payload.meta if isinstance(payload.meta, FrameSubmit) else _SUBMIT,
        operation_id=operation_id,
        payload_kind_bitmap=payload.kinds,
        payload_frame_count=payload.frame_count,
        section_count=payload.section_count,
        tile_count=payload.tile_count,
    )


def result_metadata(payload: Payload, profile: int) -> ResultPush:
    base = payload.meta if isinstance(payload.meta, ResultPush) else _RESULT
    return replace(
        base,
        active_profile_id=profile,
        payload_kind_bitmap=payload.kinds,
        payload_frame_count=payload.frame_count,
        section_count=payload.section_count,
        tile_count=payload.tile_count,
        covered_tile_count=payload.tile_count - base.dropped_tile_count,
    )


def _aligned(size: int) -> int:
    return size + -size % 8
