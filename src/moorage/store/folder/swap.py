"""Carrying out a plan's operations, verifying what they displaced, and undoing them.

A check followed by a rename loses any save that lands between the two. So the rename comes first,
in a way that destroys nothing, and the check is of the file that it displaced.
"""

import errno
import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from moorage.store.folder import syscalls
from moorage.store.folder.known import KnownFiles
from moorage.store.folder.places import Places, parent_place
from moorage.store.folder.plan import Displaced, Operation, Place, Plan, Put, SetMode, Stamp, Take


def perform(places: Places, operation: Operation) -> None:
    match operation:
        case Take():
            places.move(syscalls.rename_new, operation.place, operation.slot)
        case Put():
            rename = syscalls.exchange if operation.exchange else syscalls.rename_new
            places.move(rename, operation.source, operation.place)
        case SetMode() if not _set_mode(places, operation, operation.before, operation.after):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))


def sync(places: Places, plan: Plan) -> None:
    """Flush what the operations changed, or what undoing them did."""
    files = {each.place for each in plan.operations if isinstance(each, SetMode)}
    directories = {parent_place(each.place) for each in plan.operations}
    directories |= {
        parent_place(each.back)
        for each in plan.operations
        if isinstance(each, Put) and each.back[0] == each.place[0]
    }
    places.sync(files, directories)


def unexpected(places: Places, plan: Plan) -> Iterator[Displaced]:
    """The displaced files and directories that are not as they were when they were checked."""
    children = Counter(parent_place(each.place) for each in plan.displaced)
    for each in plan.displaced:
        status = places.lstat(each.place)
        if status is None or Stamp.of(status) != each.stamp:
            yield each
        elif stat.S_ISDIR(status.st_mode):
            name, path = each.place
            if len(places[name].children(path)) != children[each.place]:
                yield each


class Rollback:
    """Undoes whichever of a plan's operations were performed. It is harmless to do it again.

    `overtaken` has the paths that another program has written since the swap, which are left as
    they are. Each is listed under the slot that holds what was there before.
    """

    def __init__(self, places: Places, plan: Plan) -> None:
        self.overtaken: dict[Place, Place] = {}
        self._places = places
        self._plan = plan
        self._staged = KnownFiles(plan.staged)
        self._staged_inodes = {each.stamp.inode for each in plan.staged}

    def run(self) -> None:
        for operation in reversed(self._plan.operations):
            # What cannot go back stays in its slot, and the sweep puts it aside.
            with suppress(FileNotFoundError, NotADirectoryError, FileExistsError):
                match operation:
                    case Take() if operation.slot not in self.overtaken:
                        self._rename_back(operation.slot, operation.place)
                    case Put() if operation.exchange:
                        self._exchange_back(operation)
                    case Put() if self._is_still_ours(operation):
                        self._rename_back(operation.place, operation.back)
                    case SetMode():
                        _set_mode(self._places, operation, operation.after, operation.before)

    def _rename_back(self, source: Place, target: Place) -> None:
        if (status := self._places.lstat(source)) is None:
            return
        if (there := self._places.lstat(target)) and os.path.samestat(status, there):
            parent, name = self._places.locate(source)
            os.unlink(name, dir_fd=parent)  # A rename by link and unlink was cut short.
        else:
            self._places.move(syscalls.rename_new, source, target)

    def _exchange_back(self, put: Put) -> None:
        held = self._places.lstat(put.back)
        if held is None or held.st_ino == put.inode:
            return
        self.overtaken[put.back] = put.place
        if self._is_still_ours(put):
            self._places.move(syscalls.exchange, put.back, put.place)
            if (held := self._places.lstat(put.back)) and held.st_ino == put.inode:
                del self.overtaken[put.back]
            else:  # A save landed just now, and it is newer than what we put back.
                self._places.move(syscalls.exchange, put.back, put.place)

    def _is_still_ours(self, put: Put) -> bool:
        """A new file that has only been added to counts, since the sweep carries that over."""
        status = self._places.lstat(put.place)
        if status is None or status.st_ino != put.inode:
            return False
        if put.inode not in self._staged_inodes or not stat.S_ISREG(status.st_mode):
            return True
        self._staged.wait_until_closed(self._places, put.place)
        return self._staged.unchanged_size(self._places, put.place) is not None


def _set_mode(places: Places, change: SetMode, before: int, after: int) -> bool:
    status = places.lstat(change.place)
    if status is None or status.st_ino != change.inode or stat.S_ISLNK(status.st_mode):
        return False
    if stat.S_IMODE(status.st_mode) != before:
        return False
    parent, name = places.locate(change.place)
    os.chmod(name, after, dir_fd=parent)
    return True
