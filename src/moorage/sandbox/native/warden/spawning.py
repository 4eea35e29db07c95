"""Becoming the command's shell, in a child of the warden."""

import _signal  # type: ignore[import-not-found]
import os

from .orders import Orders

_RESETTABLE_SIGNALS = [
    number for number in range(1, 32) if number not in (_signal.SIGKILL, _signal.SIGSTOP)
]


def execute(arguments: list[bytes], orders: Orders, outputs: list[int]) -> None:
    os.setsid()
    _signal.set_wakeup_fd(-1)
    for number in _RESETTABLE_SIGNALS:
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    for number, fd in enumerate([os.open("/dev/null", os.O_RDONLY), *outputs]):
        os.dup2(fd, number)
    os.execve(arguments[0], arguments, orders.environment)
