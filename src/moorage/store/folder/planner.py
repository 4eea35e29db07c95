"""Staging the new files of one root, and listing the operations that will put them in place."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from moorage.core.effects import Step, TimeChange
from moorage.core.entries import is_directory
from moorage.store.check import is_file
from moorage.store.folder.holdings import Holdings
from moorage.store.folder.places import Places, label_of
from moorage.store.folder.plan import (
    Append,
    Displaced,
    Known,
    Place,
    Plan,
    Put,
    SetMode,
    Stamp,
    Take,
)
from moorage.store.folder.staging import Inheritance, Maker
from moorage.store.folder.survey import Survey
from moorage.store.folder.syscalls import on_one_mount, rename_new
from moorage.store.tree import ancestors_of, parent_of

_OWNER = stat.S_IRWXU


def staged_name(root: str) -> str:
    """The name, among `Places`, of the directory in which a sandbox left a root's new files."""
    return f"staged {root}"


class Planner:
    """Call `assign_slots`, make the holding directories, and then call `add_to`.

    The operations come in four runs. Directories that shut out their owner are opened up. What
    leaves its path is taken out, deepest first. What arrives is put in, shallowest first. Last,
    modes are set, deepest first.

    `on_path` is told which path is being worked on. `unsynced` has what was staged.
    """

    def __init__(
        self,
        root: str,
        survey: Survey,
        places: Places,
        maker: Maker,
        on_path: Callable[[Place], None],
        *,
        can_exchange: bool,
    ) -> None:
        self.root = root
        self._on_path = on_path
        self.unsynced: list[Place] = []
        self.parted: list[str] = []
        """The files that are replaced although they have other hard links."""
        self._survey = survey
        self._tree = survey.tree
        self._layout = layout = survey.layout
        self._places = places
        self._maker = maker
        self._can_exchange = can_exchange
        self._steps = [step for step in layout.steps.values() if step.path not in survey.appends]
        self._receiving: set[bytes] = set()
        """The directories that something is moved into."""
        for parent in {parent_of(path) for path in layout.sources}:
            if parent not in self._receiving:
                self._receiving.update([parent], ancestors_of(parent))
        self._leaving: dict[bytes, Place] = {}
        self._arriving: dict[bytes, Place] = {}
        self._subtrees: dict[bytes, list[Step]] = {}
        self._staged_inodes: dict[bytes, int] = {}
        self._inherited: dict[bytes, Inheritance] = {}
        self._can_use_staged: dict[bytes, bool] = {}

    def assign_slots(self, holdings: Holdings) -> None:
        """A directory that is discarded or made with all that is in it takes a single slot."""
        layout, tops = self._layout, dict[bytes, bytes]()

        def slot(path: bytes) -> Place:
            self._on_path((self.root, path))
            return holdings.new_slot(self.root, self._tree, path)

        for step in self._steps:
            path, parent = step.path, parent_of(step.path)
            if layout.makes(step):
                if (top := tops.get(parent)) is None:
                    self._arriving[top := path] = slot(path)
                    self._subtrees[path] = []
                self._subtrees[top].append(step)
                if is_directory(step.after) and path not in self._receiving:
                    tops[path] = top
            if self._is_taken_out(step):
                self._leaving[path] = slot(path)

    def add_to(self, plan: Plan, times: Iterable[TimeChange]) -> None:
        unlocked = self._unlocks()
        plan.operations += unlocked
        plan.operations += (
            Take((self.root, path), slot, self._tree.status(path).st_ino)
            for path, slot in reversed(self._leaving.items())
        )
        displaced_to = dict(self._leaving)
        for step in self._steps:
            self._on_path((self.root, step.path))
            if put := self._put(step, plan):
                plan.operations.append(put)
                if put.exchange:
                    displaced_to[step.path] = put.source
        plan.operations += self._final_modes(unlocked)
        plan.displaced += self._displaced(displaced_to)
        plan.appends += (
            Append((self.root, path), self._tree.status(path).st_size, data)
            for path, data in self._survey.appends.items()
        )
        plan.times += self._times(times)

    def _is_taken_out(self, step: Step) -> bool:
        layout = self._layout
        if step.path in layout.targets:
            return self._needs_slot(step)
        if not layout.discards(step) or (step.after and self._can_exchange):
            return False
        return not ((parent := layout.steps.get(parent_of(step.path))) and layout.discards(parent))

    def _needs_slot(self, source: Step) -> bool:
        """Whether a move takes two renames. With one, the file always has one of its names."""
        layout = self._layout
        target = layout.steps[layout.targets[source.path]]
        if target.path in layout.carried:
            return False
        above = (layout.final_path(path) == path for path in ancestors_of(source.path))
        return bool(source.after or target.before) or is_directory(source.before) or not all(above)

    def _put(self, step: Step, plan: Plan) -> Put | None:
        place, layout = (self.root, step.path), self._layout
        exchange = layout.discards(step) and step.path not in self._leaving
        if slot := self._arriving.get(step.path):
            source = self._stage(step.path, slot, plan, to_slot=exchange)
            return Put(place, source, slot, self._staged_inodes[step.path], exchange)
        if (origin := layout.sources.get(step.path)) is None or step.path in layout.carried:
            return None
        source = self._leaving.get(origin, (self.root, origin))
        return Put(place, source, source, self._tree.status(origin).st_ino, exchange)

    def _stage(self, top: bytes, slot: Place, plan: Plan, *, to_slot: bool) -> Place:
        """Have the new file or directory ready, and return where it is."""
        steps, ready = self._subtrees[top], (staged_name(self.root), top)
        if statuses := self._ready_made(steps, slot):
            if to_slot:  # Or else the swap would put the old file in the sandbox's directory.
                self._places.move(rename_new, ready, slot)
                ready = slot
        else:
            ready, inherited, statuses = slot, self._inheritance(parent_of(top)), []
            for step in steps:
                assert step.after is not None
                self._on_path((self.root, step.path))
                place = (slot[0], slot[1] + step.path[len(top) :])
                label = label_of((self.root, step.path))
                self._maker.make(self._places.locate(place), step.after, inherited, label)
                parent, name = self._places.locate(place)
                statuses.append(os.lstat(name, dir_fd=parent))
        for step, status in zip(steps, statuses, strict=True):
            self._staged_inodes[step.path] = status.st_ino
            plan.staged.append(Known(Stamp.of(status), step.after.digest if step.after else None))
            self.unsynced.append((ready[0], ready[1] + step.path[len(top) :]))
        return ready

    def _ready_made(self, steps: list[Step], slot: Place) -> list[os.stat_result]:
        """The status of each path among the sandbox's files, if all can be moved from there."""
        name, statuses = staged_name(self.root), []
        # The sandbox's directory has a copy of what is moved into it, and not the original.
        if name not in self._places.paths or steps[0].path in self._receiving:
            return []
        with suppress(OSError):
            tree, holding = self._places[name], parent_of(slot[1])
            if holding not in self._can_use_staged:
                directories = tree.directory(b""), self._places[slot[0]].directory(holding)
                self._can_use_staged[holding] = on_one_mount(*directories)
            parent = tree.directory(parent_of(steps[0].path))
            if not self._can_use_staged[holding] or ~os.fstat(parent).st_mode & _OWNER:
                return []
            for step in steps:
                status, entry = tree.lstat(step.path), step.after
                if not (status and entry) or (is_directory(entry) and ~entry.mode & _OWNER):
                    return []
                statuses.append(status)
            return statuses
        return []

    def _inheritance(self, directory: bytes) -> Inheritance:
        if directory not in self._inherited:
            existing = directory
            while existing and not _is_directory(self._tree.lstat(existing)):
                existing = parent_of(existing)
            self._inherited[directory] = Inheritance(self._tree.directory(existing))
        return self._inherited[directory]

    def _unlocks(self) -> list[SetMode]:
        if (user := os.geteuid()) == 0:
            return []
        involved = {step.path for step in self._steps if is_directory(step.before)}
        for parent in {parent_of(step.path) for step in self._steps} - {b""}:
            involved.update([parent], ancestors_of(parent))
        return [
            SetMode((self.root, path), status.st_ino, mode, mode | _OWNER)
            for path in sorted(involved)
            if (status := self._tree.lstat(path)) and _is_directory(status)
            if status.st_uid == user and ~(mode := stat.S_IMODE(status.st_mode)) & _OWNER
        ]

    def _final_modes(self, unlocked: list[SetMode]) -> list[SetMode]:
        layout, changes = self._layout, dict[bytes, SetMode]()
        for unlock in unlocked:
            if path := layout.final_path(unlock.place[1]):
                changes[path] = SetMode(
                    (self.root, path), unlock.inode, unlock.after, unlock.before
                )
        for step in self._steps:
            place, after = (self.root, step.path), step.after
            if after is None or after.type == "symlink":
                continue
            if not layout.makes(step):
                status = self._tree.status(layout.sources.get(step.path, step.path))
                known = changes.get(step.path)
                now = known.before if known else stat.S_IMODE(status.st_mode)
                changes[step.path] = SetMode(place, status.st_ino, now, after.mode)
            elif is_directory(after):
                inode = self._staged_inodes[step.path]
                changes[step.path] = SetMode(place, inode, after.mode | _OWNER, after.mode)
        ordered = (changes[path] for path in sorted(changes, reverse=True))
        return [change for change in ordered if change.before != change.after]

    def _displaced(self, places: dict[bytes, Place]) -> Iterator[Displaced]:
        for step in self._steps:
            if step.before and self._layout.discards(step):
                if step.path not in places:
                    parent, _, name = step.path.rpartition(b"/")
                    places[step.path] = (places[parent][0], places[parent][1] + b"/" + name)
                status, origin = self._tree.status(step.path), (self.root, step.path)
                if status.st_nlink > 1 and is_file(step.before) and is_file(step.after):
                    self.parted.append(label_of(origin))
                yield Displaced(Stamp.of(status), step.before.digest, places[step.path], origin)

    def _times(self, given: Iterable[TimeChange]) -> Iterator[TimeChange]:
        """None is set on a path that somebody else has touched."""
        layout, is_touched = self._layout, self._survey.is_touched
        times = {change.path: change for change in chain(self._directory_times(), given)}
        for path, change in times.items():
            with suppress(OSError):
                if (step := layout.steps.get(path)) and not layout.stays(step):
                    yield change
                elif status := self._tree.lstat(path):
                    is_theirs = is_touched and is_touched(status.st_ctime_ns)
                    if status.st_mtime_ns == change.before_ns and not is_theirs:
                        yield change
        for step in self._steps:
            if step.after and is_file(step.after) and not layout.makes(step):
                before = layout.steps[layout.sources.get(step.path, step.path)].before
                if before and step.after.mtime_ns not in (0, before.mtime_ns):
                    yield TimeChange(self.root, step.path, before.mtime_ns, step.after.mtime_ns)

    def _directory_times(self) -> Iterator[TimeChange]:
        """A swap makes its directory newer than all that the command built. An edit does not."""
        newest: dict[bytes, int] = {}
        for step in self._steps if self._survey.is_touched else ():
            if step.before and step.after and (parent := parent_of(step.path)):
                newest[parent] = max(newest.get(parent, 0), step.after.mtime_ns)
        for path, time_ns in newest.items():
            if time_ns > (before_ns := self._tree.status(path).st_mtime_ns):
                yield TimeChange(self.root, path, before_ns, time_ns)


def _is_directory(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)
