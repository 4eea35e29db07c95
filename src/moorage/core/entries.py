"""What is at a path, and one path's step from one such state to another."""

from typing import Literal

from msgspec import Struct

EntryType = Literal["file", "directory", "symlink", "fifo", "socket"]


class Xattrs(Struct, frozen=True, gc=False):
    """Names the blob that holds a path's extended attributes, which include its ACLs."""

    digest: str


class Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    """What is at one path. A file's bytes and a link's target are blobs, named by `digest`.

    `mode` holds the permission bits alone. A directory has no size, digest or time.

    `owner` is the user and the group, if they are known. A `sparse` file has holes. `inode` is the
    number of the file on the host. The new state of a path has one only if the command moved that
    file there or changed its mode, without changing its bytes.
    """

    type: EntryType
    mode: int
    size: int = 0
    digest: str | None = None
    mtime_ns: int = 0
    owner: tuple[int, int] | None = None
    xattrs: Xattrs | None = None
    sparse: bool = False
    inode: int = 0


def same_entry(left: Entry | None, right: Entry | None) -> bool:
    """Whether two states are the same in everything that counts as an effect; times do not."""
    if left is None or right is None:
        return left is right
    return (left.type, left.mode, left.digest) == (right.type, right.mode, right.digest)


def is_directory(entry: Entry | None) -> bool:
    return entry is not None and entry.type == "directory"


class Step(Struct, frozen=True, gc=False):
    """One path going from one state to another. `None` is absence.

    `path` is exact, relative to its root, and has no empty, `.` or `..` part.
    """

    root: str
    path: bytes
    before: Entry | None
    after: Entry | None

    def reversed(self) -> "Step":
        return Step(self.root, self.path, self.after, self.before)
