"""The supervisor's loop: run each command, and have the next one's overlays ready."""

import _socket
import os
import select
import time

from . import renames, wire
from .layers import Layers
from .shell import Shell

_LONGEST_WAIT = 3600.0


class Server:
    def __init__(
        self, channel: _socket.socket, plan: wire.Plan, directory: int, lowers: list[int]
    ) -> None:
        self._channel = channel
        self._plan = plan
        self._directory = directory
        self._lowers = lowers
        self._private = [path for kind, path, _ in plan.mounts if kind == wire.PRIVATE]
        self._layers = Layers(plan, directory, lowers, 0)
        self._spare: Layers | None = None
        self._shell: Shell | None = None

    def serve(self, child_signals: int, rename_listener: int | None) -> None:
        """Run until the owner hangs up, which raises `EOFError`."""
        poller = select.poll()
        for fd in (self._channel.fileno(), child_signals, rename_listener):
            if fd is not None:
                poller.register(fd, select.POLLIN)
        wire.send(self._channel, (wire.READY, self._layers.slot))
        while True:
            for fd, _ in poller.poll(self._patience()):
                if fd == rename_listener:
                    renames.assist(fd, self._layers.devices)
                elif fd == child_signals:
                    os.read(fd, 4096)
                    if self._shell and self._shell.reap():
                        self._finish()
                else:
                    self._obey()
            if self._shell and time.monotonic() >= self._shell.deadline:
                self._finish()
            elif self._shell and not self._spare:
                self._spare = self._next_layers()  # While bash is starting, on another core.

    def _patience(self) -> float | None:
        if self._shell is None:
            return None
        return 1000 * min(max(self._shell.deadline - time.monotonic(), 0), _LONGEST_WAIT)

    def _obey(self) -> None:
        (verb, *arguments), fds = wire.receive(self._channel)
        if verb == wire.RUN:
            self._start(arguments[0], *fds)
        elif verb == wire.STOP:
            self._finish()
        elif verb == wire.OPEN:
            self._open(fds[0], *arguments)
        for fd in fds:
            os.close(fd)

    def _start(self, timeout: float, script: int, out: int, err: int) -> None:
        for path in self._private:
            os.chmod(path, 0o700)  # Whatever the last command did to it.
        self._layers.attach()
        self._shell = Shell(self._plan, timeout, script, out, err)

    def _finish(self) -> None:
        if self._shell is None:
            return  # A request to stop crossed the news that it had ended.
        ending, self._shell = self._shell.finish(), None
        used = self._layers
        wire.send(self._channel, (wire.ENDED, *ending, used.slot + 1))
        used.detach()
        used.close()
        self._layers, self._spare = self._spare or self._next_layers(), None

    def _next_layers(self) -> Layers:
        return Layers(self._plan, self._directory, self._lowers, self._layers.slot + 1)

    def _open(self, directory: int, name: bytes, flags: int) -> None:
        """Open for the owner what the user's own modes forbid, without changing those modes."""
        try:
            fd = os.open(name, flags, dir_fd=directory)
        except OSError as error:
            wire.send(self._channel, (wire.OPENED, error.errno))
        else:
            wire.send(self._channel, (wire.OPENED, 0), [fd])
            os.close(fd)
