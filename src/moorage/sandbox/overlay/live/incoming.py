"""Copying others' changes into a running program's view, where its upper layer would hide them.

They are written through the overlay itself, since an overlay in use does not allow for changes
to its upper layer. As in the folder, a file is swapped first and checked afterwards, so that a
write which the program makes at that moment is never lost.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from msgspec.structs import replace

from moorage.core.file_lease import lease_says_open
from moorage.sandbox.entries import is_unchanged
from moorage.sandbox.native import linux
from moorage.sandbox.overlay.live.finder import Finder, joined, name_of, parent_of
from moorage.sandbox.overlay.live.ledger import (
    Ledger,
    Record,
    Version,
    is_directory,
    is_file,
    mark_of,
    version_of,
)
from moorage.sandbox.overlay.live.outgoing import SPARE

_NO_REPLACE, _EXCHANGE = 1, 2


@dataclass
class Incoming:
    """One pass over one root. `view` is the overlay, as the program sees it."""

    name: str
    ledger: Ledger
    upper: Finder
    root: Finder
    view: Finder
    watch: Callable[[int, bytes], bool]
    may_follow: Callable[[bytes], bool]
    on_changed: Callable[[bytes], None]

    def following(self, paths: Iterable[bytes], is_deep: bool) -> Iterator[int]:
        """A directory is finished after its contents, and only then gets its mode or is removed."""
        pending, seen = [(path, False) for path in sorted(paths, reverse=True)], set()
        while pending:
            path, is_finishing = pending.pop()
            # A path that cannot be followed stays as it is, and a change to it then conflicts.
            with suppress(OSError):
                if is_finishing:
                    self._finish_directory(path)
                elif path not in seen:
                    seen.add(path)
                    yield ((status := path and self.root.status(path)) and status.st_size) or 0
                    if (below := self._follow(path, is_deep)) is not None:
                        seen.difference_update(below)
                        pending += [(path, True), *((child, False) for child in below)]

    def _follow(self, path: bytes, is_deep: bool) -> list[bytes] | None:
        """For a directory of the view, return the paths in it that must be followed too."""
        if not path:
            return self._contents(path, is_deep, hides=False)
        record = self.ledger.records.get(path)
        if record is None and not self.ledger.is_hidden(path):
            return None
        record, ours = record or Record(None, None, True), self.upper.status(path)
        if not _is_same_copy(version_of(ours), record.view):
            self.on_changed(path)
            return None  # It is followed once the program's own change has been settled.
        if not self.may_follow(path):
            return None
        mark = mark_of(theirs := self.root.status(path))
        if is_directory(mark_of(ours)):
            return self._contents(path, is_deep or mark != record.root, record.hides)
        if mark == record.root:
            return None
        if (
            ours
            and theirs
            and is_unchanged(self.name, path, self.root.cursor, theirs, self.upper.cursor, ours)
        ):
            self.ledger.update({path: replace(record, root=mark)})
            return None
        with self._in_parent_of(path):
            self._replace(path, record.view)
        return self._contents(path, True, hides=True) if is_directory(mark) else None

    def _contents(self, directory: bytes, is_deep: bool, hides: bool) -> list[bytes]:
        is_there = self.root.enter(directory)
        if is_there and not (self.watch(self.root.cursor.fd, directory) or is_deep):
            return []
        return [
            *{*self.ledger.children(directory), *(self.root.children(directory) if hides else ())}
        ]

    def _finish_directory(self, path: bytes) -> None:
        record, mark = (
            self.ledger.records.get(path),
            mark_of(self.root.status(path)) if path else None,
        )
        if not (record and record.view and is_directory(record.view[0])) or mark == record.root:
            return
        if not self.view.enter(path):
            return
        if mark and is_directory(mark):
            os.fchmod(self.view.cursor.fd, stat.S_IMODE(mark.mode))
            self.ledger.update(
                {path: Record(version_of(self.upper.status(path)), mark, record.hides)}
            )
            return
        with self._in_parent_of(path):
            os.rmdir(name_of(path), dir_fd=self.view.cursor.fd)
            self.ledger.update(dict.fromkeys(self.ledger.children(path)))
            self._record(path, None, is_copy=False)
            self._replace(path, None)

    @contextmanager
    def _in_parent_of(self, path: bytes) -> Iterator[None]:
        """Take `view` there. A read-only directory can be written within the block."""
        if not self.view.enter(parent_of(path)):
            raise FileNotFoundError
        mode = stat.S_IMODE(os.fstat(directory := self.view.cursor.fd).st_mode)
        with ExitStack() as restoring:
            if mode | stat.S_IRWXU != mode:
                os.fchmod(directory, mode | stat.S_IRWXU)
                restoring.callback(os.fchmod, directory, mode)
            yield

    def _replace(self, path: bytes, ours: Version | None) -> None:
        """Put the root's version in place of anything but a directory."""
        name, theirs = name_of(path), self.root.status(path)
        if ours and self._is_being_written(path, ours):
            return
        directory, spare = self.view.cursor.fd, SPARE + os.urandom(8).hex().encode()
        is_copied = theirs and (stat.S_ISREG(theirs.st_mode) or stat.S_ISLNK(theirs.st_mode))
        try:
            if theirs and is_copied:
                theirs = self._copy(name, theirs, directory, spare)
            if ours or is_copied:
                source, target = (spare, name) if is_copied else (name, spare)
                how = _EXCHANGE if ours and is_copied else _NO_REPLACE
                linux.call("renameat2", directory, source, directory, target, how)
                if ours and not self._is_displaced(joined(parent_of(path), spare), ours):
                    linux.call("renameat2", directory, target, directory, source, how)
                    return
        finally:
            with suppress(FileNotFoundError):
                os.unlink(spare, dir_fd=directory)
        if theirs and stat.S_ISDIR(theirs.st_mode):
            self._record(path, None, is_copy=False)
            os.mkdir(name, 0o700, dir_fd=directory)
            _give_owner(directory, name, theirs)
            self.ledger.update({path: Record(version_of(self.upper.status(path)), None, True)})
        else:
            self._record(path, theirs, is_copy=bool(is_copied))

    def _record(self, path: bytes, theirs: os.stat_result | None, *, is_copy: bool) -> None:
        """The program may have changed the path again already, which must still look new."""
        mark, version = mark_of(theirs), version_of(status := self.upper.status(path))
        if mark and is_copy:
            version = version if version and version[0] == mark else (mark, 0, 0)
            self.ledger.update({path: Record(version, mark, True)})
        else:
            self.ledger.update({path: Record(None, mark, True) if status else None})

    def _is_being_written(self, path: bytes, ours: Version) -> bool:
        if not (is_file(ours[0]) and self.upper.status(path)):
            return False
        with open(self.upper.cursor.open(name_of(path)), "rb", 0) as file:
            return bool(lease_says_open(file.fileno()))

    def _is_displaced(self, spare: bytes, ours: Version) -> bool:
        found = version_of(self.upper.status(spare))
        return _is_same_copy(found, ours) and not self._is_being_written(spare, ours)

    def _copy(
        self, name: bytes, status: os.stat_result, directory: int, spare: bytes
    ) -> os.stat_result:
        """Return the status of the version that was copied."""
        if stat.S_ISLNK(status.st_mode):
            os.symlink(self.root.cursor.link_target(name), spare, dir_fd=directory)
            _give_owner(directory, spare, status)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with (
                open(self.root.cursor.open(name), "rb") as source,
                open(os.open(spare, flags, 0o600, dir_fd=directory), "wb") as copy,
            ):
                status = os.fstat(source.fileno())
                shutil.copyfileobj(source, copy)
                copy.truncate(status.st_size)
                _give_owner(directory, spare, status)
                os.fchmod(copy.fileno(), stat.S_IMODE(status.st_mode))
        times = (status.st_atime_ns, status.st_mtime_ns)
        os.utime(spare, ns=times, dir_fd=directory, follow_symlinks=False)
        return status


def _is_same_copy(found: Version | None, agreed: Version | None) -> bool:
    """A rename gives a file a new change time, as does removing another of its names."""
    return (found and found[:2]) == (agreed and agreed[:2])


def _give_owner(directory: int, name: bytes, status: os.stat_result) -> None:
    """Root runs a program as the folder's owner, who could not change a file of root's."""
    if os.geteuid() == 0:
        os.chown(name, status.st_uid, status.st_gid, dir_fd=directory, follow_symlinks=False)
