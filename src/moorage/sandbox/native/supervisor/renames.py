"""Letting commands rename directories that come from the lower layer.

Overlayfs refuses that with EXDEV, and its cure, `redirect_dir`, is not allowed in a user namespace.
So every rename pauses here. If it names such a directory, the directory is rebuilt in the upper
layer under the same name. Then the kernel carries out the command's own call, with the command's
own rights, so nothing here decides what is allowed.
"""

import ctypes
import errno
import os
import stat

from .. import bpf, linux
from . import seccomp

_SET_FLAGS = 0x40082104
_CONTINUE = _WAKE_ON_SAME_CPU = 1
_NO_REPLACE, _EXCHANGE = 1, 2
_PATH_MAX = 4096


def hasten(listener: int) -> None:
    try:
        linux.call("ioctl", listener, _SET_FLAGS, _WAKE_ON_SAME_CPU)
    except OSError:
        return  # It needs Linux 6.6, and is only faster.


def assist(listener: int, overlays: list[int]) -> None:
    """Serve one paused rename. `overlays` holds the devices on which we may rebuild anything."""
    notice = ctypes.create_string_buffer(80)
    try:
        linux.call("ioctl", listener, bpf.RECEIVE, notice)
    except OSError:
        return  # The caller was interrupted.
    raw = notice.raw
    words = memoryview(raw).cast("i")
    try:
        for directory, address in _operands(words[4], raw[32:]):
            _make_movable(words[2], directory, address, overlays)
    except (OSError, OverflowError, RecursionError):
        pass  # The call itself now fails, with the kernel's own reason.
    try:
        linux.call("ioctl", listener, bpf.SEND, raw[:8] + linux.pack((12, 0), (4, _CONTINUE)))
    except OSError:
        return  # The caller was killed.


def _operands(number: int, arguments: bytes) -> list[tuple[int, int]]:
    """What the call would move, each as a directory descriptor and the address of a path."""
    addresses, integers = memoryview(arguments).cast("Q"), memoryview(arguments).cast("i")[::2]
    if number == linux.NUMBER["rename"]:
        return [(linux.AT_FDCWD, addresses[0])]
    if number == linux.NUMBER["renameat2"] and integers[4] & _EXCHANGE:
        return [(integers[0], addresses[1]), (integers[2], addresses[3])]
    return [(integers[0], addresses[1])]


def _make_movable(pid: int, directory: int, address: int, overlays: list[int]) -> None:
    path = _path_at(pid, directory, address)
    try:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            return
    except FileNotFoundError:
        return
    parent_path, name = os.path.split(path)
    parent = os.open(parent_path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if name not in (b".", b"..") and os.fstat(parent).st_dev in overlays:
            spare = b".moorage-" + os.urandom(8).hex().encode()
            _move(parent, name, parent, spare)
            _rename(parent, spare, parent, name)
    finally:
        os.close(parent)


def _path_at(pid: int, directory: int, address: int) -> bytes:
    """The path that a process passed, spelled so that it means the same to the supervisor."""
    process = b"/proc/%d/" % pid
    memory = os.open(process + b"mem", os.O_RDONLY)
    try:
        path = os.pread(memory, _PATH_MAX, address).partition(b"\0")[0].rstrip(b"/")
    finally:
        os.close(memory)
    for alias, meaning in ((b"/proc/self/", process), (b"/dev/fd/", process + b"fd/")):
        if path.startswith(alias):
            return meaning + path.removeprefix(alias)
    start = b"cwd" if directory == linux.AT_FDCWD else b"fd/%d" % directory
    return os.path.join(process + start, path or b".")


def _move(source: int, name: bytes, target: int, new_name: bytes) -> None:
    """Rename, entry by entry where overlayfs insists. A failure puts everything back."""
    try:
        _rename(source, name, target, new_name)
        return
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    opened = [os.open(name, linux.DIRECTORY, dir_fd=source)]
    try:
        os.mkdir(new_name, 0o700, dir_fd=target)
        try:
            opened.append(os.open(new_name, linux.DIRECTORY, dir_fd=target))
            _move_entries(*opened)
        except BaseException:
            os.rmdir(new_name, dir_fd=target)
            raise
        os.rmdir(name, dir_fd=source)
    finally:
        for fd in opened:
            os.close(fd)


def _move_entries(old: int, new: int) -> None:
    status = os.fstat(old)
    moved = []
    try:
        for name in map(os.fsencode, os.listdir(old)):
            _move(old, name, new, name)
            moved.append(name)
        os.chown(new, status.st_uid, status.st_gid)
    except BaseException:
        for name in moved:
            _rename(new, name, old, name)
        raise
    os.chmod(new, stat.S_IMODE(status.st_mode))
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))


def _rename(source: int, name: bytes, target: int, new_name: bytes) -> None:
    linux.call("renameat2", source, name, target, new_name, _NO_REPLACE, seccomp.UNWATCHED)
