"""A workspace's files in a folder on this machine, kept in step with its log."""

import asyncio
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from moorage.core.attributes import file_entry, keep_xattrs, xattr_names
from moorage.core.blobs import BlobWriter
from moorage.core.effects import FOLDER, Entry, Step, changes_of, portable_path, steps_of
from moorage.core.errors import StoreError
from moorage.core.events import ErrorReported, Event
from moorage.core.file_clock import dividing_time
from moorage.core.store import (
    Commit,
    FileInfo,
    FileUpdate,
    JournalEntry,
    Moment,
    NotAppliedError,
    Obstacle,
    Repository,
)
from moorage.core.text import inert_line
from moorage.core.threads import run_to_end
from moorage.store import repository
from moorage.store.blobs import BlobSource, WithHeld
from moorage.store.check import Checker
from moorage.store.file_tree import Journal, not_a_file, reading, repositories_touched, with_notes
from moorage.store.folder.location import Location
from moorage.store.folder.plan import Plan, decode_plan
from moorage.store.tree import ENTRY_TYPES, Tree

T = TypeVar("T")

_INLINE_STEPS = 8
_INLINE_BYTES = 256 * 1024


class Folder:
    """See `FileTree`. If it `is_local`, its blobs and its plan are on this machine too."""

    def __init__(
        self, location: Location, blobs: BlobSource, journal: Journal, *, is_local: bool
    ) -> None:
        self._location = location
        self._blobs = blobs
        self._journal = journal
        self._is_local = is_local
        self._changing = asyncio.Lock()

    async def now(self) -> Moment:
        roots, scratch = self._location.roots, self._location.scratch
        with self._explained():
            times = {name: dividing_time(path, scratch) for name, path in roots.items()}
            inodes = {name: os.stat(path).st_ino for name, path in roots.items()}
        return Moment(times, inodes, time.monotonic_ns())

    async def review(
        self, steps: Sequence[Step], since: Moment | None, held: Mapping[str, bytes] | None = None
    ) -> list[Obstacle]:
        from moorage.store.folder.application import Application

        return await self._run(
            steps,
            Application(self._location, steps, since, WithHeld(self._blobs, held or {})).obstacles,
        )

    async def apply(self, commit: Commit, since: Moment | None) -> list[Event]:
        assert commit.files is not None
        steps, blobs = [*steps_of(commit.files.changes)], WithHeld(self._blobs, commit.blobs or {})
        async with self._changing:
            await self._settle_plan()
            plan = Plan(commit.session, await self._journal.last_entry())
            repositories = await self._fingerprints(steps)
            try:
                work = partial(self._swap_in, commit.files, steps, since, blobs, plan)
                commit = with_notes(commit, await self._run(steps, work))
                if not steps and commit.files and commit.files.kind == "command":
                    commit = replace(commit, files=None)
                stored = await self._journal.write(commit, await self._finished(repositories))
            except NotAppliedError:
                raise
            except BaseException:
                await self._settle_plan()  # The log knows whether the commit was stored after all.
                raise
            await self._finish(plan, steps, is_prompt=True)
        return stored

    async def recover(self) -> list[str]:
        async with self._changing:
            notes = await self._settle_plan()
            for entry in await self._journal.unapplied():
                notes += await self._catch_up(entry)
        return notes

    async def check(self, steps: Sequence[Step], since_ns: int | None) -> list[Obstacle]:
        return await self._run(steps, partial(self._check, steps, since_ns))

    async def commit(self, commit: Commit) -> list[Event]:
        assert commit.files is not None
        repositories = await self._fingerprints([*steps_of(commit.files.changes)])
        stored = await self._journal.write(commit, repositories, is_applied=False)
        await self.recover()
        return stored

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

    def capture(self, root: str, path: bytes, blobs: BlobWriter) -> Entry | None:
        with self._folder(path, root) as tree:
            entry = tree.entry(path)
            if entry is None or entry.type != "file":
                return entry
            with tree.open_file(path) as descriptor:
                xattrs = keep_xattrs(descriptor, xattr_names(descriptor), blobs)
                return file_entry(os.fstat(descriptor), *blobs.put_file(descriptor), xattrs)

    def fingerprint(self, root: str, directory: bytes) -> str:
        try:
            with Tree(self._location.roots[root]) as tree:
                return repository.fingerprint(tree, directory)
        except (KeyError, OSError):
            return "unreadable"

    def _swap_in(
        self,
        update: FileUpdate,
        steps: Sequence[Step],
        since: Moment | None,
        blobs: BlobSource,
        plan: Plan,
    ) -> list[str]:
        from moorage.store.folder.application import Application, RetryError
        from moorage.store.folder.settling import clear_leftovers

        clear_leftovers(self._location)
        while True:
            try:
                return Application(self._location, steps, since, blobs).run(update, plan)
            except RetryError:
                since = None  # The files passed that check, and the rollback has touched them.
                plan.clear()

    async def _settle_plan(self) -> list[str]:
        """Finish or undo the plan that a failure or a dead process has left, if there is one."""
        if not (stored := await self._run((), self._location.plans.read)):
            return []
        from moorage.store.folder.settling import roll_back_afresh

        plan = decode_plan(stored)
        unapplied = {entry.number for entry in await self._journal.unapplied()}
        newest = await self._journal.last_entry()
        if newest > plan.last_entry and plan.last_entry + 1 not in unapplied:
            return await self._finish(plan, None, is_prompt=False)
        notes = await self._run(None, partial(roll_back_afresh, self._location, plan))
        return await self._report(plan.session, "put_aside", notes)

    async def _finish(
        self, plan: Plan, steps: Sequence[Step] | None, *, is_prompt: bool
    ) -> list[str]:
        from moorage.store.folder.settling import finish

        notes = await self._run(steps, partial(finish, self._location, plan, is_prompt=is_prompt))
        return await self._report(plan.session, "put_aside", notes)

    async def _catch_up(self, entry: JournalEntry) -> list[str]:
        from moorage.store.folder.catching_up import CatchUp

        catch_up = CatchUp(steps_of(entry.changes), entry.number)
        while True:
            steps, plan = [*catch_up.steps.values()], Plan(entry.session, entry.number - 1)
            update = FileUpdate(entry.turn, entry.kind, changes_of(steps), 0)
            try:
                await self._run(
                    steps, partial(self._swap_in, update, steps, None, self._blobs, plan)
                )
                break
            except NotAppliedError as error:
                catch_up.avoid(error.obstacles)
        notes = await self._report(entry.session, "partly_applied", catch_up.notes)
        repositories = await self._finished(entry.repositories)
        await self._journal.mark_applied(replace(entry, repositories=repositories))
        return notes + await self._finish(plan, steps, is_prompt=True)

    async def _report(self, session: str, code: str, notes: list[str]) -> list[str]:
        if notes:
            await self._journal.write(Commit(session, None, [ErrorReported(code, " ".join(notes))]))
        return notes

    async def _fingerprints(self, steps: Sequence[Step]) -> list[Repository]:
        return [
            Repository(*place, before=await run_to_end(partial(self.fingerprint, *place)), after="")
            for place in repositories_touched(steps)
        ]

    async def _finished(self, repositories: Sequence[Repository]) -> list[Repository]:
        return [
            replace(
                each, after=await run_to_end(partial(self.fingerprint, each.root, each.directory))
            )
            for each in repositories
        ]

    def _check(self, steps: Sequence[Step], since_ns: int | None) -> list[Obstacle]:
        roots = self._location.roots
        obstacles = [Obstacle(step, "changed") for step in steps if step.root not in roots]
        for root, path in roots.items():
            ours = sorted((step for step in steps if step.root == root), key=lambda s: s.path)
            with Tree(path) as tree:
                is_touched = None if since_ns is None else since_ns.__lt__
                obstacles += Checker(tree, self._blobs, is_touched).obstacles(ours)
        return obstacles

    async def _run(self, steps: Sequence[Step] | None, work: Callable[[], T]) -> T:
        """Work on a few small steps is done in place, since a thread would cost more than it."""
        with self._explained():
            if self._is_local and steps is not None and len(steps) <= _INLINE_STEPS:
                entries = (entry for step in steps for entry in (step.before, step.after) if entry)
                if sum(entry.size for entry in entries) <= _INLINE_BYTES:
                    return work()
            return await run_to_end(work)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Could not use the folder {inert_line(self._location.roots[FOLDER])}: "
                f"{error.strerror}.",
                "Check that it is still there, and that this user may read it.",
            ) from error

    @contextmanager
    def _folder(self, path: bytes, root: str = FOLDER) -> Iterator[Tree]:
        with reading(path), Tree(self._location.roots[root]) as tree:
            yield tree
