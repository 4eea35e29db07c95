"""Changing modes, owners and times for a command, which Landlock would let it do to any file."""

import errno
import os

from .. import linux
from ..seccomp_notify import Notice
from .config import Config

# For each call, which argument is its descriptor, its path, its first value and its flags.
CALLS: dict[str, tuple[int | None, int | None, int, int | None]] = {
    "chmod": (None, 0, 1, None),
    "fchmod": (0, None, 1, None),
    "fchmodat": (0, 1, 2, None),
    "fchmodat2": (0, 1, 2, 3),
    "chown": (None, 0, 1, None),
    "lchown": (None, 0, 1, None),
    "fchown": (0, None, 1, None),
    "fchownat": (0, 1, 2, 4),
    "utime": (None, 0, 1, None),
    "utimes": (None, 0, 1, None),
    "futimesat": (0, 1, 2, None),
    "utimensat": (0, 1, 2, 3),
}
_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000


def change(notice: Notice, config: Config) -> None:
    value = CALLS[notice.name][2]
    fd = _target(notice)
    try:
        path = linux.by_descriptor(fd)
        real = os.readlink(path)
        if real == b"/dev/null" and "time" in notice.name:
            return
        if not config.may_write(real):
            raise OSError(errno.EPERM, "")
        if "chmod" in notice.name:
            os.chmod(path, notice.integers[value] & 0o7777)
        elif "chown" in notice.name:
            os.chown(path, notice.integers[value], notice.integers[value + 1])
        else:
            linux.call("utimensat", linux.AT_FDCWD, path, _times(notice, value), 0)
    finally:
        os.close(fd)


def _target(notice: Notice) -> int:
    descriptor, path, _, flags = CALLS[notice.name]
    given = 0 if flags is None else notice.integers[flags]
    name = None if path is None or not notice.addresses[path] else notice.text(path)
    return notice.open(
        linux.AT_FDCWD if descriptor is None else notice.integers[descriptor],
        name or None if given & _EMPTY_PATH else name,
        follow=notice.name != "lchown" and not given & _NO_FOLLOW,
    )


def _times(notice: Notice, index: int) -> bytes | None:
    """As `utimensat` takes them. The older calls have microseconds, or whole seconds."""
    if not notice.addresses[index]:
        return None
    raw = notice.memory(index, 32).ljust(32, b"\0")
    if notice.name == "utimensat":
        return raw
    if notice.name == "utime":
        return raw[:8] + bytes(8) + raw[8:16] + bytes(8)
    first, second = (memoryview(raw).cast("Q")[at] % 10**6 * 1000 for at in (1, 3))
    return raw[:8] + linux.pack((8, first)) + raw[16:24] + linux.pack((8, second))
