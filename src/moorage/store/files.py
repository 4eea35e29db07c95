"""The workspace's files across all of its roots. Everything here blocks."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import groupby

from msgspec.structs import replace

from moorage.core.blobs import BlobWriter
from moorage.core.effects import FOLDER, Entry, Root, Step, is_plain_path, path_label, portable_path
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.events import ErrorReported
from moorage.core.git_paths import git_path
from moorage.core.store import Commit, FileInfo, JournalEntry, Obstacle
from moorage.core.text import inert_line, listed
from moorage.store import repository
from moorage.store.apply import Applier
from moorage.store.blobs import BlobSource
from moorage.store.check import find_obstacles
from moorage.store.durable import flushing
from moorage.store.tree import ENTRY_TYPES, Tree

_FLUSH_AHEAD_STEPS = 1000


class Files:
    def __init__(self, roots: tuple[Root, ...], blobs: BlobSource) -> None:
        self._paths = {root.name: root.path for root in roots}
        self._blobs = blobs

    def check(self, steps: Iterable[Step], since_ns: int | None) -> list[Obstacle]:
        obstacles: list[Obstacle] = []
        for root, group in _by_root(steps):
            if root not in self._paths:
                obstacles += [Obstacle(step, "changed") for step in group]
                continue
            with Tree(self._paths[root]) as tree:
                obstacles += reversed(list(find_obstacles(tree, self._blobs, group, since_ns)))
        return obstacles

    def apply(
        self, steps: Iterable[Step], number: int, checked_ns: int | None, staged: Mapping[str, str]
    ) -> list[str]:
        troubles = []
        for root, group in _by_root(steps):
            if root not in self._paths:
                troubles.append(f"The {root} root is gone, so its changes were not applied.")
                continue
            with ExitStack() as stack:
                if root in staged and len(group) > _FLUSH_AHEAD_STEPS:
                    stack.enter_context(flushing(staged[root]))
                tree = stack.enter_context(Tree(self._paths[root], writable=True))
                source = None
                if root in staged:
                    source = stack.enter_context(Tree(staged[root], writable=True))
                troubles += Applier(tree, self._blobs, number, checked_ns, source).apply(group)
        return troubles

    def list_directory(self, path: bytes) -> list[FileInfo]:
        with self._folder(path) as tree:
            statuses = ((child, tree.lstat(child)) for child in tree.children(path))
            return [
                FileInfo(text, kind, status.st_size, status.st_mtime_ns, encoded)
                for child, status in statuses
                if status and (kind := ENTRY_TYPES.get(stat.S_IFMT(status.st_mode)))
                for text, encoded in [portable_path(child)]
            ]

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        with self._folder(path) as tree:
            status = tree.lstat(path)
            if status is None or not stat.S_ISREG(status.st_mode):
                raise not_a_file(path)
            with tree.open_file(path) as descriptor:
                return os.pread(descriptor, size, offset)

    def capture(self, path: bytes, blobs: BlobWriter) -> Entry | None:
        with self._folder(path) as tree:
            entry = tree.entry(path)
            if entry is None or entry.type != "file":
                return entry
            with tree.open_file(path) as descriptor:
                digest, size = blobs.put_file(descriptor)
            return replace(entry, digest=digest, size=size)

    @contextmanager
    def _folder(self, path: bytes) -> Iterator[Tree]:
        with reading(path), Tree(self._paths[FOLDER]) as tree:
            yield tree

    def fingerprint(self, root: str, directory: bytes) -> str:
        try:
            with Tree(self._paths[root]) as tree:
                return repository.fingerprint(tree, directory)
        except (KeyError, OSError):
            return "unreadable"


@contextmanager
def reading(path: bytes) -> Iterator[None]:
    """Refuse what is no path of the folder, and explain a failure to read one."""
    name = inert_line(path_label(FOLDER, path))
    if path and not is_plain_path(path):
        raise UsageError(f"{name} is not a plain path inside the folder.")
    try:
        yield
    except OSError as error:
        raise NotFoundError(f"Could not read {name or 'the folder'}: {error.strerror}.") from error


def not_a_file(path: bytes) -> NotFoundError:
    return NotFoundError(f"{inert_line(path_label(FOLDER, path))} is not a file.")


def report_of(entry: JournalEntry, troubles: list[str]) -> Commit:
    """What is added to the session when some steps of an entry went astray."""
    report = ErrorReported("partly_applied", listed(troubles).replace(".,", "."))
    return Commit(entry.session, None, [report])


def repositories_touched(steps: Iterable[Step]) -> list[tuple[str, bytes]]:
    found = ((step.root, git_path(step.root, step.path)) for step in steps)
    return sorted({(root, git.directory) for root, git in found if git})


def _by_root(steps: Iterable[Step]) -> Iterator[tuple[str, list[Step]]]:
    ordered = sorted(steps, key=lambda step: (step.root, step.path))
    for root, group in groupby(ordered, key=lambda step: step.root):
        yield root, list(group)
