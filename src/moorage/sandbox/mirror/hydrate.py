"""Bringing a copy into step with its root. It looks at everything, and copies what differs."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator

from moorage.sandbox.mirror.cloning import clone
from moorage.sandbox.mirror.copy import Index, signature
from moorage.sandbox.native.removal import removing
from moorage.sandbox.tree import Cursor


class Hydration:
    """`is_shown` is asked about each path. `replaced` gives other content for some.

    While a job `is_running` in the copy, whatever it has changed is left alone. A file that has
    changed after `since_ns` could change again within one tick of the clock, so it is not trusted.
    """

    def __init__(
        self,
        host: Cursor,
        copy: Cursor,
        index: Index,
        is_shown: Callable[[bytes], bool] | None,
        replaced: dict[bytes, bytes],
        is_running: bool,
        since_ns: int,
    ) -> None:
        self.is_changed = False
        self._host = host
        self._copy = copy
        self._index = index
        self._is_shown = is_shown
        self._replaced = replaced
        self._is_running = is_running
        self._since_ns = since_ns

    def run(self) -> Iterator[int]:
        """Yield the size of each piece of work before it is done."""
        levels, visited = [(b"", self._names(b""))], {b""}
        while levels:
            prefix, names = levels[-1]
            if not names:
                levels.pop()
                if levels:
                    self._copy_time()
                    self._host.leave()
                    self._copy.leave()
                continue
            name = names.pop()
            is_shown = self._is_shown is None or self._is_shown(prefix + name)
            theirs = self._host.status(name) if is_shown else None
            yield theirs.st_size if theirs else 0
            if self._bring(prefix, name, theirs):
                self._host.enter(name)
                self._copy.enter(name)
                levels.append((prefix + name + b"/", self._names(prefix + name + b"/")))
                visited.add(levels[-1][0])
        if not self._is_running:
            for prefix in self._index.keys() - visited:
                del self._index[prefix]

    def _copy_time(self) -> None:
        theirs, ours = os.fstat(self._host.fd), os.fstat(self._copy.fd)
        if theirs.st_mtime_ns != ours.st_mtime_ns and not self._is_running:
            os.utime(self._copy.fd, ns=(theirs.st_atime_ns, theirs.st_mtime_ns))

    def _names(self, prefix: bytes) -> list[bytes]:
        return list({*self._host.names(), *self._copy.names(), *self._index.get(prefix, ())})

    def _bring(self, prefix: bytes, name: bytes, theirs: os.stat_result | None) -> bool:
        """Make one entry the same, and say whether it is a directory to go into."""
        known, ours = self._index.setdefault(prefix, {}), self._copy.status(name)
        was_theirs, was_ours = known.get(name, (None, None))
        is_untouched = was_ours == (ours and signature(ours))
        is_directory = bool(theirs and stat.S_ISDIR(theirs.st_mode))
        if is_directory and not self._host.may_enter(name):
            theirs, is_directory = None, False
        has_directory = bool(ours and stat.S_ISDIR(ours.st_mode))
        if self._is_running and not is_untouched:
            return is_directory and has_directory
        if theirs and is_untouched and was_theirs == signature(theirs):
            return is_directory
        if not (theirs or ours or was_ours):
            return False
        self.is_changed = True
        known.pop(name, None)
        with self._writable():
            if self._is_running and has_directory and not is_directory:
                self._prune(prefix + name + b"/", name)
            elif ours and not (is_directory and has_directory):
                for _ in removing(self._copy.fd, os.fsdecode(name)):
                    pass
            if theirs is None:
                return False
            # What we may not read, or what has just gone, is absent for the command too.
            with contextlib.suppress(PermissionError, FileNotFoundError):
                self._make(prefix + name, name, theirs, has_directory)
        if made := self._copy.status(name):
            is_fresh = not is_directory and theirs.st_ctime_ns > self._since_ns
            known[name] = (None if is_fresh else signature(theirs), signature(made))
        return is_directory

    def _prune(self, prefix: bytes, name: bytes) -> None:
        """Remove a directory that has gone from the host, apart from what the job has put there."""
        self._copy.enter(name)
        for inner, (_, was_ours) in self._index.pop(prefix, {}).items():
            if (ours := self._copy.status(inner)) and signature(ours) == was_ours:
                if stat.S_ISDIR(ours.st_mode):
                    self._prune(prefix + inner + b"/", inner)
                else:
                    os.unlink(inner, dir_fd=self._copy.fd)
        self._copy.leave()
        with contextlib.suppress(OSError):
            os.rmdir(name, dir_fd=self._copy.fd)

    def _make(self, path: bytes, name: bytes, theirs: os.stat_result, has_directory: bool) -> None:
        here = self._copy.fd
        if stat.S_ISDIR(theirs.st_mode):
            if not has_directory:
                os.mkdir(name, 0o700, dir_fd=here)
            directory = self._copy.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            os.chmod(directory, stat.S_IMODE(theirs.st_mode) | 0o500)
            os.close(directory)
        elif stat.S_ISLNK(theirs.st_mode):
            os.symlink(self._replaced.get(path) or self._host.link_target(name), name, dir_fd=here)
            times = theirs.st_atime_ns, theirs.st_mtime_ns
            os.utime(name, ns=times, dir_fd=here, follow_symlinks=False)
        elif stat.S_ISREG(theirs.st_mode):
            with open(self._host.open(name), "rb", 0) as source:
                clone(source.fileno(), here, name, self._replaced.get(path))

    @contextlib.contextmanager
    def _writable(self) -> Iterator[None]:
        mode = stat.S_IMODE(os.fstat(self._copy.fd).st_mode)
        if not mode & stat.S_IWUSR:
            os.chmod(self._copy.fd, mode | stat.S_IWUSR)
        try:
            yield
        finally:
            if not mode & stat.S_IWUSR:
                os.chmod(self._copy.fd, mode)
