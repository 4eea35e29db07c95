"""Work that must end even if its caller is cancelled."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, TypeVar

from moorage.core.errors import MoorageError

T = TypeVar("T")


async def shielded(work: Awaitable[T]) -> T:
    """Like `asyncio.shield`, which logs a traceback if the work fails after its caller has gone.

    Here only a bug is logged. An ordinary failure was the answer to a caller who no longer asks.
    """
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.remove_done_callback(_raise_if_bug)  # One is enough, however many callers give up.
        task.add_done_callback(_raise_if_bug)
        raise
    return task.result()


def _raise_if_bug(task: asyncio.Future[Any]) -> None:
    with suppress(MoorageError, OSError, asyncio.CancelledError):
        task.result()
