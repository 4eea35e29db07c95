"""Handing a command's TCP connection to the gateway, in place of the address that it asked for.

The supervisor connects the command's own socket, and says where it was meant to go, while the
command's `connect` is paused. That call ends only once the gateway has answered, so a program that
probes a port learns the truth.
"""

import _socket
import errno
import os
import select

from . import linux
from .seccomp_notify import UNWATCHED

_LOOPBACK = b"\x7f\0\0\1"
_MAPPED = bytes(10) + b"\xff\xff"
_LOCAL = (bytes(4), bytes(16), bytes(15) + b"\1")


def destination(address: bytes) -> tuple[bytes, int]:
    """The packed host and the port of a `sockaddr`. The host is empty unless it is an IP one."""
    family = int.from_bytes(address[:2], "little")
    host = {_socket.AF_INET: address[4:8], _socket.AF_INET6: address[8:24]}.get(family, b"")
    host = host.removeprefix(_MAPPED)
    return host if len(host) in (4, 16) else b"", int.from_bytes(address[2:4], "big")


def is_local(host: bytes) -> bool:
    return host in _LOCAL or (len(host) == 4 and host[0] == 127)


def connect(client: _socket.socket, address: bytes) -> int:
    """The call's `errno`, or 0."""
    try:
        linux.call("connect", client.fileno(), address, len(address), 0, 0, UNWATCHED)
    except OSError as error:
        return error.errno or errno.EIO
    return 0


def disconnect(client: _socket.socket) -> None:
    connect(client, bytes(16))


def wait(client: _socket.socket, events: int, milliseconds: int | None = None) -> int:
    poller = select.poll()
    poller.register(client.fileno(), events)
    return sum(found for _, found in poller.poll(milliseconds))


def divert(client: _socket.socket, address: bytes, gateway: int, token: bytes) -> int:
    """Block until the gateway has decided. Return the `errno` for the command, or 0."""
    host, port = destination(address)
    text = _socket.inet_ntop(_socket.AF_INET if len(host) == 4 else _socket.AF_INET6, host)
    start = linux.pack((2, client.family)) + gateway.to_bytes(2, "big")
    if client.family == _socket.AF_INET:
        door = start + _LOOPBACK + bytes(8)
    else:
        door = start + bytes(4) + _MAPPED + _LOOPBACK + bytes(4)
    if (failure := connect(client, door)) not in (0, errno.EINPROGRESS):
        return failure
    try:
        wait(client, select.POLLOUT)
        connect(client, door)  # Only this makes the kernel count a nonblocking one as finished.
        client.send(b"DIAL %s %s %d\n" % (token, text.encode(), port), _socket.MSG_NOSIGNAL)
        wait(client, select.POLLIN)
        verdict = os.read(client.fileno(), 1)
    except OSError:
        verdict = b""
    if verdict != b"\0":
        disconnect(client)
    return verdict[0] if verdict else errno.ECONNREFUSED
