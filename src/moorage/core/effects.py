"""What a command did to the files: the sync report and its parts."""

import base64
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from moorage.core.entries import Entry, EntryType, Step, Xattrs, same_entry
from moorage.core.renames import rename_sources

__all__ = [
    "FOLDER",
    "GIT",
    "Change",
    "ChangeKind",
    "Entry",
    "EntryType",
    "Root",
    "Step",
    "SyncReport",
    "TimeChange",
    "Xattrs",
    "changes_of",
    "is_plain_path",
    "path_label",
    "portable_path",
    "same_entry",
    "steps_of",
]

FOLDER = "folder"
GIT = "git"

ChangeKind = Literal["created", "modified", "deleted", "renamed"]


class Root(Struct, frozen=True):
    """A named directory that commands may change: `FOLDER`, and `GIT` when it lies elsewhere.

    With `shown_at`, `path` is one machine's copy, which a sandbox shows at that place if it can.
    """

    name: str
    path: str
    shown_at: str | None = None

    @property
    def place(self) -> str:
        """Where people and models know it to be."""
        return self.shown_at or self.path


class TimeChange(Struct, frozen=True, omit_defaults=True, gc=False):
    """A new modification time for a directory, or for a file that has no step."""

    root: str
    path: bytes
    before_ns: int
    after_ns: int
    is_directory: bool = False


class Change(Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of a sync report: a step, or two steps that together are a rename.

    `path` is for reading. When the name is not UTF-8, `path_base64` has its exact bytes.
    """

    path: str
    kind: ChangeKind
    root: str
    before: Entry | None = None
    after: Entry | None = None
    path_base64: str | None = None
    old_path: str | None = None
    old_path_base64: str | None = None

    @property
    def exact_path(self) -> bytes:
        return _exact(self.path, self.path_base64)

    @property
    def exact_old_path(self) -> bytes | None:
        return None if self.old_path is None else _exact(self.old_path, self.old_path_base64)

    @property
    def label(self) -> str:
        return path_label(self.root, self.path)


def path_label(root: str, path: str | bytes) -> str:
    """How a path is named to people and models."""
    text = path if isinstance(path, str) else path.decode(errors="replace")
    return text if root == FOLDER else f"<{root}>/{text}"


def steps_of(changes: Iterable[Change]) -> Iterator[Step]:
    for change in changes:
        old_path = change.exact_old_path
        if old_path is None:
            yield Step(change.root, change.exact_path, change.before, change.after)
        else:
            yield Step(change.root, old_path, change.before, None)
            yield Step(change.root, change.exact_path, None, change.after)


def changes_of(steps: Iterable[Step]) -> list[Change]:
    """Describe steps in path order, pairing a deletion with a creation of the same content."""
    ordered = sorted(steps, key=lambda step: (step.root, step.path))
    sources = rename_sources(ordered)
    moved = {(source.root, source.path) for source in sources.values()}
    changes = []
    for step in ordered:
        if moved and (step.root, step.path) in moved:
            continue
        path, encoded = portable_path(step.path)
        if sources and (source := sources.get((step.root, step.path))):
            old = portable_path(source.path)
            change = Change(path, "renamed", step.root, source.before, step.after, encoded, *old)
        else:
            change = Change(path, _kind(step), step.root, step.before, step.after, encoded)
        changes.append(change)
    return changes


def _kind(step: Step) -> ChangeKind:
    if step.before is None:
        return "created"
    return "deleted" if step.after is None else "modified"


def is_plain_path(path: bytes) -> bool:
    """Whether `path` can only name something below its root."""
    return b"\0" not in path and not {b"", b".", b".."}.intersection(path.split(b"/"))


def portable_path(path: bytes) -> tuple[str, str | None]:
    try:
        return path.decode(), None
    except UnicodeDecodeError:
        return path.decode(errors="replace"), base64.b64encode(path).decode()


def _exact(text: str, encoded: str | None) -> bytes:
    return text.encode() if encoded is None else base64.b64decode(encoded)


class SyncReport(Struct, frozen=True):
    """Everything that a sandbox found changed, before anyone has decided about it.

    `steps` has one step for every path that differs, each path below a created or deleted
    directory included. `vanished` names paths that the command edited in place and that are no
    longer on the host. `notes` tell the model about anything that could not be carried.

    `staged` offers a shortcut: for a root's name, a host directory that holds the new files at
    their relative paths, finished and no longer written to. A new directory there holds just what
    its steps say. The store may move both from there.

    `times` has the modification times that changed where no step says so. `alike` names the files
    that the command wrote or deleted, and that have no step because the host's are just the same.
    """

    steps: list[Step] = []
    vanished: list[str] = []
    notes: list[str] = []
    staged: dict[str, str] = {}
    times: list[TimeChange] = []
    alike: list[str] = []
