"""Telling whether a file still holds only what the history has, so that it may be deleted."""

import stat
import time
from collections.abc import Iterable

from moorage.store.blobs import digest_of_file
from moorage.store.folder.places import Places
from moorage.store.folder.plan import Known, Place, Stamp
from moorage.store.folder.writers import Writers

_PATIENCE = 0.5
"""The seconds, in all, to wait for other programs to finish saving."""


class KnownFiles:
    def __init__(self, known: Iterable[Known]) -> None:
        self._stamps: set[Stamp] = set()
        self._by_inode: dict[int, Known] = {}
        self._writers = Writers()
        self._deadline: float | None = None
        for each in known:
            self._stamps.add(each.stamp)
            self._by_inode[each.stamp.inode] = each

    def wait_until_closed(self, places: Places, place: Place) -> bool:
        """Whether no program has the file open for writing, now or after a short wait."""
        while self._writers.has_any(places[place[0]], place[1]):
            self._deadline = self._deadline or time.monotonic() + _PATIENCE
            if time.monotonic() > self._deadline:
                return False
            time.sleep(0.002)
            self._writers = Writers()
        return True

    def unchanged_size(self, places: Places, place: Place) -> int | None:
        """How much of the file is known, if the rest has only been added at its end."""
        if (status := places.lstat(place)) is None:
            return None
        if Stamp.of(status) in self._stamps:
            return status.st_size
        known = self._by_inode.get(status.st_ino)
        if known and stat.S_ISREG(status.st_mode):
            with places[place[0]].open_file(place[1]) as descriptor:
                size = known.stamp.size
                if digest_of_file(descriptor, size) == (known.digest, size):
                    return size
        return None

    def has_inode(self, inode: int) -> bool:
        return inode in self._by_inode
