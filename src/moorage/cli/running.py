"""Running a command's coroutine, and what Ctrl-C does to it."""

import asyncio
import functools
import os
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec

import click

from moorage.cli.status import Status

P = ParamSpec("P")

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Interrupts:
    """The first signal goes to the innermost handler. A second, if that was not enough, exits."""

    def __init__(self, outermost: Callable[[], object]) -> None:
        self.handlers = [outermost]
        self.is_stopping = False
        self.recipient: Callable[[int], None] | None = None

    def receive(self, number: int) -> None:
        if self.recipient:
            self.recipient(number)
            return
        if self.is_stopping:
            os._exit(Status.CANCELLED)  # As safe as a crash, which the next start recovers from.
        self.is_stopping = True
        self.handlers[-1]()


def asynchronous(function: Callable[P, Coroutine[Any, Any, int | None]]) -> Callable[P, None]:
    """Make a click callback of a coroutine function that returns an exit status, or `None`."""

    @functools.wraps(function)
    def callback(*args: P.args, **kwargs: P.kwargs) -> None:
        context = click.get_current_context()

        async def main() -> int | None:
            task = asyncio.current_task()
            assert task is not None
            context.meta[__name__] = interrupts = _Interrupts(task.cancel)
            for number in _SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    asyncio.get_running_loop().add_signal_handler(
                        number, interrupts.receive, number
                    )
            try:
                return await function(*args, **kwargs)
            except asyncio.CancelledError:
                return Status.CANCELLED

        context.exit(int(asyncio.run(main()) or 0))

    return callback


def interrupter() -> Callable[[], None]:
    """For a key that interrupts as Ctrl-C does, but only within an `on_interrupt` block."""
    handlers = click.get_current_context().meta[__name__].handlers

    def interrupt() -> None:
        if len(handlers) > 1:
            handlers[-1]()

    return interrupt


@contextmanager
def on_interrupt(handler: Callable[[], object]) -> Iterator[None]:
    """Within this block, Ctrl-C calls `handler` instead of cancelling the whole command."""
    interrupts: _Interrupts = click.get_current_context().meta[__name__]
    interrupts.handlers.append(handler)
    try:
        yield
    finally:
        interrupts.handlers.pop()
        interrupts.is_stopping = False


@contextmanager
def passing_signals(recipient: Callable[[int], None]) -> Iterator[None]:
    """Within this block, each signal that would end the command goes to `recipient` instead."""
    interrupts: _Interrupts = click.get_current_context().meta[__name__]
    interrupts.recipient = recipient
    try:
        yield
    finally:
        interrupts.recipient = None
