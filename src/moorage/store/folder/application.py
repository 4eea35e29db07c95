"""One application of steps to the roots: prepare, swap, verify, and roll back on any failure.

Everything here blocks. After `Application.run`, the caller commits to the log and calls `finish`.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

from moorage.core.effects import Step
from moorage.core.errors import NotFoundError
from moorage.core.store import FileUpdate, Moment, NotAppliedError, Obstacle
from moorage.core.text import inert_line, listed
from moorage.store.blobs import BlobSource
from moorage.store.durable import flushing
from moorage.store.folder import settling, swap, syscalls
from moorage.store.folder.holdings import Holdings
from moorage.store.folder.layout import Layout
from moorage.store.folder.location import Location
from moorage.store.folder.places import Places, label_of, parent_place
from moorage.store.folder.plan import Place, Plan, Put, encode_plan
from moorage.store.folder.planner import Planner, staged_name
from moorage.store.folder.staging import Maker
from moorage.store.folder.survey import Observed, Survey, in_use, touched_since
from moorage.store.folder.writers import Writers
from moorage.store.tree import parent_of

_MANY = 1000
_RACES = (errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENOTEMPTY, errno.ELOOP)
_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)


class RetryError(Exception):
    """The filesystem lacks something. The location now says so, and nothing was changed."""


class _Parent(NamedTuple):
    """The directory of `child`, as it was before the swap."""

    child: Place
    status: os.stat_result | None


class Application:
    """Use it once, for `obstacles` or for `run`."""

    def __init__(
        self, location: Location, steps: Iterable[Step], since: Moment | None, blobs: BlobSource
    ) -> None:
        self._location = location
        self._steps = dict(_by_root(steps))
        self._since = since
        self._blobs = blobs
        self._parents: list[_Parent] = []
        self._surveys: dict[str, Survey] = {}
        self._current: Place = ("", b"")

    def obstacles(self) -> list[Obstacle]:
        with Places(self._location.paths, as_is=True) as places, ExitStack() as trees:
            return self._survey(trees, self._holdings(places))

    def run(self, update: FileUpdate, plan: Plan) -> list[str]:
        """Fill in the plan and carry it out. Return notes on what could not be kept."""
        staged = {staged_name(root): path for root, path in update.staged.items()}
        for root in {change.root for change in update.times} & self._location.roots.keys():
            self._steps.setdefault(root, [])
        with Places(self._location.paths | staged, as_is=True) as places:
            with ExitStack() as trees:
                for path in update.staged.values() if len(update.changes) > _MANY else ():
                    trees.enter_context(flushing(path))
                if obstacles := self._survey(trees, holdings := self._holdings(places)):
                    raise NotAppliedError(obstacles)
                try:
                    notes = self._prepare(places, holdings, update, plan)
                    self._parents = [*self._lasting_parents(plan)]
                except (OSError, NotFoundError) as error:
                    plan.operations.clear()
                    raise self._roll_back(places, plan, error) from error
            if plan.operations or plan.appends:
                self._location.plans.write(encode_plan(plan), synced=True)
                try:
                    self._swap(places, plan)
                except (OSError, NotAppliedError) as error:
                    raise self._roll_back(places, plan, error) from error
        return notes

    def _holdings(self, places: Places) -> Holdings:
        return Holdings(places, may_use_state=self._location.may_use_state)

    def _survey(self, trees: ExitStack, holdings: Holdings) -> list[Obstacle]:
        obstacles, location, since = [], self._location, self._since
        for root, steps in self._steps.items():
            if path := location.roots.get(root):
                tree = trees.enter_context(Observed(path))
                inode = tree.status(b"").st_ino
            if not path or (since and since.inodes.get(root, inode) != inode):
                obstacles += [Obstacle(step, "changed") for step in steps]
                continue
            layout = Layout(steps, partial(holdings.are_shared, root, tree))
            is_touched = touched_since(since, root, path, location.scratch) if since else None
            self._surveys[root] = survey = Survey(tree, layout, self._blobs, is_touched)
            obstacles += survey.obstacles()
        return obstacles

    def _prepare(
        self, places: Places, holdings: Holdings, update: FileUpdate, plan: Plan
    ) -> list[str]:
        """Whatever can fail for lack of room or rights fails here, while nothing has changed."""
        maker, can_exchange = Maker(self._blobs), self._location.can_exchange
        planners = [
            Planner(root, survey, places, maker, self._note_progress, can_exchange=can_exchange)
            for root, survey in self._surveys.items()
        ]
        for planner in planners:
            planner.assign_slots(holdings)
        if holdings.inside:
            plan.holdings += holdings.inside
            self._location.plans.write(encode_plan(plan), synced=True)
        for holding, self._current in holdings.inside.items():
            holdings.make(holding)
        for planner in planners:
            planner.add_to(plan, (each for each in update.times if each.root == planner.root))
        for each in plan.appends:
            self._current = each.place
            parent, name = places.locate(each.place)
            flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW
            with open(os.open(name, flags, dir_fd=parent), "wb", 0) as file:
                syscalls.reserve(file.fileno(), len(each.data))
        # Otherwise a power cut could leave a renamed file without its content.
        places.sync([place for planner in planners for place in planner.unsynced], ())
        notes = maker.notes
        if parted := [label for planner in planners for label in planner.parted]:
            notes.append(f"The other hard links to {listed(parted)} keep the old content.")
        return notes

    def _note_progress(self, place: Place) -> None:
        self._current = place

    def _swap(self, places: Places, plan: Plan) -> None:
        for operation in plan.operations:
            self._current = operation.place
            try:
                swap.perform(places, operation)
            except OSError as error:
                if isinstance(operation, Put) and operation.exchange:
                    self._location.can_exchange &= error.errno not in syscalls.UNSUPPORTED
                raise
        with Places(self._location.paths) as seen:
            # Check before the slow flush, so that a conflicting change is rolled back sooner.
            # Check again after it, to catch a program that was just opening a displaced file.
            self._refuse(self._changed(each.origin) for each in swap.unexpected(seen, plan))
            swap.sync(places, plan)
            self._refuse(self._in_use(seen, plan))
            self._refuse(self._changed(each.origin) for each in swap.unexpected(seen, plan))
            self._refuse(map(self._changed, self._with_another_parent(seen)))

    def _refuse(self, obstacles: Iterable[Obstacle]) -> None:
        if found := list(obstacles):
            raise NotAppliedError(found)

    def _in_use(self, seen: Places, plan: Plan) -> Iterator[Obstacle]:
        writers = Writers()
        for each in plan.displaced:
            self._current, (name, path) = each.origin, each.place
            is_open = stat.S_ISREG(each.stamp.mode) and writers.has_any(seen[name], path)
            if is_open and (status := seen.lstat(each.place)):
                yield in_use(self._step(each.origin), status, writers)

    def _lasting_parents(self, plan: Plan) -> Iterator[_Parent]:
        """Call while the surveyed trees are open."""
        for (root, parent), place in {
            parent_place(each.place): each.place for each in (*plan.operations, *plan.appends)
        }.items():
            survey = self._surveys[root]
            if not (step := survey.layout.steps.get(parent)) or survey.layout.stays(step):
                yield _Parent(place, survey.tree.lstat(parent))

    def _with_another_parent(self, seen: Places) -> Iterator[Place]:
        """A path's identity includes its directory, which may have been replaced meanwhile."""
        for child, was in self._parents:
            root, parent = parent_place(child)
            now = seen.lstat((root, parent)) if parent else os.fstat(seen[root].directory(b""))
            if not (now and was and os.path.samestat(now, was)):
                yield child

    def _roll_back(self, places: Places, plan: Plan, error: Exception) -> Exception:
        """Put everything back, and return what to raise."""
        location, failed_at = self._location, self._current
        try:
            with Places(location.paths) as seen:
                is_same_tree = not any(self._with_another_parent(seen))
            notes = settling.roll_back(location, plan, places, is_prompt=is_same_tree)
        except OSError:
            notes = settling.roll_back_afresh(location, plan)
        if isinstance(error, NotAppliedError):
            return NotAppliedError(error.obstacles, notes)
        if not isinstance(error, OSError):
            return NotAppliedError([Obstacle(self._step(failed_at), "expired")], notes)
        if error.errno == errno.EXDEV and location.may_use_state:
            location.may_use_state = False  # As between directories with different encryption.
            return RetryError()
        if not location.can_exchange and any(getattr(o, "exchange", 0) for o in plan.operations):
            return RetryError()
        if error.errno in _RACES:
            return NotAppliedError([self._changed(failed_at)], notes)
        reason = _reason(failed_at, location.roots[failed_at[0]], error)
        return NotAppliedError([Obstacle(self._step(failed_at), "failed", reason)], notes)

    def _changed(self, place: Place) -> Obstacle:
        return Obstacle(self._step(place), "changed")

    def _step(self, place: Place) -> Step:
        return self._surveys[place[0]].layout.steps.get(place[1]) or Step(*place, None, None)


def _reason(place: Place, root: str, error: OSError) -> str:
    disk = ""
    if error.errno in _OF_THE_DISK:
        mount = os.path.join(root, os.fsdecode(parent_of(place[1]))).rstrip("/") or "/"
        with suppress(OSError):
            while not os.path.ismount(mount):
                mount = os.path.dirname(mount)
        disk = f" (the filesystem at {inert_line(mount)})"
    return f"{label_of(place)} could not be changed: {error.strerror}{disk}."


def _by_root(steps: Iterable[Step]) -> Iterator[tuple[str, Sequence[Step]]]:
    ordered = sorted(steps, key=lambda step: (step.root, step.path))
    for root, group in groupby(ordered, key=lambda step: step.root):
        yield root, list(group)
