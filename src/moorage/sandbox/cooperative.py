"""Running blocking work whose size is not known beforehand."""

import asyncio
from collections import deque
from collections.abc import Iterator

from moorage.core.threads import run_to_end

_INLINE_STEPS = 100
_INLINE_BYTES = 1 << 20


async def run_paced(work: Iterator[int]) -> None:
    """Begin inline, since a thread costs more than a small job, and move to one if it is large.

    `work` yields before each step the number of bytes that the step will handle. When this returns
    or is cancelled, the work has stopped.
    """
    handled = 0
    for steps, size in enumerate(work):
        handled += size
        if steps >= _INLINE_STEPS or handled > _INLINE_BYTES:
            await run_to_end(lambda: deque(work, maxlen=0))
            return


async def readable(fd: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(fd, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(fd)
