"""Describing what is at a path, and telling a real change from one that only looks like one."""

import errno
import os
import stat

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, EntryType
from moorage.core.git_index import staged_digest
from moorage.core.git_paths import git_path
from moorage.sandbox.tree import Cursor

_CHUNK = 1 << 18
_LARGEST_INDEX = 1 << 29
_CONTENTLESS: dict[int, EntryType] = {
    stat.S_IFDIR: "directory",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}


def is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def describe(cursor: Cursor, name: bytes, status: os.stat_result, blobs: BlobWriter) -> Entry:
    """Describe an entry of the cursor's directory, and keep its content."""
    kind = stat.S_IFMT(status.st_mode)
    if kind in _CONTENTLESS:
        return Entry(_CONTENTLESS[kind], stat.S_IMODE(status.st_mode))
    if kind == stat.S_IFLNK:
        target = cursor.link_target(name)
        return Entry("symlink", 0o777, len(target), blobs.put(target), status.st_mtime_ns)
    if kind != stat.S_IFREG:
        raise OSError(errno.ENOTSUP, "it is a device, which could not be put back")
    fd = cursor.open(name)
    try:
        return describe_file(fd, status, blobs)
    finally:
        os.close(fd)


def describe_file(fd: int, status: os.stat_result, blobs: BlobWriter) -> Entry:
    size = status.st_size
    # Asking for one byte more shows in a single read that this is the whole file.
    if size <= _CHUNK and len(data := os.pread(fd, size + 1, 0)) == size:
        digest = blobs.put(data)
    else:
        digest, size = blobs.put_file(fd)
    return Entry("file", stat.S_IMODE(status.st_mode), size, digest, status.st_mtime_ns)


def is_unchanged(
    root: str, path: bytes, host: Cursor, old: os.stat_result, view: Cursor, new: os.stat_result
) -> bool:
    """Whether two files or links are the same in effect, found without keeping either."""
    name = path.rpartition(b"/")[2]
    if stat.S_ISLNK(old.st_mode) and stat.S_ISLNK(new.st_mode):
        return host.link_target(name) == view.link_target(name)
    if not (stat.S_ISREG(old.st_mode) and stat.S_ISREG(new.st_mode)):
        return False
    is_index = name == b"index" and (in_git := git_path(root, path)) is not None and in_git.is_index
    if not is_index and (old.st_mode, old.st_size) != (new.st_mode, new.st_size):
        return False
    with open(host.open(name), "rb", 0) as left, open(view.open(name), "rb", 0) as right:
        if is_index and max(old.st_size, new.st_size) <= _LARGEST_INDEX:
            before, after = left.readall(), right.readall()
            if before != after:
                # Git writes a new file to refresh its stat data, so the mode may differ too.
                return staged_digest(before) == staged_digest(after)
        else:
            while (chunk := left.read(_CHUNK)) == right.read(_CHUNK):
                if not chunk:
                    break
            else:
                return False
    return old.st_mode == new.st_mode
