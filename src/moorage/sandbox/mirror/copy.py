"""A private copy of the roots, and what is known of it. Both last from one process to the next."""

import contextlib
import itertools
import marshal
import os
import stat
from pathlib import Path

from moorage.core.atomic_write import replacing
from moorage.core.effects import Root
from moorage.core.file_clock import dividing_time
from moorage.core.open_flags import O_PATH
from moorage.sandbox.paths import is_within
from moorage.sandbox.scratch import Claim

Signature = tuple[int, ...]
Index = dict[bytes, dict[bytes, tuple[Signature | None, Signature]]]
"""For each directory and name: how it was on the host, and in the copy, when they were the same."""

_INDEX_VERSION = 2


class Copy:
    """The first that no other sandbox is using, so that its path seldom changes."""

    def __init__(self, scratch: str, roots: tuple[Root, ...]) -> None:
        self._claim = _claim_first_free(scratch)
        self._stored = f"{self._claim.path}/index"
        self.tree = f"{self._claim.path}/tree"
        real = {root: os.path.realpath(root.path) for root in roots}
        # The roots keep their places beside each other, by which git finds one from the other.
        self._base = os.path.commonpath([os.path.dirname(path) for path in real.values()])
        self.places = {root: self.place_of(path) for root, path in real.items()}
        self.indexes = self._load()
        self.is_changed = False

    def place_of(self, path: str) -> str:
        return os.path.join(self.tree, os.path.relpath(path, self._base))

    def free_place(self, path: str) -> str:
        """Make room for a file that stands for one outside the roots, or raise `OSError`."""
        place = os.path.normpath(self.place_of(path))
        parent, places = os.path.dirname(place), self.places.values()
        if not is_within(parent, self.tree) or os.path.realpath(parent) != parent:
            raise FileNotFoundError(path)
        if any(is_within(place, each) or is_within(each, place) for each in places):
            raise FileExistsError(path)
        os.makedirs(parent, 0o700, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(place)
        return place

    def make_roots(self) -> None:
        for root, place in self.places.items():
            # A root may lie where an earlier sandbox had a link to the host.
            for step in reversed((Path(place), *Path(place).parents)):
                if step.is_relative_to(self.tree) and step.is_symlink():
                    step.unlink()
            os.makedirs(place, 0o700, exist_ok=True)
            os.chmod(place, stat.S_IMODE(os.stat(root.path).st_mode) | 0o700)

    def let_the_clock_tick(self) -> None:
        """So that whatever a command touches has a later time than any that is in the index."""
        dividing_time(self._claim.path, self._claim.path)

    def close(self) -> None:
        # An index that is stale or lost only means that more is copied next time.
        with contextlib.suppress(OSError):
            if self.is_changed:
                with replacing(Path(self._stored), durably=False) as file:
                    marshal.dump((_INDEX_VERSION, self.indexes), file)
        os.close(self._claim.lock)

    def _load(self) -> dict[str, Index]:
        with contextlib.suppress(OSError, ValueError, EOFError, TypeError):
            with open(self._stored, "rb") as file:
                version, indexes = marshal.loads(file.read())
            if version == _INDEX_VERSION:
                return {place: indexes.get(place, {}) for place in self.places.values()}
        return {place: {} for place in self.places.values()}


def signature(status: os.stat_result) -> Signature:
    """Nothing can change a file and keep its ctime. A directory's entries speak for themselves."""
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, status.st_ino
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def open_own(directory: int, name: bytes, flags: int) -> int:
    """Open what a command has locked us out of. It has ended, so nothing here is changing."""
    os.chmod(directory, stat.S_IMODE(os.fstat(directory).st_mode) | 0o700)
    mode = os.lstat(name, dir_fd=directory).st_mode
    if not flags & O_PATH and not stat.S_ISLNK(mode):
        os.chmod(
            name, stat.S_IMODE(mode) | (0o700 if stat.S_ISDIR(mode) else 0o400), dir_fd=directory
        )
    return os.open(name, flags, dir_fd=directory)


def open_plainly(directory: int, name: bytes, flags: int) -> int:
    return os.open(name, flags, dir_fd=directory)


def _claim_first_free(scratch: str) -> Claim:
    for number in itertools.count():
        os.makedirs(path := f"{scratch}/mirror-{number}", 0o700, exist_ok=True)
        with contextlib.suppress(BlockingIOError):
            return Claim(path)
    raise AssertionError
