"""Finding what a change would really lose: the user's work that nothing else holds."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from moorage.core.effects import FOLDER, Entry, Step
from moorage.core.errors import NotFoundError
from moorage.core.git_paths import git_path
from moorage.core.renames import move_sources
from moorage.core.text import counted, inert_line
from moorage.runtime.path_kinds import COMPILED_MAGIC, is_always_output, is_git_housekeeping
from moorage.runtime.policy import overwriting
from moorage.runtime.policy.build_output import BuildOutput
from moorage.runtime.policy.git_versions import Versions, is_among, versions_of
from moorage.runtime.policy.git_view import Contents, GitError, GitView, GitViews, Repository
from moorage.runtime.policy.lost_history import HistoryChange, history_change, repositories_at_risk
from moorage.runtime.policy.overwriting import LARGEST_COMPARED, Lines, lines_of
from moorage.runtime.policy.session_work import Place, SessionWork

_SEARCHED_COMMITS = 20


class Loss(NamedTuple):
    rule: str
    place: Place
    detail: str = ""


def may_lose(step: Step) -> bool:
    """A quick first look, which lets most changes through without a thread or a program."""
    before, after = step.before, step.after
    if before is None or (after and (after.type, after.digest) == (before.type, before.digest)):
        return False
    if after is None or after.type != before.type or after.inode or git_path(step.root, step.path):
        return True
    return before.size > 0 and (after.size == 0 or overwriting.may_be_much(before.size))


class Losses:
    """Of one change. `steps` are in path order. Everything blocks."""

    def __init__(
        self, steps: Sequence[Step], contents: Contents, views: GitViews, output: BuildOutput
    ) -> None:
        self._steps = steps
        self._by_place = {(step.root, step.path): step for step in steps}
        self._read = contents.read
        self._views = views
        self._output = output
        self._targets = {(s.root, s.path): target for target, s in move_sources(steps).items()}
        self._at_risk = repositories_at_risk(steps)
        self._histories: dict[Place, HistoryChange] = {}

    def suspects(self) -> list[Loss]:
        """What would be lost if neither the session nor git had anything to do with it."""
        found = [Loss(rule, (s.root, s.path)) for s in self._steps if (rule := self._rule_for(s))]
        found += [Loss("loses-history", place) for place in self._at_risk]
        moved = (self._targets.get(loss.place) for loss in found)
        places = [*(loss.place for loss in found), *filter(None, moved)]
        output = self._output.among({path for root, path in places if root == FOLDER})

        def is_disposable(place: Place) -> bool:
            git = git_path(*place)
            return (place[0] == FOLDER and place[1] in output) or bool(
                git and is_git_housekeeping(git.inner)
            )

        return [
            loss
            for loss in found
            if not is_disposable(loss.place)
            # A move loses nothing, unless its target could later be deleted without approval.
            if (target := self._targets.get(loss.place)) is None or is_disposable(target)
        ]

    def confirmed(self, suspects: list[Loss], work: SessionWork) -> list[Loss]:
        history = [
            found
            for loss in suspects
            if loss.rule == "loses-history"
            for found in self._lost_history(loss.place, work)
        ]
        users: dict[Loss, Entry] = {}
        for loss in suspects:
            before = self._by_place[loss.place].before if loss.rule != "loses-history" else None
            if before and (version := work.users_version(loss.place, before)):
                users[loss] = version
        held = self._in_git([loss.place for loss, entry in users.items() if entry.digest])
        files = [
            loss
            for loss, entry in users.items()
            if entry.type != "directory" and self._is_lost(loss, entry, work, held.get(loss.place))
        ]
        directories = [loss for loss, entry in users.items() if entry.type == "directory"]
        return sorted(
            [*files, *self._lost_directories(directories, files), *history],
            key=lambda loss: loss.place,
        )

    def _rule_for(self, step: Step) -> str | None:
        before, after, place = step.before, step.after, (step.root, step.path)
        if before is None or not may_lose(step) or is_always_output(step.path):
            return None
        if after is None or after.type != before.type or place in self._targets:
            return "deletes"
        if git_path(*place):
            return "empties" if before.size and not after.size else None
        if after.inode or not after.size:
            return "deletes" if after.inode else "empties"
        if before.size > LARGEST_COMPARED or after.size > LARGEST_COMPARED:
            return "overwrites" if after.size * 2 < before.size else None
        old, new = self._content(before), self._content(after)
        if new.startswith(old) or (
            old.startswith(COMPILED_MAGIC) and new.startswith(COMPILED_MAGIC)
        ):
            return None
        is_much = overwriting.is_much(lines_of(old) - lines_of(new))
        return "overwrites" if is_much or overwriting.is_cut_short(old, new) else None

    def _is_lost(
        self, loss: Loss, users: Entry, work: SessionWork, in_git: tuple[GitView, Versions] | None
    ) -> bool:
        step, versions = self._by_place[loss.place], in_git[1] if in_git else Versions()
        assert step.before is not None
        is_held = is_among(step.before, versions.held, self._read)
        if loss.rule == "overwrites":
            return not is_held and self._is_overwritten(step, users, in_git)
        # A checkout deletes and empties files too, and then git's index says the same.
        if is_held and loss.place not in self._targets:
            if step.after is None or step.after.digest is None:
                return versions.staged is not None
            return not is_among(step.after, filter(None, [versions.staged]), self._read)
        source = self._sources.get(loss.place)
        if (
            source
            and source.before
            and not work.users_version((source.root, source.path), source.before)
        ):
            # The session wrote a new version under another name, which is only an edit.
            return loss.place in self._targets or self._is_overwritten(step, users, in_git)
        return True

    def _is_overwritten(
        self, step: Step, users: Entry, in_git: tuple[GitView, Versions] | None
    ) -> bool:
        assert step.before is not None and step.after is not None
        if max(step.before.size, step.after.size, users.size) > LARGEST_COMPARED:
            return step.after.size * 2 < step.before.size
        old, new = self._content(step.before), self._content(step.after)
        before, after = lines_of(old), lines_of(new)
        work, committed = before, Lines()
        with suppress(NotFoundError):  # If the user's version has expired, all of it counts.
            work = before & lines_of(self._content(users))
        for blob in in_git[1].held if in_git else ():
            assert in_git is not None
            with suppress(GitError):
                committed |= lines_of(in_git[0].run("cat-file", "blob", blob))
        work -= committed
        if overwriting.is_cut_short(old, new):
            return bool(work - self._added)
        return overwriting.is_mostly_lost(work, (after - committed) & before, self._added)

    @cached_property
    def _sources(self) -> dict[Place, Step]:
        return {target: self._by_place[source] for source, target in self._targets.items()}

    @cached_property
    def _added(self) -> Lines:
        """The lines that the change adds to any file, since work may have moved between files."""
        added, room = Lines(), 4 * LARGEST_COMPARED
        paths = {
            s.path
            for s in self._steps
            if s.after and s.after.type == "file" and not git_path(s.root, s.path)
        }
        for path in sorted(paths - self._output.among(paths)):
            step = self._by_place[FOLDER, path]
            size = sum(entry.size for entry in (step.before, step.after) if entry)
            if (FOLDER, path) not in self._sources and size <= room:
                room -= size
                added += lines_of(self._content(step.after)) - lines_of(self._content(step.before))
        return added

    def _content(self, entry: Entry | None) -> bytes:
        return self._read(entry.digest) if entry and entry.digest else b""

    def _lost_directories(self, directories: list[Loss], files: list[Loss]) -> Iterator[Loss]:
        """A directory counts along with what is lost in it. An empty one counts by itself."""
        with_losses = _ancestors(loss.place for loss in files)
        with_steps, with_moves = _ancestors(self._by_place), _ancestors(self._targets)
        for loss in directories:
            is_empty = loss.place not in with_steps and with_moves.isdisjoint(
                _ancestors([loss.place])
            )
            if not git_path(*loss.place) and (is_empty or loss.place in with_losses):
                yield loss

    def _lost_history(self, place: Place, work: SessionWork) -> Iterator[Loss]:
        at_risk, head = self._at_risk[place], (place[0], os.path.join(place[1], b"HEAD"))
        is_own = work.made(head) and not any(
            step.before and work.users_version((step.root, step.path), step.before)
            for step in at_risk
        )
        if is_own or ((moved := self._targets.get(head)) and moved[1].endswith(b".git/HEAD")):
            return
        change = self._history(place)
        lost = [
            commit
            for commit in change.lost
            # A stash that the session made holds the user's work all the same.
            if commit.is_stash or not work.made((place[0], os.path.join(place[1], commit.path)))
        ]
        if lost:
            example = f"{lost[0].id[:7]} {inert_line(lost[0].subject[:60])}"
            yield Loss("loses-history", place, f"{counted(len(lost), 'commit')}, such as {example}")
        elif change.is_damaged:
            yield Loss("loses-history", place)

    def _history(self, place: Place) -> HistoryChange:
        if place not in self._histories:
            at_risk = self._at_risk.get(place)
            self._histories[place] = (
                history_change(self._views, place, at_risk, self._touches)
                if at_risk
                else HistoryChange()
            )
        return self._histories[place]

    def _touches(self, path: bytes) -> bool:
        return any(
            (b"/" + self._views.absolute(step.root, step.path)).endswith(b"/" + path)
            for step in self._steps
        )

    def _in_git(self, places: list[Place]) -> dict[Place, tuple[GitView, Versions]]:
        by_repository: dict[Repository, dict[bytes, Place]] = defaultdict(dict)
        for place in (each for each in places if not git_path(*each)):
            absolute = self._views.absolute(*place)
            if repository := self._views.owner_of(os.path.dirname(absolute)):
                by_repository[repository][os.path.relpath(absolute, repository.top)] = place
        found: dict[Place, tuple[GitView, Versions]] = {}
        for repository, paths in by_repository.items():
            with suppress(GitError):
                view = self._views.after(repository)
                versions = versions_of(view, [*paths], self._other_commits(repository))
                found |= {paths[path]: (view, each) for path, each in versions.items()}
        return found

    def _other_commits(self, repository: Repository) -> list[str]:
        """Those besides `HEAD` that may hold a working file: the last `HEAD`, and new ones."""
        places = (p for p in self._at_risk if self._views.absolute(*p) == repository.directory)
        change = next(map(self._history, places), HistoryChange())
        head = (
            self._views.before(repository)
            .run("rev-parse", "-q", "--verify", "HEAD")
            .decode()
            .split()
        )
        kept = [each for each in head if each not in {commit.id for commit in change.lost}]
        return kept + [commit.id for commit in change.new[:_SEARCHED_COMMITS]]


def _ancestors(places: Iterable[Place]) -> set[Place]:
    found: set[Place] = set()
    for root, path in places:
        while (path := path.rpartition(b"/")[0]) and (root, path) not in found:
            found.add((root, path))
    return found
