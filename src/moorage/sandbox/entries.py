"""Describing what is at a path, and telling a real change from one that only looks like one."""

import errno
import os
import stat
from collections.abc import Callable

from moorage.core.attributes import file_entry, keep_xattrs, xattr_names
from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, EntryType
from moorage.core.git_index import staged_digest
from moorage.core.git_paths import git_path
from moorage.sandbox.tree import Cursor

OVERLAY_MARKS = "user.overlay."

Measure = Callable[[int], tuple[str, int]]
"""Gives the digest and the size of an open file."""

_CHUNK = 1 << 18
_LARGEST_INDEX = 1 << 29
_SPECIAL: dict[int, EntryType] = {stat.S_IFIFO: "fifo", stat.S_IFSOCK: "socket"}


def is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def describe(
    cursor: Cursor,
    name: bytes,
    status: os.stat_result,
    blobs: BlobWriter,
    measure: Measure | None = None,
) -> Entry:
    """Describe an entry of the cursor's directory, and keep its content and its attributes.

    With `measure`, a file's content is given to that instead.
    """
    kind, mode = stat.S_IFMT(status.st_mode), stat.S_IMODE(status.st_mode)
    owner = status.st_uid, status.st_gid
    if kind in _SPECIAL:
        return Entry(_SPECIAL[kind], mode, owner=owner)
    if kind == stat.S_IFLNK:
        target = cursor.link_target(name)
        return Entry("symlink", 0o777, len(target), blobs.put(target), status.st_mtime_ns, owner)
    if kind not in (stat.S_IFREG, stat.S_IFDIR):
        raise OSError(errno.ENOTSUP, "it is a device, which could not be put back")
    fd = cursor.open(name)
    try:
        return describe_open(fd, status, xattr_names(fd), blobs, measure)
    finally:
        os.close(fd)


def describe_open(
    fd: int,
    status: os.stat_result,
    names: list[str],
    blobs: BlobWriter,
    measure: Measure | None = None,
) -> Entry:
    """Describe a file or a directory. `names` are those of its extended attributes."""
    own = [name for name in names if not name.startswith(OVERLAY_MARKS)]
    size, xattrs = status.st_size, keep_xattrs(fd, own, blobs) if own else None
    if stat.S_ISDIR(status.st_mode):
        owner = status.st_uid, status.st_gid
        return Entry("directory", stat.S_IMODE(status.st_mode), owner=owner, xattrs=xattrs)
    if measure:
        return file_entry(status, *measure(fd), xattrs)
    # Asking for one byte more shows in a single read that this is the whole file.
    if size <= _CHUNK and len(data := os.pread(fd, size + 1, 0)) == size:
        return file_entry(status, blobs.put(data), size, xattrs)
    return file_entry(status, *blobs.put_file(fd), xattrs)


def is_git_index(root: str, path: bytes) -> bool:
    return path.endswith(b"index") and (git := git_path(root, path)) is not None and git.is_index


def is_unchanged(
    root: str, path: bytes, host: Cursor, old: os.stat_result, view: Cursor, new: os.stat_result
) -> bool:
    """Whether two files or links are the same in effect, found without keeping either."""
    name = path.rpartition(b"/")[2]
    if stat.S_ISLNK(old.st_mode) and stat.S_ISLNK(new.st_mode):
        return host.link_target(name) == view.link_target(name)
    if not (stat.S_ISREG(old.st_mode) and stat.S_ISREG(new.st_mode)):
        return False
    is_index = is_git_index(root, path)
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
