"""Members as a tar file that is the same for the same members, and ends in its own digest.

`tarfile` encodes single headers here. Its reader is not used, because it remembers every member,
takes an extended header of any size into memory, and reads a cut header as the end.
"""

import hashlib
import re
import tarfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from moorage.core.effects import EntryType
from moorage.core.progress import Meter
from moorage.store.transfer.members import CHUNK, HEADER, Member

_BLOCK = tarfile.BLOCKSIZE
_SEAL = b"sha256"
_LARGEST_EXTENSION = 1 << 20
_CODEC = ("utf-8", "surrogateescape")
_TAR_TYPES: dict[EntryType, bytes] = {
    "file": tarfile.REGTYPE,
    "directory": tarfile.DIRTYPE,
    "symlink": tarfile.SYMTYPE,
    "fifo": tarfile.FIFOTYPE,
}
_ENTRY_TYPES = {code: kind for kind, code in _TAR_TYPES.items()}
_RECORD = re.compile(rb"(\d{1,7}) ([^=]+)=")
_TIME = re.compile(rb"(-?)(\d{1,10})(?:\.(\d{1,9}))?")


def write_archive(members: Iterable[Member], file: BinaryIO, meter: Meter) -> str:
    """Return the digest of everything before the seal."""
    digest = hashlib.sha256()
    for member in members:
        for piece in _encode(member):
            file.write(piece)
            digest.update(piece)
            meter.add(len(piece))
    file.write(_ending(digest.hexdigest()))
    return digest.hexdigest()


def is_archive(start: bytes) -> bool:
    return start.startswith(HEADER + b"\0")


def _ending(digest: str) -> bytes:
    seal = Member(_SEAL, size=len(digest), chunks=[digest.encode()])
    return b"".join(_encode(seal)) + bytes(2 * _BLOCK)


def _encode(member: Member) -> Iterator[bytes]:
    info = tarfile.TarInfo(member.name.decode(*_CODEC))
    info.type, info.mode, info.size = _TAR_TYPES[member.type], member.mode, member.size
    info.linkname = member.target.decode(*_CODEC)
    if member.mtime_ns:
        seconds, nanoseconds = divmod(abs(member.mtime_ns), 10**9)
        info.pax_headers = {"mtime": f"{'-' * (member.mtime_ns < 0)}{seconds}.{nanoseconds:09}"}
    yield info.tobuf(tarfile.PAX_FORMAT, *_CODEC)
    yield from member.chunks
    yield bytes(-member.size % _BLOCK)


class ArchiveReader:
    """Raises `ValueError` for damage. No member is sound until the last has been read."""

    def __init__(self, file: BinaryIO, meter: Meter) -> None:
        self._file = file
        self._meter = meter
        self._digest = hashlib.sha256()

    def __iter__(self) -> Iterator[Member]:
        block = self._file.read(_BLOCK)
        if not is_archive(block):
            is_compressed = block.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"PK"))
            raise ValueError("it is compressed" if is_compressed else "it is not a Moorage export")
        while not block.startswith(_SEAL + b"\0"):
            member = self._member(self._counted(block, _BLOCK))
            yield member
            for _ in member.chunks:
                pass
            self._read(-member.size % _BLOCK)
            block = self._file.read(_BLOCK)
        expected = _ending(self._digest.hexdigest())
        actual = block + self._file.read(len(expected))
        if len(actual) < len(expected):
            raise ValueError("it is cut short")
        if actual != expected:
            raise ValueError("its content does not match its digest")

    def _member(self, block: bytes) -> Member:
        info, extended = _decode(block), {}
        if info.type == tarfile.XHDTYPE:
            if not 0 <= info.size <= _LARGEST_EXTENSION:
                raise ValueError("a header is larger than 1 MiB")
            extended = _records(self._read(info.size + -info.size % _BLOCK)[: info.size])
            info = _decode(self._read(_BLOCK))
        name = extended.get(b"path", info.name.encode(*_CODEC))
        size = int(extended.get(b"size", info.size))
        if info.type not in _ENTRY_TYPES or size < 0 or (size and not info.isreg()):
            raise ValueError(f"{name[:200]!r} is not a file, directory, symlink or FIFO")
        if not 0 <= info.mode <= 0o7777:  # tar's other spellings of a number have no bounds.
            raise ValueError("a header is damaged")
        return Member(
            name=name.removesuffix(b"/") if info.isdir() else name,
            type=_ENTRY_TYPES[info.type],
            mode=info.mode,
            mtime_ns=_nanoseconds(extended.get(b"mtime", b"0")),
            size=size,
            chunks=(self._read(min(CHUNK, size - done)) for done in range(0, size, CHUNK)),
            target=extended.get(b"linkpath", info.linkname.encode(*_CODEC)),
        )

    def _read(self, size: int) -> bytes:
        return self._counted(self._file.read(size), size)

    def _counted(self, data: bytes, expected_size: int) -> bytes:
        if len(data) < expected_size:
            raise ValueError("it is cut short")
        self._digest.update(data)
        self._meter.add(len(data))
        return data


def _decode(block: bytes) -> tarfile.TarInfo:
    try:
        return tarfile.TarInfo.frombuf(block, *_CODEC)
    except tarfile.HeaderError as error:
        raise ValueError("it has no seal" if not any(block) else "a header is damaged") from error


def _records(data: bytes) -> dict[bytes, bytes]:
    """An extended header is a run of `LENGTH KEY=VALUE` lines."""
    records, start = {}, 0
    while start < len(data):
        match = _RECORD.match(data, start)
        end = start + int(match[1]) if match else 0
        if not match or end <= match.end() or data[end - 1 : end] != b"\n":
            raise ValueError("an extended header is damaged")
        records[match[2]] = data[match.end() : end - 1]
        start = end
    return records


def _nanoseconds(text: bytes) -> int:
    match = _TIME.fullmatch(text)
    if not match:
        raise ValueError("a time is damaged")
    value = int(match[2]) * 10**9 + int((match[3] or b"").ljust(9, b"0"))
    return -value if match[1] else value
