"""One paused system call.

A command could change its memory or its descriptors after they are checked. The supervisor takes a
copy of each, checks the copy, and makes the call itself.
"""

import ctypes
import errno
import os

from . import bpf, linux, usage

UNWATCHED = 0x6D6F6F72
"""As an unused sixth argument, lets the overlay supervisor's own calls through its filter.

It is no secret: a command that used it would only go without help in renaming or connecting.
"""

_NAMES = {number: name for name, number in linux.NUMBER.items()}
_CONTINUE = 1
_PATH_MAX = 4096


class Notice:
    def __init__(self, listener: int) -> None:
        buffer = ctypes.create_string_buffer(80)
        linux.call("ioctl", listener, bpf.RECEIVE, buffer)
        raw = buffer.raw
        self.pid: int = memoryview(raw).cast("i")[2]
        self.name = _NAMES[memoryview(raw).cast("i")[4]]
        self.addresses = memoryview(raw[32:]).cast("Q")
        self.integers = memoryview(raw[32:]).cast("i")[::2]
        self._listener = listener
        self._id = raw[:8]

    def reply(self, error: int = 0) -> None:
        self._send(linux.pack((8, 0), (4, -error & 0xFFFFFFFF), (4, 0)))

    def let_through(self) -> None:
        """Only for a call that was judged by its registers alone, or that needs no judging."""
        self._send(linux.pack((12, 0), (4, _CONTINUE)))

    def memory(self, index: int, size: int) -> bytes:
        data = linux.read_memory(self.pid, self.addresses[index], size)
        self._confirm_caller()
        return data

    def text(self, index: int) -> bytes:
        return self.memory(index, _PATH_MAX).partition(b"\0")[0]

    def descriptor(self, index: int) -> int:
        status = usage.read(b"%d" % self.pid, b"status")
        process = linux.open_process(int(status.partition(b"\nTgid:")[2].partition(b"\n")[0] or 0))
        try:
            self._confirm_caller()
            return linux.call("pidfd_getfd", process, self.integers[index], 0)
        finally:
            os.close(process)

    def open(self, directory: int, path: bytes | None, *, follow: bool = True) -> int:
        """What a path means to the caller. With no path, the descriptor `directory` itself."""
        process = b"/proc/%d/" % self.pid
        start = process + (b"cwd" if directory == linux.AT_FDCWD else b"fd/%d" % directory)
        if path is None:
            return os.open(start, linux.O_PATH)
        if not path:
            raise OSError(errno.ENOENT, "")
        for alias, meaning in ((b"/proc/self/", process), (b"/dev/fd/", process + b"fd/")):
            if path.startswith(alias):
                path = meaning + path.removeprefix(alias)
        return os.open(os.path.join(start, path), linux.O_PATH | (0 if follow else os.O_NOFOLLOW))

    def _confirm_caller(self) -> None:
        """Raise if it has died, since its process id may now be that of one of the host's."""
        linux.call("ioctl", self._listener, bpf.IS_WAITING, self._id)

    def _send(self, response: bytes) -> None:
        try:
            linux.call("ioctl", self._listener, bpf.SEND, self._id + response)
        except OSError:
            return  # The caller was interrupted or killed.
