"""Removing a tree that a command made: of any depth, with any modes, and following no link."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def removing(parent: int, name: str) -> Iterator[None]:
    """Remove one entry at each step, so that the caller can do other work in between.

    Nothing else may be changing the tree, since the way back up is through `..`.
    """
    here = os.dup(parent)
    pending = [[name]]
    try:
        while pending[0]:
            if not pending[-1]:
                pending.pop()
                here = _step(here, "..")
                os.rmdir(pending[-1].pop(), dir_fd=here)
                continue
            entry = pending[-1][-1]
            try:
                os.unlink(entry, dir_fd=here)
                pending[-1].pop()
            except (IsADirectoryError, PermissionError):  # macOS gives the second for a directory.
                if not stat.S_ISDIR(os.lstat(entry, dir_fd=here).st_mode):
                    raise
                os.chmod(entry, 0o700, dir_fd=here)
                here = _step(here, entry)
                pending.append(os.listdir(here))
            yield
    finally:
        os.close(here)


def _step(here: int, name: str) -> int:
    there = os.open(name, _DIRECTORY, dir_fd=here)
    os.close(here)
    return there
