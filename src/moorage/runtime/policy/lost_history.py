"""Finding the commits that a change would leave on no branch, tag or stash of a repository."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from moorage.core.effects import Step
from moorage.core.git_paths import git_path
from moorage.runtime.policy.git_view import GitError, GitView, GitViews, Repository

Place = tuple[str, bytes]

# A submodule's git directory lies within that of the repository around it.
_HISTORY = re.compile(
    rb"(?P<module>modules/.+?/)?(?:(?P<object>objects/(?:[0-9a-f]{2}/|pack/.*\.(?:pack|idx)$"
    rb"|info/alternates$))|refs/|reftable/|logs/refs/stash$|(?:worktrees/[^/]+/)?HEAD$"
    rb"|packed-refs$|shallow$)",
    re.DOTALL,
)
# Copies of other repositories' branches and git's own notes. Stashes are judged by themselves.
_NOT_THE_USERS = [
    f"--exclude=refs/{name}" for name in ("remotes/*", "prefetch/*", "bisect/*", "stash")
]


class Commit(NamedTuple):
    id: str
    authorship: bytes
    subject: str
    is_stash: bool = False

    @property
    def path(self) -> bytes:
        """Within the git directory, until it is packed."""
        return f"objects/{self.id[:2]}/{self.id[2:]}".encode()


class HistoryChange(NamedTuple):
    """`lost` have no successor, as an amended or rebased commit has. `new` are newest first."""

    lost: Sequence[Commit] = ()
    new: Sequence[Commit] = ()
    is_damaged: bool = False
    """Whether objects that are still needed would be gone."""


def repositories_at_risk(steps: Sequence[Step]) -> dict[Place, list[Step]]:
    """The git directories in which refs or objects would go or change, with those steps."""
    found = defaultdict(list)
    for step in steps:
        git = step.before and step.before.type != "directory" and git_path(step.root, step.path)
        if git and (match := _HISTORY.match(git.inner)):
            directory = os.path.join(git.directory, match["module"] or b"").rstrip(b"/")
            found[step.root, directory].append(step)
    return found


def history_change(
    views: GitViews, place: Place, at_risk: Sequence[Step], was_changed: Callable[[bytes], bool]
) -> HistoryChange:
    """`was_changed` tells of a path in the working tree whether the change touches it."""
    repository = Repository(views.absolute(*place))
    try:
        before = views.before(repository)
        tips = before.run("rev-list", "--no-walk", *_NOT_THE_USERS, "--all").split()
        stashes = _stashes(before)
    except GitError:
        # With no way to tell, whatever is deleted counts.
        return HistoryChange(is_damaged=any(step.after is None for step in at_risk))
    try:
        after, objects = views.after(repository), os.fsdecode(repository.directory + b"/objects")
        lost = _commits(after, ["--stdin", "--not", "--all"], tips, objects)
        new = _commits(after, ["--all", "--stdin"], [b"^" + tip for tip in tips], objects)
        dropped = sorted(set(stashes).difference(_stashes(after))) if stashes else []
        unused = [each for each in dropped if not all(map(was_changed, _stashed(before, each)))]
        lost = _without_successor(lost, new)
        lost += [
            c._replace(is_stash=True) for c in _commits(before, ["--no-walk", "--stdin"], unused)
        ]
        return HistoryChange(lost, new, _is_damaged(before, after, at_risk))
    except GitError:
        return HistoryChange(is_damaged=bool(tips or stashes))


def _commits(
    view: GitView, options: list[str], given: list[bytes], objects: str = ""
) -> list[Commit]:
    if not given and options[0] != "--all":
        return []
    output = view.run(
        "rev-list",
        "--format=%H%x00%at %ae%x00%s",
        *options,
        given=(each + b"\n" for each in given),
        GIT_ALTERNATE_OBJECT_DIRECTORIES=objects,
    )
    rows = (line.split(b"\0", 2) for line in output.split(b"\n") if b"\0" in line)
    return [Commit(id.decode(), by, subject.decode(errors="replace")) for id, by, subject in rows]


def _without_successor(lost: list[Commit], new: list[Commit]) -> list[Commit]:
    """Amending and rebasing keep a commit's author, and the time at which they wrote it."""
    successors, remaining = Counter(each.authorship for each in new), []
    for commit in lost:
        successors[commit.authorship] -= 1
        if successors[commit.authorship] < 0:
            remaining.append(commit)
    return remaining


def _stashes(view: GitView) -> list[bytes]:
    return view.run("rev-list", "--ignore-missing", "--walk-reflogs", "refs/stash", "--").split()


def _stashed(view: GitView, stash: bytes) -> list[bytes]:
    name = stash.decode()
    paths = view.run("diff-tree", "-r", "-z", "--name-only", f"{name}^", name)
    with suppress(GitError):  # Only a stash of untracked files has a third parent.
        paths += view.run("ls-tree", "-r", "-z", "--name-only", "--full-tree", f"{name}^3")
    return paths.split(b"\0")[:-1]


def _is_damaged(before: GitView, after: GitView, at_risk: Sequence[Step]) -> bool:
    objects = [step for step in at_risk if _is_object(step)]
    # An object's name is a digest of its content, so git never rewrites one.
    if any(s.after and s.before and s.after.digest != s.before.digest for s in objects):
        return True
    if not any(step.after is None for step in objects):
        return False
    # A partial clone lacks some objects from the start.
    return bool((missing := _missing(after)) and missing - _missing(before))


def _is_object(step: Step) -> bool:
    git = git_path(step.root, step.path)
    return bool(git and (match := _HISTORY.match(git.inner)) and match["object"])


def _missing(view: GitView) -> set[bytes]:
    listing = ("rev-list", "--objects", "--quiet", "--missing=print", "--all", "--indexed-objects")
    return set(view.run(*listing).split())
