"""Showing a command the files that running jobs have written, which are not in the folder yet."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from moorage.core.effects import FOLDER, Step, SyncReport, path_label
from moorage.core.sandbox import SandboxSpec
from moorage.core.text import inert_line

_MOST_IN_ONE = 500
"""Files below one name at the top. Part of a build would mislead, so beyond this none is shown."""
_MOST_IN_ALL = 2000
_NEVER = (b".git", b"node_modules", b"__pycache__", b".cache")
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

Bring = Callable[[bytes, int, int], None]
"""Puts the file with this path into a view. It is given the job's directory, and the view's."""


class Source(NamedTuple):
    """`top` is where on the host a job's files are, and `since_ns` is when it began."""

    number: int
    top: str
    since_ns: int


class JobFiles:
    """Those that one command is shown."""

    def __init__(self, sources: Iterable[Source], spec: SandboxSpec) -> None:
        layers = (spec.layers.get(FOLDER), spec.roots[0].path)
        self._folder = [os.fsencode(layer) for layer in layers if layer]
        self._scope = spec.scope
        self._files: dict[bytes, Source] = {}
        for source in sources:
            with suppress(OSError):  # The job may end, or change anything, at any moment.
                for name in os.listdir(os.fsencode(source.top)):
                    found = [*islice(self._written(source, name), _MOST_IN_ONE + 1)]
                    if len(found) <= min(_MOST_IN_ONE, _MOST_IN_ALL - len(self._files)):
                        self._files |= dict.fromkeys(found, source)
        self._as_shown: dict[bytes, os.stat_result] = {}
        self._directories = {parent for path in self._files for parent in _parents(path)}

    def __bool__(self) -> bool:
        return bool(self._files)

    def put_into(self, view: str, bring: Bring) -> None:
        for path, source in self._files.items():
            with suppress(OSError), _directories(path, source.top, view) as (theirs, ours):
                bring(path, theirs, ours)
                self._as_shown[path] = os.lstat(os.path.basename(path), dir_fd=ours)

    def left_out_of(self, report: SyncReport) -> SyncReport:
        """The report without what the command was only shown."""
        steps = [step for step in report.steps if not self._is_unwritten(step)]
        ours = [step.path for step in steps if step.root == FOLDER and not self._is_way(step)]
        needed = {parent for path in ours for parent in _parents(path)}
        steps = [step for step in steps if not self._is_way(step) or step.path in needed]
        shown = {*self._files, *self._directories}
        labels = {path_label(FOLDER, path) for path in shown}
        notes = [
            f"Job {self._files[path].number} has also written {inert_line(os.fsdecode(path))}, "
            "and keeps its own copy. Restart the job for it to see this change."
            for path in ours
            if path in self._files
        ]
        return replace(
            report,
            steps=steps,
            vanished=[label for label in report.vanished if label not in labels],
            times=[each for each in report.times if each.root != FOLDER or each.path not in shown],
            staged={},
            notes=[*report.notes, *notes[:3]],
        )

    def _written(self, source: Source, name: bytes) -> Iterator[bytes]:
        top = os.fsencode(source.top) + b"/"
        if name in _NEVER:
            return
        if not os.path.isdir(top + name):
            yield from filter(lambda path: self._is_news(source, path), [name])
            return
        for directory, folders, files, _ in os.fwalk(top + name):
            folders[:] = [each for each in folders if each not in _NEVER]
            paths = (directory.removeprefix(top) + b"/" + each for each in files)
            yield from (path for path in paths if self._is_news(source, path))

    def _is_news(self, source: Source, path: bytes) -> bool:
        """Whether the job has written it, and nobody has changed the folder's version since."""
        own = _status(os.fsencode(source.top), path)
        if not (own and stat.S_ISREG(own.st_mode) and own.st_mtime_ns > source.since_ns):
            return False
        if not self._scope.can_read(os.fsdecode(path)):
            return False
        found = next(filter(None, (_status(layer, path) for layer in self._folder)), None)
        return found is None or found.st_ctime_ns <= source.since_ns

    def _is_unwritten(self, step: Step) -> bool:
        """Opening a file for writing puts it in the report, but leaves it the job's time."""
        if step.root != FOLDER or step.path not in self._files or step.after is None:
            return False
        now = _status(os.fsencode(self._files[step.path].top), step.path)
        versions = filter(None, (self._as_shown.get(step.path), now))
        left = (step.after.mtime_ns, step.after.size)
        return left in [(each.st_mtime_ns, each.st_size) for each in versions]

    def _is_way(self, step: Step) -> bool:
        """Whether it only makes a directory that a job's files are in."""
        is_made = step.before is None and step.after and step.after.type == "directory"
        return bool(is_made) and step.root == FOLDER and step.path in self._directories


@contextmanager
def _directories(path: bytes, source: str, view: str) -> Iterator[list[int]]:
    """Open a path's directory in both, making it in the view, and following no link."""
    with ExitStack() as stack:

        def opened(name: str | bytes, parent: int | None = None) -> int:
            stack.callback(os.close, fd := os.open(name, _DIRECTORY, dir_fd=parent))
            return fd

        theirs, ours = opened(source), opened(view)
        for name in path.split(b"/")[:-1]:
            status = os.fstat(theirs := opened(name, theirs))
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=ours)
                os.chmod(name, stat.S_IMODE(status.st_mode) | 0o700, dir_fd=ours)
                os.chown(name, status.st_uid, status.st_gid, dir_fd=ours)
            ours = opened(name, ours)
        yield [theirs, ours]


def _status(top: bytes, path: bytes) -> os.stat_result | None:
    with suppress(OSError):
        return os.lstat(top + b"/" + path)
    return None


def _parents(path: bytes) -> list[bytes]:
    parts = path.split(b"/")
    return [b"/".join(parts[:end]) for end in range(1, len(parts))]
