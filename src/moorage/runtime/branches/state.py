"""What a branch holds, worked out from its entries in the log."""

from collections.abc import Collection, Iterable
from typing import cast

from moorage.core.effects import Change, Entry, Step, changes_of, same_entry, steps_of
from moorage.core.entries import is_directory
from moorage.core.events import BranchChanged
from moorage.core.git_paths import git_path
from moorage.core.store import JournalEntry, JournalKind, Repository
from moorage.runtime.history.journal import Place, place_of, repository_of, upwards


class BranchFiles:
    """One life of a branch, from its creation until it is dropped.

    `steps` leads from each path's merge base to the branch's version. The two are the same at the
    `retimed` places, where the branch has only a time of its own.
    """

    def __init__(self, created_at: str) -> None:
        self.created_at = self.updated_at = created_at
        self.steps: dict[Place, Step] = {}
        self.retimed: set[Place] = set()
        self.journal: list[JournalEntry] = []
        self._fingerprints: dict[Place, int] = {}
        self._changes: tuple[Change, ...] | None = None

    @property
    def net_steps(self) -> list[Step]:
        return [step for place, step in self.steps.items() if place not in self.retimed]

    @property
    def changes(self) -> tuple[Change, ...]:
        """`net_steps` as changes. They are remembered, since a review asks for them often."""
        if self._changes is None:
            self._changes = tuple(changes_of(self.net_steps))
        return self._changes

    def own_step(self, place: Place) -> Step | None:
        """`None` if the path shows the folder's version."""
        if place in self.steps and place not in self.retimed:
            return self.steps[place]
        above = (self.steps.get((place[0], path)) for path in upwards(place[1].rpartition(b"/")[0]))
        is_hidden = any(step and not is_directory(step.after) for step in above)
        return Step(*place, None, None) if is_hidden else None

    def fingerprint(self, repository: Place) -> str:
        """Of all that the branch has changed in a git directory, apart from its objects."""
        return str(self._fingerprints.get(repository, 0))

    def add(self, entry: BranchChanged, session: str) -> set[Place]:
        """Take in a turn's changes. Return the places that now look different."""
        steps = [*steps_of(entry.changes)]
        before = {each: self.fingerprint(each) for each in _repositories(steps)}
        changed = set[Place]()
        for step in steps:
            place = place_of(step)
            own = self.steps.get(place, step)
            if place in self.retimed and _time_of(own.after) != _time_of(step.before):
                own = step  # The folder's newer file had replaced the branch's retimed one.
            changed |= self._set(Step(*place, own.before, step.after))
        changes = [each for each in entry.changes if not _is_only_a_time(each)]
        if changes or entry.kind != "command":
            states = [Repository(*r, old, self.fingerprint(r)) for r, old in before.items()]
            kind = cast(JournalKind, entry.kind)
            self.journal.append(
                JournalEntry(entry.number, session, entry.turn or "", kind, changes, states)
            )
        return changed

    def rebase(self, merged: Iterable[Step]) -> None:
        """What the folder has taken is the new merge base."""
        for step in merged:
            if own := self.steps.get(place_of(step)):
                self._set(Step(*place_of(step), step.after, own.after))

    def _set(self, step: Step) -> set[Place]:
        place, self._changes = place_of(step), None
        if old := self.steps.pop(place, None):
            self._count(old)
        self.retimed.discard(place)
        if not same_entry(step.before, step.after):
            self.steps[place] = step
            self._count(step)
        elif step.before and step.after and step.before.mtime_ns != step.after.mtime_ns:
            self.steps[place] = step
            self.retimed.add(place)
        if old and is_directory(old.before) and is_directory(step.after) > is_directory(old.after):
            # The directory is back, and no longer hides what was deleted from it.
            inside = place[1] + b"/"
            return {place, *(p for p in self.steps if p[0] == place[0] and p[1].startswith(inside))}
        return {place}

    def _count(self, step: Step) -> None:
        """Counting a step a second time takes it out of the fingerprint again."""
        git = git_path(step.root, step.path)
        if git and not git.is_object and not same_entry(step.before, step.after):
            place, mark = (step.root, git.directory), (step.path, step.after and step.after.digest)
            self._fingerprints[place] = self._fingerprints.get(place, 0) ^ hash(mark)


class BranchState:
    """`files` is `None` before the branch is created, and while it is dropped.

    `changed` has, for each entry since `rewritten_at`, the places that it made look different.
    """

    def __init__(self) -> None:
        self.number = self.rewritten_at = 0
        self.files: BranchFiles | None = None
        self.dropped: BranchFiles | None = None
        self.session = ""
        """The newest that has an entry."""
        self.merges: list[str] = []
        self.changed: dict[int, set[Place]] = {}

    def add(
        self, entry: BranchChanged, session: str, at: str, unmerged: Collection[Place] | None = None
    ) -> None:
        """For a merge that is in effect, `unmerged` has the paths that were denied."""
        self.number = entry.number
        if entry.kind == "merge":
            self.merges.append(entry.turn or "")
            if self.files and unmerged is not None:
                self.files.rebase(s for s in steps_of(entry.changes) if place_of(s) not in unmerged)
        elif entry.kind == "create":
            self.files, self.dropped = BranchFiles(at), None
        elif entry.kind in ("drop", "recover"):
            self.files, self.dropped = self.dropped, self.files
        else:
            if self.files is None:  # As after an upload, which needs no sandbox.
                self.files, self.dropped = BranchFiles(at), None
            self.changed[entry.number] = self.files.add(entry, session)
            self.files.updated_at = at
        if entry.number not in self.changed:
            self.rewritten_at, self.changed = entry.number, {}
        self.session = self.session if entry.kind == "merge" else session


def _time_of(entry: Entry | None) -> int | None:
    return entry.mtime_ns if entry else None


def _is_only_a_time(change: Change) -> bool:
    return change.kind == "modified" and same_entry(change.before, change.after)


def _repositories(steps: Iterable[Step]) -> set[Place]:
    return {repository for step in steps if (repository := repository_of(place_of(step)))}
