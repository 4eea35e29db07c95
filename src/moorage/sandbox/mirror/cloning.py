"""Copying one file, without copying its blocks where the filesystem can share them."""

import contextlib
import fcntl
import os
import stat
import sys

_FICLONE = 0x40049409
_CHUNK = 1 << 20


def clone(source: int, directory: int, name: bytes, content: bytes | None = None) -> None:
    """Make a new file like an open one, or like it in all but its `content`."""
    status = os.fstat(source)
    if sys.platform == "darwin":
        import ctypes

        if content is None and not ctypes.CDLL(None).fclonefileat(source, directory, name, 0):
            return
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(name, flags, 0o600, dir_fd=directory), "wb") as target:
        if content is not None:
            target.write(content)
        elif not _shared_blocks(source, target.fileno()):
            while chunk := os.pread(source, _CHUNK, target.tell()):
                target.write(chunk)
        target.flush()
        os.fchmod(target.fileno(), stat.S_IMODE(status.st_mode))
        os.utime(target.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def _shared_blocks(source: int, target: int) -> bool:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source)
            return True
    return False
