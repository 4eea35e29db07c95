"""Letting programs that know nothing of proxies connect out.

Every `connect` pauses here. One that the sandbox's own loopback answers goes on as it is, and any
other goes to the gateway. Nothing here decides what is allowed: the namespace has no route out.
"""

import _socket
import _thread
import errno
import os
import select

from .. import diverting
from ..seccomp_notify import Notice
from . import wire

_LARGEST_ADDRESS = 128
# Loopback answers within the call itself, unless the machine or the server is overloaded.
_PATIENCE_MS = 200


def assist(notice: Notice, token: bytes) -> None:
    try:
        address = notice.memory(1, min(notice.addresses[2], _LARGEST_ADDRESS))
        host, port = diverting.destination(address)
        is_local = diverting.is_local(host)
        if not (token and host) or (is_local and port == wire.GATEWAY_PORT):
            return notice.let_through()
        client = _client(notice)
    except OSError:
        return notice.let_through()
    try:
        if client.type != _socket.SOCK_STREAM:
            notice.let_through()
        elif not (is_local and _is_served_inside(notice, client, address)):
            _thread.start_new_thread(_finish, (notice, client, address, token, is_local))
            return None
    except (OSError, RuntimeError):  # There are too many threads.
        notice.reply(errno.EAGAIN)
    return client.close()


def _client(notice: Notice) -> _socket.socket:
    fd = notice.descriptor(0)
    try:
        return _socket.socket(fileno=fd)
    except OSError:
        os.close(fd)
        raise


def _is_served_inside(notice: Notice, client: _socket.socket, address: bytes) -> bool:
    """Start the connection that was asked for, and answer the call unless it may be refused."""
    is_blocking = os.get_blocking(client.fileno())
    os.set_blocking(client.fileno(), False)
    failure = diverting.connect(client, address)
    os.set_blocking(client.fileno(), is_blocking)
    if failure == errno.EINPROGRESS and diverting.wait(client, select.POLLOUT, 0) != select.POLLOUT:
        return False
    _hand_back(notice, client, failure)
    return True


def _hand_back(notice: Notice, client: _socket.socket, failure: int) -> None:
    if os.get_blocking(client.fileno()) and failure in (errno.EINPROGRESS, errno.EALREADY):
        notice.let_through()  # The kernel waits for the connection that is under way.
    else:
        notice.reply(failure)


def _finish(
    notice: Notice, client: _socket.socket, address: bytes, token: bytes, was_tried: bool
) -> None:
    try:
        if was_tried:
            diverting.wait(client, select.POLLOUT, _PATIENCE_MS)
            if client.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR) != errno.ECONNREFUSED:
                return _hand_back(notice, client, errno.EINPROGRESS)
            diverting.disconnect(client)
        return notice.reply(diverting.divert(client, address, wire.GATEWAY_PORT, token))
    finally:
        client.close()
