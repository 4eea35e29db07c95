"""What the owner and the supervisor say to each other: marshalled tuples, one to a packet.

    owner                                        supervisor
    Plan, as a tuple                             MADE + report, and what it shares if it is first
                                                 READY, can pause calls, slot + stdout, stderr
    RUN, timeout, limits, scope, token,          ENDED, status, code, excess, strays, replaced,
        has job files + setup, script                slot + pipes
    SOCKET, family + a socket                    (a new TCP socket is sent on that one)
    REFRESH + a pipe                             (the pipe is closed when it is done)
    STOP, TERMINATE                              (the command's ENDED comes early)
    OPEN, name, flags + directory, socket        OPENED, errno + descriptor (on that socket)
    LAUNCH, limits, scope, streams, token        MADE + each root's overlay, and later ENDED
        + script, a socket for `leader.py`

`+` marks descriptors. In place of any reply the supervisor may say FAILED, errno, cause, and exit.
The first supervisor shares its user and network namespaces, which those of background jobs join,
and the sockets of the gateway and the resolver. The slot and the pipes in a reply are those of the
next command.

A slot is a numbered directory with the upper layers of one command. The owner hands it back by
writing its number, as eight bytes, to a second socket that leads to the parent.
"""

from __future__ import annotations

import _socket
import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

RUN, STOP, OPEN, REFRESH, TERMINATE, MADE, READY, ENDED, OPENED, FAILED, LAUNCH, SOCKET = range(12)

# The kinds of mount in a plan.
SHOW, PRIVATE, COVER, LINK, STORE = range(5)

SLOTS = "layers/slots"
REPORT = "/run/shell"
GATEWAY_PORT = 61080
RESOLVER = "127.0.0.53"

_LARGEST_PACKET = 200_000
_DESCRIPTOR_SPACE = _socket.CMSG_SPACE(8 * 4)


class Plan:
    """Everything that a command is to see.

    `mounts` holds (kind, path inside, source) with parents first. `covered` names the paths inside
    the roots that must be hidden. `directory` is the supervisor's own place on the host, and
    `sources` are where the roots are there. On a branch, `layers` has the one over each root.
    """

    def __init__(
        self,
        directory: bytes,
        roots: list[bytes],
        sources: list[bytes],
        layers: list[bytes],
        mounts: list[tuple[int, bytes, bytes]],
        covered: list[bytes],
        shell: bytes,
        environment: dict[bytes, bytes],
        files: dict[bytes, bytes],
        user: tuple[int, int],
    ) -> None:
        self.directory = directory
        self.roots = roots
        self.sources = sources
        self.layers = layers
        self.mounts = mounts
        self.covered = covered
        self.shell = shell
        self.environment = environment
        self.files = files
        self.user = user

    def as_message(self) -> tuple[object, ...]:
        return tuple(vars(self).values())


def upper_path(slot: int, root_index: int) -> str:
    return f"{slot}/upper{root_index}"


def job_files_path(slot: int) -> str:
    return f"{slot}/jobs"


def send(channel: _socket.socket, message: tuple[Any, ...], fds: Sequence[int] = ()) -> None:
    rights = b"".join([fd.to_bytes(4, "little") for fd in fds])
    ancillary = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)] if fds else []
    channel.sendmsg([marshal.dumps(message)], ancillary, _socket.MSG_NOSIGNAL)


def receive(channel: _socket.socket) -> tuple[tuple[Any, ...], list[int]]:
    """The next message and its descriptors. Raises `EOFError` once the other side is gone."""
    try:
        data, ancillary, _, _ = channel.recvmsg(
            _LARGEST_PACKET, _DESCRIPTOR_SPACE, _socket.MSG_CMSG_CLOEXEC
        )
    except ConnectionResetError:
        # The other side left a message of ours unread; its own last words are still queued.
        return receive(channel)
    if not data:
        raise EOFError
    fds = list(memoryview(ancillary[0][2]).cast("i")) if ancillary else []
    return marshal.loads(data), fds
