"""Running blocking work whose size is not known beforehand."""

import asyncio
import threading
from collections.abc import Iterator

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
            await _finish_in_thread(work)
            return


async def _finish_in_thread(work: Iterator[int]) -> None:
    cancelled = threading.Event()

    def finish() -> None:
        for _ in work:
            if cancelled.is_set():
                return

    finished = asyncio.get_running_loop().run_in_executor(None, finish)
    try:
        await asyncio.shield(finished)
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.wait([finished])
        raise
