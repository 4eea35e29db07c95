"""Reports from long work, such as a download, for whoever is watching."""

from collections.abc import Callable

from msgspec import Struct


class Progress(Struct, frozen=True):
    """`done` of `total` bytes of the work named `label`. Without a total it is a plain notice."""

    label: str
    done: int = 0
    total: int | None = None


ProgressSink = Callable[[Progress], None]
"""May be called from any thread."""


def ignore_progress(progress: Progress) -> None:
    """The sink for callers who are not watching."""


class Meter:
    """Counts bytes toward a total. It reports each megabyte, so small work shows no progress."""

    _STEP = 1 << 20

    def __init__(self, label: str, total: int, sink: ProgressSink) -> None:
        self._label = label
        self._total = total
        self._sink = sink
        self._done = self._reported = 0

    def add(self, size: int) -> None:
        self._done += size
        if self._done - self._reported >= self._STEP:
            self._reported = self._done
            # The total is an estimate, and only `finish` may say that it was reached.
            self._sink(Progress(self._label, min(self._done, self._total - 1), self._total))

    def finish(self) -> None:
        if self._reported:
            self._sink(Progress(self._label, self._total, self._total))
