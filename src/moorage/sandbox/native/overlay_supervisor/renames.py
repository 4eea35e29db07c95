"""Letting commands rename directories that come from the lower layer.

Overlayfs refuses that with EXDEV, and its cure, `redirect_dir`, is not allowed in a user namespace.
So every rename pauses here. If it names such a directory, the directory is rebuilt in the upper
layer under the same name. Then the kernel carries out the command's own call, with the command's
own rights, so nothing here decides what is allowed.
"""

import errno
import os
import stat
import time

from .. import linux
from ..seccomp_notify import UNWATCHED, Notice

_SET_FLAGS = 0x40082104
_WAKE_ON_SAME_CPU = 1
_NO_REPLACE, _EXCHANGE = 1, 2
_PATH_MAX = 4096


def hasten(listener: int) -> None:
    try:
        linux.call("ioctl", listener, _SET_FLAGS, _WAKE_ON_SAME_CPU)
    except OSError:
        return  # It needs Linux 6.6, and is only faster.


def assist(notice: Notice, overlays: list[int], deadline: float) -> None:
    """Serve one paused rename. `overlays` holds the devices on which we may rebuild anything.

    At the command's `deadline` the work is left as it is, since its view is about to be discarded.
    """
    try:
        for directory, address in _operands(notice):
            _make_movable(notice.pid, directory, address, overlays, deadline)
    except TimeoutError:
        return
    except (OSError, OverflowError):
        pass  # The call itself now fails, with the kernel's own reason.
    notice.let_through()


def _operands(notice: Notice) -> list[tuple[int, int]]:
    """What the call would move, each as a directory descriptor and the address of a path."""
    addresses, integers = notice.addresses, notice.integers
    if notice.name == "rename":
        return [(linux.AT_FDCWD, addresses[0])]
    if notice.name == "renameat2" and integers[4] & _EXCHANGE:
        return [(integers[0], addresses[1]), (integers[2], addresses[3])]
    return [(integers[0], addresses[1])]


def _make_movable(
    pid: int, directory: int, address: int, overlays: list[int], deadline: float
) -> None:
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
            _move(parent, name, spare, deadline)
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


class _Level:
    """A directory that is being rebuilt: how it was, and the entries still to move."""

    def __init__(self, name: bytes, new_name: bytes, old: int) -> None:
        self.name = name
        self.new_name = new_name
        self.status = os.fstat(old)
        self.entries = [os.fsencode(entry) for entry in os.listdir(old)]


def _move(parent: int, name: bytes, new_name: bytes, deadline: float) -> None:
    """Rename, entry by entry where overlayfs insists. A failure puts everything back.

    It holds two descriptors however deep it goes, and does not recurse.
    """
    if _renamed(parent, name, parent, new_name):
        return
    here, levels, failure = [os.dup(parent), os.dup(parent)], [], None
    try:
        levels.append(_descend(here, name, new_name))
        while levels:
            if time.monotonic() > deadline:
                raise TimeoutError
            level = levels[-1]
            try:
                if not (level.entries or failure):
                    _copy_status(level.status, here[1])
                elif not failure:
                    entry = level.entries.pop()
                    if not _renamed(here[0], entry, here[1], entry):
                        levels.append(_descend(here, entry, entry))
                    continue
            except OSError as error:
                failure = error
            if failure:
                for entry in map(os.fsencode, os.listdir(here[1])):
                    _rename(here[1], entry, here[0], entry)
            _step(here, b"..", b"..")
            levels.pop()
            os.rmdir(level.new_name if failure else level.name, dir_fd=here[bool(failure)])
    finally:
        for fd in here:
            os.close(fd)
    if failure:
        raise failure


def _renamed(source: int, name: bytes, target: int, new_name: bytes) -> bool:
    try:
        _rename(source, name, target, new_name)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _descend(here: list[int], name: bytes, new_name: bytes) -> _Level:
    old = os.open(name, linux.DIRECTORY, dir_fd=here[0])
    try:
        level = _Level(name, new_name, old)
    finally:
        os.close(old)
    os.mkdir(new_name, 0o700, dir_fd=here[1])
    _step(here, name, new_name)
    return level


def _step(here: list[int], *names: bytes) -> None:
    for side, name in enumerate(names):
        there = os.open(name, linux.DIRECTORY, dir_fd=here[side])
        os.close(here[side])
        here[side] = there


def _copy_status(status: os.stat_result, new: int) -> None:
    os.chown(new, status.st_uid, status.st_gid)
    os.chmod(new, stat.S_IMODE(status.st_mode))
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))


def _rename(source: int, name: bytes, target: int, new_name: bytes) -> None:
    linux.call("renameat2", source, name, target, new_name, _NO_REPLACE, UNWATCHED)
