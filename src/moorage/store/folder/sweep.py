"""Emptying the holding directories after a commit or a rollback, without losing a byte."""

import itertools
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress

from moorage.core.text import listed
from moorage.store.folder import syscalls
from moorage.store.folder.known import KnownFiles
from moorage.store.folder.places import Places, label_of, parent_place
from moorage.store.folder.plan import STATE, Known, Place
from moorage.store.tree import ancestors_of

_LONGEST_STEM = 230


class Sweep:
    """A file is deleted only if it is `disposable`, unchanged and closed. Any other goes back into
    the folder, at or beside the path that `origins` gives for its slot.

    A slot with no origin was being staged when a process died, and so never held a user's file.
    """

    def __init__(
        self, places: Places, origins: Mapping[Place, Place], disposable: Iterable[Known]
    ) -> None:
        self._places = places
        self._origins = origins
        self._known = KnownFiles(disposable)
        self._put_aside: list[str] = []
        self._written: set[Place] = set()

    def run(self, holdings: Iterable[Place]) -> list[str]:
        """Return a note on whatever was put aside."""
        for holding in holdings:
            name, directory = holding
            if name == STATE or self._places.lstat(holding):
                for slot in self._places[name].children(directory):
                    self._clear((name, slot))
                if name != STATE:
                    self._places[name].remove_directory(directory)
                    self._written.add(parent_place(holding))
        self._places.sync((), self._written)
        note = "Another program changed a path while Moorage was changing it, so a version is kept"
        return [f"{note} as {listed(self._put_aside)}."] if self._put_aside else []

    def _clear(self, slot: Place) -> None:
        name, top = slot
        tree, origin = self._places[name], self._origins.get(slot)
        pending, directories = [top], []
        while pending:
            if (status := tree.lstat(path := pending.pop())) is None:
                continue
            if stat.S_ISDIR(status.st_mode):
                directories.append(path)
                pending += tree.children(path)
                continue
            place, home = (name, path), origin and (origin[0], origin[1] + path[len(top) :])
            if home and not self._may_delete(place, status, home):
                self._put_back(place, home)
            else:
                parent, last = tree.locate(path)
                os.unlink(last, dir_fd=parent)
        for path in reversed(directories):
            tree.remove_directory(path)

    def _may_delete(self, place: Place, status: os.stat_result, home: Place) -> bool:
        """What a program has appended to a known file is first appended to the one at `home`."""
        if not self._known.has_inode(status.st_ino):
            return False
        if not stat.S_ISREG(status.st_mode):
            return self._known.unchanged_size(self._places, place) is not None
        if not self._known.wait_until_closed(self._places, place):
            return False
        if (size := self._known.unchanged_size(self._places, place)) is None:
            return False
        if (now := self._places.lstat(place)) and now.st_size == size:
            return True
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            with self._places[place[0]].open_file(place[1]) as descriptor:
                added = os.pread(descriptor, os.fstat(descriptor).st_size - size, size)
            append(self._places, home, added, stat.S_IMODE(status.st_mode))
            self._written.add(parent_place(home))
            return True
        return False

    def _put_back(self, place: Place, home: Place) -> None:
        root, path = home
        for directory in reversed([*ancestors_of(path)]):
            with suppress(FileExistsError):
                parent, name = self._places.locate((root, directory))
                os.mkdir(name, dir_fd=parent)
                self._written.add(parent_place((root, directory)))
            status = self._places.lstat((root, directory))
            if not (status and stat.S_ISDIR(status.st_mode)):
                path = directory  # Something that is no directory is in the way.
                break
        directory, slash, name = path.rpartition(b"/")
        stem = directory + slash + name[:_LONGEST_STEM]
        beside = (b"%s.moorage-%d" % (stem, number) for number in itertools.count(1))
        for target in itertools.chain([path], beside):
            with suppress(FileExistsError):
                self._places.move(syscalls.rename_new, place, (root, target))
                self._put_aside.append(label_of((root, target)))
                self._written.add(parent_place((root, target)))
                return


def append(places: Places, place: Place, data: bytes, mode: int = 0o666) -> None:
    """Add to a file's end, as `>>` does, and flush it."""
    parent, name = places.locate(place)
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(name, flags, mode, dir_fd=parent), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
