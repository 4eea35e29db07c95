"""Describing a file with all that it has besides its bytes: owner, ACLs, attributes and holes."""

import errno
import os
import stat
import sys
from collections.abc import Iterable

import msgspec

from moorage.core.blobs import BlobWriter
from moorage.core.effects import Entry, Xattrs

ACCESS_ACL = "system.posix_acl_access"
DEFAULT_ACL = "system.posix_acl_default"

_BLOCK = 512
_SMALLEST_HOLE = 4096
_Pairs = list[tuple[bytes, bytes]]


def file_entry(status: os.stat_result, digest: str, size: int, xattrs: Xattrs | None) -> Entry:
    is_sparse = status.st_blocks * _BLOCK + _SMALLEST_HOLE <= size
    mode, owner = stat.S_IMODE(status.st_mode), (status.st_uid, status.st_gid)
    return Entry("file", mode, size, digest, status.st_mtime_ns, owner, xattrs, is_sparse)


def xattr_names(descriptor: int) -> list[str]:
    if sys.platform != "linux":
        return []
    try:
        return os.listxattr(descriptor)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []


def keep_xattrs(descriptor: int, names: Iterable[str], blobs: BlobWriter) -> Xattrs | None:
    pairs: _Pairs = []
    for name in sorted(names):
        try:
            pairs.append((os.fsencode(name), os.getxattr(descriptor, name)))
        except OSError as error:
            if error.errno not in (errno.ENODATA, errno.EACCES, errno.EPERM):
                raise
    return Xattrs(blobs.put(msgspec.json.encode(pairs))) if pairs else None


def decode_xattrs(blob: bytes) -> dict[str, bytes]:
    return {os.fsdecode(name): value for name, value in msgspec.json.decode(blob, type=_Pairs)}
