"""The file `plan`, which holds the plan of the change that is being applied, if there is one.

It is overwritten in place. That takes one flush, and emptying it takes no free space.
"""

import os
import struct
import zlib
from pathlib import Path

from moorage.store.durable import sync_path
from moorage.store.sqlite.database import explained

_HEADER = struct.Struct("<QI")  # The plan's length and its CRC-32.
_KEPT_SIZE = 64 << 10


class PlanFile:
    """See `PlanStore`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        is_new = not (path := directory / "plan").exists()
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        if is_new:
            sync_path(directory)

    def read(self) -> bytes:
        """A plan that a crash cut short counts as none, since it was never started."""
        with explained(self._directory):
            header = os.pread(self._file, _HEADER.size, 0).ljust(_HEADER.size, b"\0")
            size, checksum = _HEADER.unpack(header)
            if not 0 < size <= os.fstat(self._file).st_size:
                return b""
            data = os.pread(self._file, size, _HEADER.size)
        return data if zlib.crc32(data) == checksum else b""

    def write(self, data: bytes, *, synced: bool) -> None:
        rest, offset = memoryview(_HEADER.pack(len(data), zlib.crc32(data)) + data), 0
        with explained(self._directory):
            while offset < len(rest):
                offset += os.pwrite(self._file, rest[offset:], offset)
            if synced:
                getattr(os, "fdatasync", os.fsync)(self._file)
            if not data and os.fstat(self._file).st_size > _KEPT_SIZE:
                os.ftruncate(self._file, _KEPT_SIZE)

    def close(self) -> None:
        os.close(self._file)
