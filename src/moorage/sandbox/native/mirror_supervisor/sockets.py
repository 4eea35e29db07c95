"""Letting a command reach the gateway and its own servers, and nothing else on the host."""

import _socket
import _thread
import errno
import os

from .. import diverting, linux
from ..seccomp_notify import Notice
from .config import Config

_LARGEST_ADDRESS = 128
_LOOPBACK = b"\x7f\0\0\1"
_LISTENING = b"0A"


def connect(notice: Notice, config: Config) -> None:
    # It may block, and time must still be kept.
    _thread.start_new_thread(_connect, (notice, config))


def listen(notice: Notice, config: Config) -> None:
    server = _socket.socket(fileno=notice.descriptor(0))
    try:
        if server.family != _socket.AF_UNIX:
            # Whatever address it is bound to, only this machine may reach it.
            if server.getsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, 16) != b"lo\0":
                server.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
            if False in _listeners_are_ours(server.getsockname()[1], config):
                raise OSError(errno.EADDRINUSE, "")
            linux.write_file(b"%s/%d" % (config.sockets, os.fstat(server.fileno()).st_ino), b"")
        server.listen(notice.integers[1])
    finally:
        server.close()


def _connect(notice: Notice, config: Config) -> None:
    opened = []
    try:
        opened.append(notice.descriptor(0))
        address = notice.memory(1, min(notice.addresses[2], _LARGEST_ADDRESS))
        family = int.from_bytes(address[:2], "little")
        if family == _socket.AF_UNIX:
            opened.append(notice.open(linux.AT_FDCWD, address[2:].partition(b"\0")[0]))
            if not config.may_write(os.readlink(pinned := linux.by_descriptor(opened[1]))):
                raise OSError(errno.EACCES, "")
            address = address[:2] + pinned + b"\0"
        elif refusal := _refusal(address, config):
            can_divert = config.token and diverting.destination(address)[0]
            notice.reply(_divert(opened[0], address, config) if can_divert else refusal)
            return
        linux.call("connect", opened[0], address, len(address))
    except OSError as error:
        notice.reply(error.errno or errno.EACCES)
    else:
        notice.reply()
    finally:
        for fd in opened:
            os.close(fd)


def _refusal(address: bytes, config: Config) -> int:
    host, port = diverting.destination(address)
    if host not in (_LOOPBACK, bytes(4), bytes(16), bytes(15) + b"\1"):
        return errno.ENETUNREACH
    if (host, port) != (_LOOPBACK, config.gateway) and _listeners_are_ours(port, config) != {True}:
        return errno.ECONNREFUSED
    return 0


def _divert(fd: int, address: bytes, config: Config) -> int:
    client = _socket.socket(fileno=fd)
    try:
        return diverting.divert(client, address, config.gateway, config.token)
    finally:
        client.detach()


def _listeners_are_ours(port: int, config: Config) -> set[bool]:
    found = set()
    for table in filter(os.path.exists, (b"/proc/net/tcp", b"/proc/net/tcp6")):
        with open(table, "rb") as lines:
            next(lines)
            for fields in map(bytes.split, lines):
                if fields[3] != _LISTENING:
                    break  # The kernel lists those that listen first.
                if fields[1].endswith(b":%04X" % port):
                    found.add(os.path.exists(config.sockets + b"/" + fields[9]))
    return found
