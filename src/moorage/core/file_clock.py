"""Reading the clock that gives a filesystem's files their times.

That clock is not the one behind `time.time_ns`. The kernel's runs a few milliseconds behind it, and
a file server has its own. The only way to read it is to touch a file and look at the file.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

COARSEST_TICK = 2.0
"""In seconds. FAT has it."""


def file_time(root: str, scratch: str) -> int:
    """The time that a file under `root` would get now. `scratch` is a directory of Moorage's."""
    with _marker(root, scratch) as marker:
        return _touch(marker)


def dividing_time(root: str, scratch: str) -> int:
    """A time that no earlier change under `root` is past, and that every later change is past.

    This waits for the clock to move on. Since Linux 6.13 it does so at once.
    """
    with _marker(root, scratch) as marker:
        first, deadline = _touch(marker), time.monotonic() + 2 * COARSEST_TICK
        while _touch(marker) == first and time.monotonic() < deadline:
            time.sleep(0.0002)
        return first


def _touch(marker: int) -> int:
    os.utime(marker)
    return os.fstat(marker).st_ctime_ns


@contextmanager
def _marker(root: str, scratch: str) -> Iterator[int]:
    with ExitStack() as stack:
        if not (os.access(scratch, os.W_OK) and os.stat(scratch).st_dev == os.stat(root).st_dev):
            from tempfile import TemporaryFile

            try:
                file = stack.enter_context(TemporaryFile(buffering=0, dir=root))
            except OSError:
                # A root with no room or rights for even this is given the kernel's clock.
                file = stack.enter_context(TemporaryFile(buffering=0))
            yield file.fileno()
        else:
            stack.callback(os.close, marker := os.open(scratch, os.O_RDONLY))
            yield marker
