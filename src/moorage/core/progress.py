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
