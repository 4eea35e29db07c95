"""Carrying a command's output to a sink, as it comes."""

import asyncio
import os
from collections.abc import Callable, Sequence

from moorage.core.sandbox import OutputSink, Stream

_CHUNK = 1 << 16


class OutputPipes:
    """Two pipes, drained and closed on leaving the block, when nothing may write to them any more.

    The end of a command is never inferred from the end of its output. If the sink raises,
    `on_failure` is called, and the exception is raised on leaving the block.
    """

    def __init__(
        self, pipes: Sequence[int], sink: OutputSink, on_failure: Callable[[], None]
    ) -> None:
        self._sink = sink
        self._on_failure = on_failure
        self._failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._streams: dict[int, Stream] = {pipes[0]: "stdout", pipes[1]: "stderr"}

    def __enter__(self) -> None:
        for fd in self._streams:
            os.set_blocking(fd, False)
            self._loop.add_reader(fd, self._pass_on, fd)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for fd in self._streams:
            self._loop.remove_reader(fd)
            while self._pass_on(fd):
                pass
            os.close(fd)
        if self._failure and kind is None:
            raise self._failure

    def _pass_on(self, fd: int) -> bool:
        try:
            data = os.read(fd, _CHUNK)
        except BlockingIOError:
            return False
        if data and self._failure is None:
            try:
                self._sink(self._streams[fd], data)
            except Exception as error:
                self._failure = error
                self._on_failure()
        return bool(data)
