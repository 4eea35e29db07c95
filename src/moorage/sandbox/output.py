"""Carrying a command's output to a sink, as it comes."""

import asyncio
import os
from collections.abc import Callable
from typing import Self

from moorage.core.sandbox import OutputSink, Stream

_CHUNK = 1 << 16


class OutputPipes:
    """Two pipes, drained on leaving the block, when nothing may be writing to them any more.

    The end of a command is never inferred from the end of its output. If the sink raises,
    `on_failure` is called, and the exception is raised on leaving the block.
    """

    def __init__(self, sink: OutputSink, on_failure: Callable[[], None]) -> None:
        self._sink = sink
        self._on_failure = on_failure
        self._failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._streams: dict[int, Stream] = {}
        self.write_ends: list[int] = []

    def __enter__(self) -> Self:
        streams: tuple[Stream, ...] = ("stdout", "stderr")
        for stream in streams:
            read_end, write_end = os.pipe()
            os.set_blocking(read_end, False)
            self._streams[read_end] = stream
            self.write_ends.append(write_end)
        return self

    def listen(self) -> None:
        for fd in self._streams:
            self._loop.add_reader(fd, self._pass_on, fd)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for fd in self.write_ends:
            os.close(fd)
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
