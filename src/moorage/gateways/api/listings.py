"""A set of changes, arranged for a person to review. The newest are cached, for paging."""

import os
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cache, partial

import msgspec
from msgspec import Struct

from moorage.core.blobs import digest_of
from moorage.core.effects import Change, ChangeKind, Entry, path_label
from moorage.core.events import Concern
from moorage.core.git_paths import git_path
from moorage.core.threads import run_to_end
from moorage.runtime.diffs import BlobSource, as_text, compared
from moorage.runtime.history.journal import exact_label, upwards
from moorage.runtime.path_kinds import is_always_output, output_folder, runs_outside

_MOST_LISTINGS = 500
_MOST_CHANGES = 300_000
_COUNTED_FILES = 500
_COUNTED_BYTES = 16_000_000


class ListedFile(Struct, frozen=True, omit_defaults=True):
    """In `path`, bytes that are not UTF-8 are spelled out. `flags` name its concerns."""

    path: str
    kind: ChangeKind
    old_path: str | None = None
    directory: bool = False
    flags: tuple[str, ...] = ()


class DiffSize(Struct, frozen=True):
    """It leaves out what is folded. The lines of a very large change are not counted."""

    files: int
    added: int | None = None
    removed: int | None = None


class Listing:
    """`shown` has what is flagged first. `folded` has build output and git's files, by folder.

    Neither has a directory that only came or went with the files in it.
    """

    def __init__(self, changes: list[Change], concerns: Sequence[Concern]) -> None:
        self.changes = changes
        self.counts = Counter(change.kind for change in changes)
        self.by_path = {_spelled(change.root, change.exact_path): change for change in changes}
        self.version = digest_of(msgspec.msgpack.encode([*map(_essence, self.by_path.items())]))
        self.shown: list[ListedFile] = []
        self.folded: dict[str, list[ListedFile]] = defaultdict(list)
        self._size: DiffSize | None = None
        self._arrange(concerns)

    async def size(self, blobs: BlobSource) -> DiffSize:
        if self._size is None:
            changes = [self.by_path[file.path] for file in self.shown if not file.directory]
            sizes = (e.size for change in changes for e in (change.before, change.after) if e)
            if len(changes) > _COUNTED_FILES or sum(sizes) > _COUNTED_BYTES:
                self._size = DiffSize(len(changes))
            else:
                found = [await compared(blobs, change) for change in changes]
                lines = sum(each.added for each in found), sum(each.removed for each in found)
                self._size = DiffSize(len(changes), *lines)
        return self._size

    def accepted(self, choices: Mapping[str, bool]) -> list[str] | None:
        """The paths to select, or `None` for all. The choice nearest to a path holds for it."""
        taken: list[bytes] = []
        parted: set[bytes] = set()
        for path, change in self.by_path.items():
            exact = filter(None, (change.exact_path, change.exact_old_path))
            labels = [exact_label((change.root, each)) for each in exact]
            if _choice_for(path, choices):
                taken += labels
            else:
                parted.update(above for label in labels for above in upwards(label))
        # To select a directory is to select all that is in it.
        return [os.fsdecode(label) for label in taken if label not in parted] if parted else None

    def _arrange(self, concerns: Sequence[Concern]) -> None:
        flags: dict[str, tuple[str, ...]] = {}
        for concern in concerns:
            flags |= {path: (*flags.get(path, ()), concern.rule) for path in concern.paths}
        parents = {path.rpartition("/")[0] for path in self.by_path}
        fold_of_directory = cache(_fold_of_directory)
        for path, change in self.by_path.items():
            is_directory = _is_directory(change)
            is_implied = is_directory and path in parents and change.kind != "modified"
            if is_implied and flags.get(change.label) in (None, ("deletes",)):
                continue
            old = change.exact_old_path
            old_label = old and path_label(change.root, old)
            own = flags.get(change.label) or flags.get(old_label or "", ())
            file = ListedFile(
                path, change.kind, (old and _spelled(change.root, old)) or None, is_directory, own
            )
            fold = fold_of_directory(change.root, change.exact_path.rpartition(b"/")[0])
            if fold and not own and _may_fold(change):
                self.folded[fold].append(file)
            else:
                self.shown.append(file)
        self.shown.sort(key=_rank)


class Listings:
    def __init__(self) -> None:
        self._cached: OrderedDict[Hashable, Listing] = OrderedDict()

    def at(self, subject: Hashable, version: str) -> Listing | None:
        listing = self._cached.get(subject)
        return listing if listing and listing.version == version else None

    async def of(
        self, subject: Hashable, changes: list[Change], concerns: Sequence[Concern] = ()
    ) -> Listing:
        listing = self._cached.get(subject)
        if listing is None or listing.changes != changes:
            listing = await run_to_end(partial(Listing, changes, concerns))
        self._cached.pop(subject, None)
        while self._cached and _is_too_much([listing, *self._cached.values()]):
            self._cached.popitem(last=False)
        self._cached[subject] = listing
        return listing


def _is_too_much(listings: Collection[Listing]) -> bool:
    changes = sum(len(listing.changes) for listing in listings)
    return len(listings) > _MOST_LISTINGS or changes > _MOST_CHANGES


def _spelled(root: str, path: bytes) -> str:
    return as_text(exact_label((root, path)))


def _essence(item: tuple[str, Change]) -> tuple[object, ...]:
    """All that a review shows of a change. Its times may differ from one preview to the next."""

    def side(entry: Entry | None) -> object:
        return entry and (entry.type, entry.mode, entry.digest)

    path, change = item
    return path, change.old_path, side(change.before), side(change.after)


def _is_directory(change: Change) -> bool:
    before, after = change.before, change.after
    return (not before or before.type == "directory") and (not after or after.type == "directory")


def _fold_of_directory(root: str, directory: bytes) -> str:
    if git := git_path(root, directory):
        return _spelled(root, git.directory).rstrip("/")
    outermost = [path for path in upwards(directory) if is_always_output(path)][-1:]
    return output_folder(directory) or as_text(b"".join(outermost))


def _may_fold(change: Change) -> bool:
    """Not a hook, say, and not one of the user's files that was moved out of sight."""
    is_link = bool(change.after and change.after.type == "symlink")
    if runs_outside(change.root, change.exact_path, is_link=is_link):
        return False
    old = change.exact_old_path
    return old is None or bool(_fold_of_directory(change.root, old.rpartition(b"/")[0]))


def _rank(file: ListedFile) -> int:
    """A change that runs code or is protected must not be lost among a thousand deletions."""
    if not file.flags:
        return 2
    return 1 if file.flags == ("deletes",) else 0


def _choice_for(path: str, choices: Mapping[str, bool]) -> bool:
    while path and path not in choices:
        path = path.rpartition("/")[0]
    return choices.get(path, True)
