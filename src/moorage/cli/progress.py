"""Showing long work on standard error: a bar on a terminal, and a few plain lines elsewhere."""

import sys
import threading
from typing import TYPE_CHECKING, Self

from moorage.cli.terminal import Terminal
from moorage.core.progress import Progress
from moorage.core.text import byte_size, inert_line

if TYPE_CHECKING:
    import rich.progress

_WORTH_LINES = 50_000_000  # Less is over too soon to deserve ten lines of a log.


class ProgressDisplay:
    def __init__(self) -> None:
        self._terminal = Terminal(sys.stderr)
        self._lock = threading.Lock()
        self._bar: rich.progress.Progress | None = None
        self._label = ""
        self._tenths = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._stop_bar()

    def show(self, progress: Progress) -> None:
        with self._lock:
            if progress.label != self._label:
                self._stop_bar()
                self._label, self._tenths = progress.label, -1
            if not progress.total:
                self._terminal.line(progress.label, dim=True)
            elif sys.stderr.isatty() and Terminal.overlay is None:
                self._draw_bar(progress, progress.total)
            elif progress.total < _WORTH_LINES:
                return
            elif (tenths := progress.done * 10 // progress.total) > self._tenths:
                self._tenths = tenths
                self._terminal.line(
                    f"{progress.label}: {tenths * 10}% of {byte_size(progress.total)}"
                )

    def _draw_bar(self, progress: Progress, total: int) -> None:
        if self._bar is None:
            if progress.done >= total:
                return
            self._bar = _new_bar()
            self._bar.add_task(inert_line(progress.label), total=total, completed=progress.done)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=progress.done, total=total)
        if progress.done >= total:
            self._stop_bar()

    def _stop_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _new_bar() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        redirect_stderr=False,
    )
