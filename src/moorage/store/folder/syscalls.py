"""The calls that renaming without loss needs, and that the standard library lacks."""

import errno
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

Located = tuple[int, bytes]
"""The descriptor of a directory, and a name in it."""

UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)

_NO_REPLACE, _EXCHANGE = (4, 2) if sys.platform == "darwin" else (1, 2)
_RENAMEAT2 = {"x86_64": 316, "aarch64": 276}
_KEEP_SIZE = 1


def exchange(first: Located, second: Located) -> None:
    """Swap two names in one step. Raises one of `UNSUPPORTED` if the filesystem cannot."""
    _rename(first, second, _EXCHANGE)


def rename_new(source: Located, target: Located) -> None:
    """Rename, or raise `FileExistsError` if the target exists."""
    try:
        _rename(source, target, _NO_REPLACE)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        _rename_new_without_flags(source, target)


def reserve(descriptor: int, size: int) -> None:
    """Set aside room for `size` more bytes at a file's end, where the system can."""
    if sys.platform == "linux":
        from ctypes import c_int64

        end = os.fstat(descriptor).st_size
        try:
            _call("fallocate", descriptor, _KEEP_SIZE, c_int64(end), c_int64(size))
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise


def on_one_mount(first: int, second: int) -> bool:
    """Whether a file can be renamed from one of these directories to the other."""
    if os.fstat(first).st_dev != os.fstat(second).st_dev:
        return False
    # Bind mounts share a device. Linux compares the mounts before it looks at the names.
    try:
        os.rename(".", ".", src_dir_fd=first, dst_dir_fd=second)
    except OSError as error:
        return error.errno != errno.EXDEV
    return True


def _rename_new_without_flags(source: Located, target: Located) -> None:
    """For the likes of NFS. Making a link refuses an existing name too."""
    where = {"src_dir_fd": source[0], "dst_dir_fd": target[0]}
    try:
        os.link(source[1], target[1], follow_symlinks=False, **where)
    except OSError as error:
        if error.errno not in (errno.EPERM, *UNSUPPORTED):
            raise
        with suppress(FileNotFoundError):
            os.lstat(target[1], dir_fd=target[0])
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
        os.rename(source[1], target[1], **where)
    else:
        os.unlink(source[1], dir_fd=source[0])


def _rename(source: Located, target: Located, flags: int) -> None:
    if sys.platform == "darwin":
        _call("renameatx_np", *source, *target, flags)
    elif number := _renameat2():  # Not every C library has a function for it.
        _call("syscall", number, *source, *target, flags)
    else:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


@cache
def _renameat2() -> int | None:
    return _RENAMEAT2.get(os.uname().machine)


def _call(name: str, *arguments: object) -> None:
    if _function(name)(*arguments) < 0:
        from ctypes import get_errno

        raise OSError(code := get_errno(), os.strerror(code))


@cache
def _function(name: str) -> Callable[..., int]:
    from ctypes import CDLL

    return CDLL(None, use_errno=True)[name]
