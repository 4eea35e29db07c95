"""The objects that a peer has declared, kept up to date by its deltas."""

from msgspec import Struct

from moorage.protocols.nnrp.errors import RefusedError
from moorage.protocols.nnrp.wire import (
    ErrorCode,
    ObjectDelta,
    ObjectDescriptor,
    ObjectReference,
    ObjectRelease,
    Packet,
)

_COMPRESSED, _FINAL = 2, 4


class SharedObject(Struct):
    descriptor: ObjectDescriptor
    data: bytearray
    """As far as deltas have written it."""
    version: int = 0
    """The sequence number of the newest delta."""
    is_final: bool = False


class ObjectTable:
    """A packet that cannot be applied raises `RefusedError` and changes nothing."""

    def __init__(self, max_objects: int, max_bytes: int) -> None:
        self._max_objects, self._max_bytes = max_objects, max_bytes
        self._objects: dict[int, SharedObject] = {}
        self._bytes = 0

    def __contains__(self, object_id: int) -> bool:
        return object_id in self._objects

    def __getitem__(self, object_id: int) -> SharedObject:
        if object_id not in self._objects:
            raise RefusedError(ErrorCode.OBJECT_MISSING, f"Object {object_id} is not declared.")
        return self._objects[object_id]

    def apply(self, packet: Packet) -> None:
        match packet.meta:
            case ObjectDescriptor() as descriptor:
                self._declare(descriptor)
            case ObjectDelta() as delta:
                self._patch(delta, memoryview(packet.body)[delta.metadata_bytes :])
            case ObjectReference() as reference:
                size = self[reference.object_id].descriptor.byte_size
                _require(reference.offset + reference.length <= size, "runs past its end")
            case ObjectRelease() as release:
                self._bytes -= len(self[release.object_id].data)
                del self._objects[release.object_id]

    def _declare(self, descriptor: ObjectDescriptor) -> None:
        _require(descriptor.object_id not in self._objects, "is declared already")
        if len(self._objects) >= self._max_objects:
            raise RefusedError(ErrorCode.LIMIT_EXCEEDED, "Too many objects are declared.")
        self._objects[descriptor.object_id] = SharedObject(descriptor, bytearray())

    def _patch(self, delta: ObjectDelta, data: memoryview) -> None:
        target, end = self[delta.object_id], delta.region_offset + len(data)
        if delta.flags & _COMPRESSED:
            raise RefusedError(ErrorCode.UNSUPPORTED_CAPABILITY, "No compression was negotiated.")
        _require(not target.is_final, "has had its final delta")
        _require(delta.delta_sequence > target.version, "has a newer delta")
        _require(len(data) <= delta.region_bytes, "has a delta larger than its region")
        _require(end <= target.descriptor.byte_size, "has a delta past its end")
        growth = max(end - len(target.data), 0)
        if self._bytes + growth > self._max_bytes:
            raise RefusedError(ErrorCode.LIMIT_EXCEEDED, "The session's objects are too large.")
        self._bytes += growth
        target.data += bytes(growth)
        target.data[delta.region_offset : end] = data
        target.version, target.is_final = delta.delta_sequence, bool(delta.flags & _FINAL)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise RefusedError(ErrorCode.INVALID_STATE, f"The object {problem}.")
