"""Bringing changes to a git directory into the folder's, which may have moved, without git."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from moorage.core.branching import BranchingStore
from moorage.core.effects import Entry, Step, path_label
from moorage.core.git_paths import GitPath, git_path
from moorage.core.store import BlobBatch, WorkspaceStore
from moorage.core.text import inert_line
from moorage.runtime.applier import applier_of
from moorage.runtime.history.journal import Place, place_of, repository_of, upwards

_OBJECT_ID = rb"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_LOOSE = re.compile(rb"(?P<top>(?:modules/.+/)?)(?:worktrees/[^/]+/)?(?P<name>HEAD|refs/.+)", re.S)
_PACKED = re.compile(rb"^(%s) (refs/.+)$" % _OBJECT_ID, re.M)
_NOT_WORK = (b"refs/remotes/", b"refs/bisect/")


class GitMerge(NamedTuple):
    """`steps` fit the folder. `staying` are the places whose changes remain on the branch."""

    steps: list[Step]
    notes: list[str]
    staying: set[Place]


class _Tip(NamedTuple):
    """A commit that the branch put under `name`, in the git directory at `top`."""

    top: bytes
    name: bytes
    commit: bytes


def by_repository(steps: Iterable[Step]) -> tuple[list[Step], dict[Place, list[Step]]]:
    """The steps of working files, and those of each git directory."""
    working, groups = list[Step](), dict[Place, list[Step]]()
    for step in steps:
        repository = repository_of(place_of(step))
        (groups.setdefault(repository, []) if repository else working).append(step)
    return working, groups


async def merge_repository(
    store: WorkspaceStore,
    blobs: BlobBatch,
    name: str,
    steps: Sequence[Step],
    owner: str = "branch",
    raced: Collection[str] = (),
) -> GitMerge:
    """`steps` are those of one git directory, from the branch or other `owner` called `name`.

    New objects always merge, and none is ever removed. The rest merges only if the folder's
    repository has not moved. Otherwise the branch's commits get refs of their own. It has moved
    if a path was `raced`, although that path's step fits it.
    """
    if any(step.after is None and not _git(step).inner for step in steps):
        return GitMerge([*steps], [], set())  # The branch has deleted the whole repository.
    objects = [step for step in steps if _git(step).is_object and step.before is None]
    others = [step for step in steps if not _git(step).is_object]
    obstacles = await applier_of(store).review([*objects, *others], None)
    kinds = {place_of(each.step): each.kind for each in obstacles}
    # An object's name is the hash of its content, so one that is already there is the same.
    objects = [step for step in objects if kinds.get(place_of(step)) not in ("done", "changed")]
    is_raced = any(path_label(step.root, step.path) in raced for step in others)
    if not is_raced and all(kinds.get(place_of(step), "done") == "done" for step in others):
        return GitMerge([*objects, *(s for s in others if place_of(s) not in kinds)], [], set())
    root, directory = steps[0].root, _git(steps[0]).directory
    label = path_label(root, directory).rstrip("/")
    moved = (
        f"The repository {inert_line(label)} has moved too, so its HEAD and index are as they were."
    )
    if any(b"reftable/" in _git(step).inner for step in others):
        note = f"{moved} It uses reftable, so the branch's commits stay on the branch."
        return GitMerge(objects, [note], {*map(place_of, others)})
    old = {tip for step in others for tip in await _tips(store, _git(step).inner, step.before)}
    tips = {
        tip for step in others for tip in await _tips(store, _git(step).inner, step.after)
    } - old
    writer = _RefWriter(cast(BranchingStore, store), blobs, root, directory, name)
    unique = {(tip.top, tip.commit): tip for tip in sorted(tips)}
    notes = [f"The {owner}'s {await writer.add(tip)}" for tip in unique.values()]
    return GitMerge([*objects, *writer.steps.values()], [moved, *notes], set())


def _git(step: Step) -> GitPath:
    git = git_path(step.root, step.path)
    assert git is not None
    return git


async def _tips(store: WorkspaceStore, inner: bytes, entry: Entry | None) -> list[_Tip]:
    """Those that one file of a git directory names."""
    loose, is_packed = _LOOSE.fullmatch(inner), inner.rpartition(b"/")[2] == b"packed-refs"
    if not ((loose or is_packed) and entry and entry.digest):
        return []
    text, tips = await store.read_blob(entry.digest), []
    if is_packed:
        top = inner.removesuffix(b"packed-refs")
        tips = [_Tip(top, name, commit) for commit, name in _PACKED.findall(text)]
    elif loose and re.fullmatch(_OBJECT_ID, text.strip()):  # A reflog's lines are longer.
        tips = [_Tip(loose["top"], loose["name"], text.strip())]
    return [tip for tip in tips if not tip.name.startswith(_NOT_WORK)]


class _RefWriter:
    def __init__(
        self, store: BranchingStore, blobs: BlobBatch, root: str, directory: bytes, branch: str
    ) -> None:
        self.steps: dict[bytes, Step] = {}
        self._store = store
        self._blobs = blobs
        self._root = root
        self._start = directory + b"/" if directory else b""
        self._stem = b"refs/moorage/" + branch.replace("/", "-").encode()

    async def add(self, tip: _Tip) -> str:
        """Give the commit a ref that is not in use, and return a phrase that names it."""
        top = self._start + tip.top
        packed = await self._entry(top + b"packed-refs")
        in_use = (
            {n for _, n in _PACKED.findall(self._blobs.read(packed.digest or ""))} if packed else ()
        )
        for name in self._names():
            if name not in in_use and await self._entry(top + name) is None:
                break
        content = tip.commit + b"\n"
        self._create(top + name, Entry("file", 0o644, len(content), self._blobs.put(content)))
        for parent in upwards((top + name).rpartition(b"/")[0]):
            if await self._entry(parent) is None:
                self._create(parent, Entry("directory", 0o755))
        ours, theirs = name.decode(), inert_line(tip.name.decode(errors="replace"))
        where = f" in {inert_line(tip.top.decode(errors='replace'))}" if tip.top else ""
        return f"commits on {theirs.removeprefix('refs/heads/')}{where} are at {ours}"

    def _names(self) -> Iterator[bytes]:
        yield self._stem
        yield from (b"%s-%d" % (self._stem, number) for number in itertools.count(2))

    def _create(self, path: bytes, entry: Entry) -> None:
        self.steps[path] = Step(self._root, path, None, entry)

    async def _entry(self, path: bytes) -> Entry | None:
        if step := self.steps.get(path):
            return step.after
        return await self._store.capture_in(self._root, path, self._blobs)
