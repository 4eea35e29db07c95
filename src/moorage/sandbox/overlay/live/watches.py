"""Hearing from the kernel which entries of some directories have changed."""

import os
import re
import struct
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from moorage.sandbox.native import linux

K = TypeVar("K", bound=Hashable)

_MODIFY, _OVERFLOW, _IGNORED = 0x2, 0x4000, 0x8000
# Also IN_ATTRIB, IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE.
_EVENTS = _MODIFY | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200
_HEADER = struct.Struct("iIII")
_MOST_READS = 64
# Before this, a write through an overlay raises no event in its upper layer.
_OLDEST_KERNEL = (6, 5)


class Watches(Generic[K]):
    """One inotify instance. Once it `is_deaf`, changes can be found only by looking everywhere."""

    def __init__(self) -> None:
        self.has_overflowed = False
        self._keys: dict[int, K] = {}
        self.fd: int | None = None
        version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        self.is_deaf = version < _OLDEST_KERNEL
        try:
            self.fd = linux.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        except OSError:
            self.is_deaf = True

    def add(self, directory: int, key: K) -> bool:
        """Return whether it is news that this directory has this key."""
        if self.fd is None:
            return True
        try:
            watch = linux.call(
                "inotify_add_watch", self.fd, linux.by_descriptor(directory), _EVENTS
            )
        except OSError:  # The user's limit on watches has been reached.
            self.is_deaf = True
            return True
        is_news, self._keys[watch] = self._keys.get(watch) != key, key
        return is_news

    def read(self) -> Iterator[tuple[K, bytes]]:
        """A directory's key, and a name in it."""
        for _ in range(_MOST_READS if self.fd is not None else 0):
            try:
                data, offset = os.read(self.fd or 0, 1 << 16), 0
            except BlockingIOError:
                return
            while offset < len(data):
                watch, mask, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + length
                self.has_overflowed |= bool(mask & _OVERFLOW)
                if mask & _IGNORED:
                    self._keys.pop(watch, None)
                elif length and watch in self._keys:
                    yield self._keys[watch], data[offset - length : offset].rstrip(b"\0")
        self.has_overflowed |= self.fd is not None

    def close(self) -> None:
        if self.fd is not None:
            os.close(self.fd)
            self.fd = None
