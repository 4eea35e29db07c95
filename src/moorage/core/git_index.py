"""Reading git's index, to tell a change of what is staged from a refresh of cached stat data.

The layout is described in git's `gitformat-index` manual page.
"""

import hashlib
import struct
from typing import NamedTuple

_HEADER = struct.Struct(">4sII")
_EXTENSION = struct.Struct(">4sI")
_STAT_SIZE = 40
_MODE = slice(24, 28)
_NAME_LENGTH = 0x0FFF
_HAS_EXTENDED_FLAGS = 0x4000
_HASH_SIZES = (20, 32)  # SHA-1 and SHA-256. The file does not say which it uses.
# Version 4 lets a short entry repeat a long path. For all the paths to be this many times the
# size of the file, they would have to average over 1,000 bytes.
_MOST_EXPANSION = 16
# Extensions that git rebuilds at will: cached trees, untracked files, fsmonitor, and offsets.
_CACHES = frozenset({b"TREE", b"UNTR", b"FSMN", b"EOIE", b"IEOT"})


class _Index(NamedTuple):
    paths: list[bytes]
    digest: str


def staged_digest(data: bytes) -> str:
    """A digest of what is staged. For a file that is not an index, a digest of its bytes."""
    index = _read(data)
    return index.digest if index else hashlib.sha256(data).hexdigest()


def staged_paths(data: bytes) -> list[bytes]:
    index = _read(data)
    return index.paths if index else []


def _read(data: bytes) -> _Index | None:
    for hash_size in _HASH_SIZES:
        try:
            return _parse(data, hash_size)
        except (ValueError, IndexError, struct.error):
            continue
    return None


def _parse(data: bytes, hash_size: int) -> _Index:
    signature, version, count = _HEADER.unpack_from(data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    digest = hashlib.sha256()
    paths = []
    path = b""
    offset = _HEADER.size
    room = _MOST_EXPANSION * len(data)
    for _ in range(count):
        flags_at = offset + _STAT_SIZE + hash_size
        flags = data[flags_at] << 8 | data[flags_at + 1]
        name_at = flags_at + (4 if flags & _HAS_EXTENDED_FLAGS else 2)
        digest.update(data[offset : offset + _STAT_SIZE][_MODE])
        digest.update(data[offset + _STAT_SIZE : name_at])
        if version == 4:
            dropped, name_at = _read_varint(data, name_at)
            if dropped > len(path):
                raise ValueError("wrong prefix")
            end = data.index(0, name_at)
            path = path[: len(path) - dropped] + data[name_at:end]
            offset = end + 1
        else:
            end = data.index(0, name_at)
            path = data[name_at:end]
            offset += (end - offset + 8) & ~7
        if min(len(path), _NAME_LENGTH) != flags & _NAME_LENGTH or len(path) > 65536:
            raise ValueError("wrong name length")
        if (room := room - len(path)) < 0:
            raise ValueError("too much repeated")
        digest.update(path + b"\0")
        paths.append(path)
    while offset < len(data) - hash_size:
        name, size = _EXTENSION.unpack_from(data, offset)
        end = offset + _EXTENSION.size + size
        if name not in _CACHES:
            digest.update(data[offset:end])
        offset = end
    if offset != len(data) - hash_size:
        raise ValueError("wrong length")
    return _Index(paths, digest.hexdigest())


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    value = -1
    for position in range(offset, offset + 4):
        value = (value + 1) << 7 | data[position] & 0x7F
        if data[position] < 0x80:
            return value, position + 1
    raise ValueError("overlong number")
