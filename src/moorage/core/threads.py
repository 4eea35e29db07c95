"""Running blocking work beside the event loop."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import TypeVar

from moorage.core.progress import Progress, ProgressSink

T = TypeVar("T")

_stopping: ContextVar[threading.Event | None] = ContextVar("stopping", default=None)


async def run_stoppable(work: Callable[[ProgressSink], T], on_progress: ProgressSink) -> T:
    """`run_to_end` for long work. After a cancellation, its next report of progress raises."""
    stopping = threading.Event()

    def report(progress: Progress) -> None:
        if stopping.is_set():
            raise asyncio.CancelledError
        on_progress(progress)

    context = Context()
    context.run(_stopping.set, stopping)
    return await run_to_end(lambda: context.run(work, report), on_cancel=stopping.set)


def stop_if_cancelled() -> None:
    """For work under `run_stoppable`, just before a step that it could not take back."""
    if (stopping := _stopping.get()) and stopping.is_set():
        raise asyncio.CancelledError


async def run_to_end(work: Callable[[], T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Run `work` in a thread. A cancellation waits for it, so nothing is still going on after."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    if cancelled:
        future.exception()
        raise cancelled
    return future.result()
