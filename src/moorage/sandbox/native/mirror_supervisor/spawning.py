"""Becoming the command's shell, in a child of the supervisor."""

import _signal  # type: ignore[import-not-found]
import os

from ..lifetime import RESETTABLE_SIGNALS
from .config import Config


def execute(arguments: list[bytes], config: Config, outputs: list[int]) -> None:
    os.setsid()
    _signal.set_wakeup_fd(-1)
    for number in RESETTABLE_SIGNALS:
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    for number, fd in enumerate([os.open("/dev/null", os.O_RDONLY), *outputs]):
        os.dup2(fd, number)
    os.execve(arguments[0], arguments, config.environment)
