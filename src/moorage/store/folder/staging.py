"""Making a file from its entry, with the owner, rights, attributes and holes that it had."""

import errno
import hashlib
import os
import stat
import sys
from collections import defaultdict
from contextlib import suppress

from moorage.core.attributes import ACCESS_ACL, DEFAULT_ACL, decode_xattrs
from moorage.core.effects import Entry
from moorage.core.errors import NotFoundError
from moorage.core.text import listed
from moorage.store.blobs import BlobSource
from moorage.store.folder.syscalls import UNSUPPORTED, Located

_NODE_TYPES = {"fifo": stat.S_IFIFO, "socket": stat.S_IFSOCK}
_NOT_ALLOWED = (errno.EPERM, errno.EACCES, errno.E2BIG, errno.ERANGE, *UNSUPPORTED)
_CHUNK = 1 << 20
_BLOCK = 4096


class Inheritance:
    """What a directory gives to the new files in it."""

    def __init__(self, directory: int) -> None:
        status = os.fstat(directory)
        # What root makes in someone else's directory should be theirs.
        is_theirs = os.geteuid() == 0 and status.st_uid != 0
        self.user = status.st_uid if is_theirs else -1
        self.group = status.st_gid if is_theirs or status.st_mode & stat.S_ISGID else -1
        self.acl = None
        if sys.platform == "linux":
            with suppress(OSError):
                self.acl = os.getxattr(f"/proc/self/fd/{directory}", DEFAULT_ACL)


class Maker:
    """Makes files, and keeps a list of what it was not allowed to give them."""

    def __init__(self, blobs: BlobSource) -> None:
        self._blobs = blobs
        self._missed: dict[str, list[str]] = defaultdict(list)

    @property
    def notes(self) -> list[str]:
        return [
            f"Could not restore the {what} of {listed(names)}."
            for what, names in self._missed.items()
        ]

    def make(self, at: Located, entry: Entry, inherited: Inheritance, label: str) -> None:
        """A directory is left open to its owner, since there may be more to put in it."""
        parent, name = at
        if entry.type == "directory":
            os.mkdir(name, 0o700, dir_fd=parent)
        elif entry.type == "file":
            self._write(at, entry)
        elif entry.type == "symlink":
            os.symlink(self._blobs.read(entry.digest or ""), name, dir_fd=parent)
        else:
            os.mknod(name, _NODE_TYPES[entry.type] | 0o600, dir_fd=parent)
        mode = self._set_owner(at, entry, inherited, label)
        if entry.type in ("file", "directory"):
            mode &= self._set_xattrs(at, entry, inherited, label)
        if entry.type != "symlink":
            os.chmod(name, mode | (0o700 if entry.type == "directory" else 0), dir_fd=parent)
        if entry.mtime_ns:
            os.utime(name, ns=(entry.mtime_ns,) * 2, dir_fd=parent, follow_symlinks=False)

    def _write(self, at: Located, entry: Entry) -> None:
        flags, digest = os.O_WRONLY | os.O_CREAT | os.O_EXCL, hashlib.sha256()
        with (
            self._blobs.open(entry.digest or "") as blob,
            open(os.open(at[1], flags, 0o600, dir_fd=at[0]), "wb") as file,
        ):
            while chunk := blob.read(_BLOCK if entry.sparse else _CHUNK):
                digest.update(chunk)
                if entry.sparse and chunk.count(0) == len(chunk):
                    file.seek(len(chunk), os.SEEK_CUR)
                else:
                    file.write(chunk)
            if entry.sparse:
                file.truncate()
        if digest.hexdigest() != entry.digest:
            raise NotFoundError(f"The content {(entry.digest or '')[:12]} is damaged.")

    def _set_owner(self, at: Located, entry: Entry, inherited: Inheritance, label: str) -> int:
        """Return the mode, less any right that would go to someone who did not have it."""
        user, group = entry.owner or (inherited.user, inherited.group)
        mode, status = entry.mode, os.lstat(at[1], dir_fd=at[0])
        if user not in (-1, status.st_uid) and not _chown(at, user, -1):
            self._missed["owner"].append(label)
            mode &= ~stat.S_ISUID
        if group not in (-1, status.st_gid) and not _chown(at, -1, group) and entry.owner:
            self._missed["group"].append(label)
            mode &= _without_group(mode) & ~stat.S_ISGID
        return mode

    def _set_xattrs(self, at: Located, entry: Entry, inherited: Inheritance, label: str) -> int:
        """Return a mask for the mode."""
        wanted: dict[str, bytes] = {}
        if entry.xattrs:
            wanted = decode_xattrs(self._blobs.read(entry.xattrs.digest))
        elif entry.owner is None and inherited.acl:
            names = (ACCESS_ACL, DEFAULT_ACL) if entry.type == "directory" else (ACCESS_ACL,)
            wanted = dict.fromkeys(names, inherited.acl)
        mask, path = -1, b"/proc/self/fd/%d/%s" % at
        if inherited.acl and entry.owner:  # It may have been handed an ACL that it never had.
            for name in {ACCESS_ACL, DEFAULT_ACL} - wanted.keys():
                with suppress(OSError):
                    os.removexattr(path, name)
        # An ACL sets the mode, which may forbid setting the others, so it goes last.
        for name in sorted(wanted, key=ACCESS_ACL.__eq__):
            if not _set_xattr(path, name, wanted[name]):
                is_acl = name in (ACCESS_ACL, DEFAULT_ACL)
                self._missed["ACL" if is_acl else f"attribute {name}"].append(label)
                if name == ACCESS_ACL:  # The group's bits were the ACL's mask, not the group's.
                    mask = ~0o077
        return mask


def _without_group(mode: int) -> int:
    """A mask that leaves the group, and everyone else, only the rights that both had."""
    shared = mode & mode >> 3 & 0o007
    return ~0o077 | shared << 3 | shared


def _chown(at: Located, user: int, group: int) -> bool:
    try:
        os.chown(at[1], user, group, dir_fd=at[0], follow_symlinks=False)
    except OSError as error:
        if error.errno not in _NOT_ALLOWED:
            raise
        return False
    return True


def _set_xattr(path: bytes, name: str, value: bytes) -> bool:
    if sys.platform != "linux":
        return False
    try:
        os.setxattr(path, name, value)
    except OSError as error:
        if error.errno not in _NOT_ALLOWED:
            raise
        return False
    return True
