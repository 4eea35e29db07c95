"""Making writes survive a power cut."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sync_path(path: str | bytes | Path, dir_fd: int | None = None) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def drop_from_cache(path: Path) -> None:
    """Free a flushed file's memory. The next write reuses it, and evicts no other file."""
    if sys.platform == "linux":
        with path.open("rb", 0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync_filesystem(path: str, dir_fd: int | None = None) -> None:
    """One flush for the whole filesystem, which beats a flush for each of many files."""
    if sys.platform != "linux":
        os.sync()
        return
    import ctypes

    descriptor = os.open(path, os.O_RDONLY, dir_fd=dir_fd)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    finally:
        os.close(descriptor)


@contextmanager
def flushing(path: str) -> Iterator[None]:
    """Flush the filesystem while other work goes on, leaving little for the flush after it."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        pool.submit(sync_filesystem, path)
        yield
