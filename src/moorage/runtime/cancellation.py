"""Stopping a turn only where that is safe: never between a commit and its files."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

StopKind = Literal["cancelled", "interrupted"]


class Stopped(Exception):
    def __init__(self, kind: StopKind) -> None:
        super().__init__(kind)
        self.kind: StopKind = kind


class CancelToken:
    def __init__(self) -> None:
        self._kind: StopKind | None = None
        self._task: asyncio.Task[object] | None = None

    def cancel(self, kind: StopKind) -> None:
        if self._kind is None:
            self._kind = kind
            if self._task:
                self._task.cancel()

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """Raises `Stopped` if it was cancelled before this block, or is cancelled within it."""
        if self._kind:
            raise Stopped(self._kind)
        self._task = task = asyncio.current_task()
        try:
            yield
        except asyncio.CancelledError:
            if self._kind is None or task is None:
                raise
            task.uncancel()
            raise Stopped(self._kind) from None
        finally:
            self._task = None
