"""The supervisor's parent, which stays outside the namespaces.

It ends them when the owner dies or hangs up. It also removes the slots that the owner is done with,
which can wait on the disk, and so is better kept from the process that commands wait on.
"""

from __future__ import annotations

import _socket
import os
import select

from .. import linux, removal
from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_SIGKILL = 9
# When commands come thick and fast, one spell of removal serves several.
_GATHER_MS = 50


def watch(supervisor: int, owner: int, lifeline: _socket.socket, directory: int) -> None:
    """`supervisor` is a process id; `owner` is a descriptor of that process."""
    ending, news = select.poll(), select.poll()
    for fd in (owner, linux.open_process(supervisor)):
        ending.register(fd, select.POLLIN)
        news.register(fd, select.POLLIN)
    ending.register(lifeline, select.POLLRDHUP)
    news.register(lifeline, select.POLLIN)
    try:
        while news.poll() and not ending.poll(_GATHER_MS):
            for _ in _removing(lifeline, directory):
                if ending.poll(0):
                    return
    finally:
        os.kill(supervisor, _SIGKILL)
        os.waitpid(supervisor, 0)


def _removing(lifeline: _socket.socket, directory: int) -> Iterator[None]:
    slots = os.open(wire.SLOTS, os.O_RDONLY, dir_fd=directory)
    try:
        for slot in memoryview(lifeline.recv(65536)).cast("Q"):
            try:
                yield from removal.removing(slots, str(slot))
            except OSError:
                continue  # What is left goes with the whole directory, in the end.
    finally:
        os.close(slots)
