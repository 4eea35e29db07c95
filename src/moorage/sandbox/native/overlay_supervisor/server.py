"""The supervisor's loop: run each command, and have the next one's shell and overlays ready."""

import _socket
import errno
import os
import select
import time

from ..seccomp_notify import Notice
from . import connections, leader, renames, wire
from .layers import Layers
from .shell import Shell


class Server:
    def __init__(
        self,
        channel: _socket.socket,
        plan: wire.Plan,
        directory: int,
        lowers: list[list[int]],
        listener: int | None,
    ) -> None:
        self._channel = channel
        self._plan = plan
        self._directory = directory
        self._lowers = lowers
        self._listener = listener
        self._token = b""
        self._private = [path for kind, path, _ in plan.mounts if kind == wire.PRIVATE]
        self._layers = Layers(plan, directory, lowers, 0)
        self._shell = self._offer_shell((wire.READY, listener is not None, self._layers.slot))

    def serve(self, child_signals: int) -> None:
        """Run until the owner hangs up, which raises `EOFError`."""
        poller = select.poll()
        for fd in (self._channel.fileno(), child_signals, self._listener):
            if fd is not None:
                poller.register(fd, select.POLLIN)
        while True:
            for fd, _ in poller.poll(self._patience()):
                if fd == self._listener:
                    self._assist(fd)
                elif fd == child_signals:
                    os.read(fd, 4096)
                    self._reap()
                else:
                    self._obey()
            if self._shell.is_due():
                self._finish()

    def _assist(self, listener: int) -> None:
        try:
            notice = Notice(listener)
        except OSError:
            return  # The caller was interrupted.
        if notice.name == "connect":
            connections.assist(notice, self._token)
        else:
            renames.assist(notice, self._layers.devices, self._shell.deadline or 0)

    def _patience(self) -> float | None:
        """Milliseconds until the running command is due to be looked at."""
        if self._shell.deadline is None:
            return None
        return 1000 * max(min(self._shell.deadline, self._shell.next_look) - time.monotonic(), 0)

    def _obey(self) -> None:
        (verb, *arguments), fds = wire.receive(self._channel)
        if verb == wire.RUN:
            timeout, limits, scope, self._token, has_job_files = arguments
            setup, script = os.pread(fds[0], os.fstat(fds[0]).st_size, 0).split(b"\0")
            if has_job_files:
                self._layers.add_job_files()
            self._layers.attach(*scope)
            self._shell.run(script, setup, timeout, limits)
        elif verb == wire.OPEN:
            _open(fds[0], fds[1], *arguments)
        elif verb == wire.LAUNCH:
            limits, scope, streams, self._token = arguments
            self._layers.attach(*scope)
            self._shell.give_way(leader.start(self._plan, fds[0], fds[1], *streams), limits)
            wire.send(self._channel, (wire.MADE,), self._layers.mounts)
        elif self._shell.deadline is None:
            pass  # The request has crossed the news that the command had ended.
        elif verb == wire.REFRESH:
            self._layers.refresh()
        elif verb == wire.SOCKET:
            _send_socket(os.dup(fds[0]), *arguments)
        elif verb == wire.TERMINATE:
            self._shell.terminate()
        elif verb == wire.STOP:
            self._finish()
        for fd in fds:
            os.close(fd)

    def _reap(self) -> None:
        was_running = self._shell.deadline is not None
        if self._shell.reap():
            if not was_running:
                raise ChildProcessError(errno.ECHILD, "bash ended before it was given a command")
            self._finish()

    def _finish(self) -> None:
        shell, layers = self._shell, self._layers
        ending = shell.finish()
        replaced = [] if ending[0] == "timed_out" else layers.replaced_directories()
        self._shell = self._offer_shell((wire.ENDED, *ending, replaced, layers.slot + 1))
        # The owner is busy with the result, so none of this is waited for.
        shell.close()
        layers.detach()
        layers.close()
        self._layers = Layers(self._plan, self._directory, self._lowers, layers.slot + 1)
        for path in self._private:
            os.chmod(path, 0o700)  # Whatever the last command did to it.

    def _offer_shell(self, message: tuple[object, ...]) -> Shell:
        """Send a message with the next command's output pipes, and then start its shell."""
        read_ends, write_ends = zip(os.pipe(), os.pipe(), strict=True)
        wire.send(self._channel, message, read_ends)
        for fd in read_ends:
            os.close(fd)
        return Shell(self._plan, list(write_ends))


def _open(directory: int, reply_to: int, name: bytes, flags: int) -> None:
    """Open for the owner what the user's own modes forbid, without changing those modes."""
    owner = _socket.socket(fileno=reply_to)
    try:
        fd = os.open(name, flags, dir_fd=directory)
    except OSError as error:
        wire.send(owner, (wire.OPENED, error.errno))
    else:
        wire.send(owner, (wire.OPENED, 0), [fd])
        os.close(fd)
    finally:
        owner.detach()


def _send_socket(way_back: int, family: int) -> None:
    """A socket stays in the network in which it was made, so the owner can connect it in here."""
    channel = _socket.socket(fileno=way_back)
    try:
        made = _socket.socket(family, _socket.SOCK_STREAM)
        try:
            wire.send(channel, (), [made.fileno()])
        finally:
            made.close()
    except OSError:
        return  # The owner finds the channel closed.
    finally:
        channel.close()
