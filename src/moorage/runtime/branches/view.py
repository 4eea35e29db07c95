"""A branch in the shape of a store, so that commands, undo and approvals need not know of it."""

import hashlib
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

from msgspec.structs import replace

from moorage.core.blobs import BlobWriter, digest_of
from moorage.core.branching import BranchingStore
from moorage.core.effects import FOLDER, Entry, Step, TimeChange, changes_of, same_entry, steps_of
from moorage.core.entries import is_directory
from moorage.core.errors import NotFoundError
from moorage.core.events import Event, TurnStarted
from moorage.core.records import TurnInfo
from moorage.core.store import (
    BlobBatch,
    Commit,
    JournalEntry,
    Moment,
    NotAppliedError,
    Obstacle,
    WorkspaceStore,
)
from moorage.runtime.applier import applier_of
from moorage.runtime.branches.layers import Layers
from moorage.runtime.branches.log import BranchLog
from moorage.runtime.branches.state import BranchFiles
from moorage.runtime.history.journal import Place, place_of, upwards


class BranchView:
    """It has the branch's files and journal. All else is the workspace's own store."""

    def __init__(self, store: WorkspaceStore, log: BranchLog) -> None:
        self.log = log
        self.layers = Layers(store, log)
        self._store = store
        self._folder = applier_of(store)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def as_store(self) -> WorkspaceStore:
        return cast(WorkspaceStore, self)

    async def files(self) -> BranchFiles:
        return (await self.log.state()).files or BranchFiles("")

    async def now(self) -> Moment:
        return replace(await self._folder.now(), entry=(await self.log.state()).number)

    def blob_batch(self) -> BlobBatch:
        return _KeepingEverything(self._store.blob_batch())

    async def capture(self, path: bytes, blobs: BlobWriter) -> Entry | None:
        return await self._entry(await self.files(), (FOLDER, path), blobs)

    async def repository_fingerprint(self, root: str, directory: bytes) -> str:
        return (await self.files()).fingerprint((root, directory))

    async def journal(
        self, *, session: str | None = None, turn: str | None = None, after: int = 0
    ) -> list[JournalEntry]:
        newer = itertools.takewhile(
            lambda e: e.number > after, reversed((await self.files()).journal)
        )
        return [e for e in newer if session in (None, e.session) and turn in (None, e.turn)][::-1]

    async def last_changed_turn(self, session: str | None, *, undone: bool) -> TurnInfo | None:
        for entry in reversed(await self.journal(session=session)):
            if (turn := await self._store.turn(entry.turn)) and turn.undone == undone:
                return turn
        return None

    async def review(
        self, steps: Sequence[Step], since: Moment | None, held: Mapping[str, bytes] | None = None
    ) -> list[Obstacle]:
        if since is None:
            return await self._compared(steps, held or {})
        return await self._raced(steps, since)

    async def commit(self, commit: Commit) -> list[Event]:
        return await self._store.commit(self._marked(commit))

    async def apply(self, commit: Commit, since: Moment | None) -> list[Event]:
        if (update := (commit := self._marked(commit)).files) is None:
            return await self._store.commit(commit)
        if obstacles := await self.review([*steps_of(update.changes)], since, commit.blobs):
            raise NotAppliedError(obstacles)
        blobs = self.blob_batch()
        changes = [*update.changes, *changes_of(await self._retimed(update.times, blobs))]
        commit = replace(commit, blobs={**(commit.blobs or {}), **blobs.held}, files=None)
        if not changes and update.kind == "command":
            return await self._store.commit(commit)
        # A turn's last event must stay its last.
        position = len(commit.payloads) - (commit.turn is not None)
        return await self.log.append(commit, update.kind, update.turn, changes, position=position)

    def _marked(self, commit: Commit) -> Commit:
        payloads = [
            replace(each, branch=self.log.name) if isinstance(each, TurnStarted) else each
            for each in commit.payloads
        ]
        return replace(commit, payloads=payloads)

    async def _entry(self, files: BranchFiles, place: Place, blobs: BlobWriter) -> Entry | None:
        if own := files.own_step(place):
            return own.after
        return await cast(BranchingStore, self._store).capture_in(*place, blobs)

    async def _retimed(self, times: Sequence[TimeChange], blobs: BlobWriter) -> list[Step]:
        """A layer can give a file another time only by having the file."""
        files, steps = await self.files(), []
        for change in (each for each in times if not each.is_directory):
            entry = await self._entry(files, (change.root, change.path), blobs)
            if entry and entry.digest:
                retimed = replace(entry, mtime_ns=change.after_ns)
                steps.append(Step(change.root, change.path, entry, retimed))
        return steps

    async def _raced(self, steps: Sequence[Step], since: Moment) -> list[Obstacle]:
        """A file of the folder that was saved during the command would be a wrong merge base."""
        files, entries = await self.files(), await self.journal(after=since.entry or 0)
        others = {place_of(step): step for entry in entries for step in steps_of(entry.changes)}
        above = {(root, each) for root, path in others for each in upwards(path)}
        raced = {
            place_of(step)
            for step in (steps if others else ())
            if place_of(step) in (others if is_directory(step.after) else above)
            or any(_is_removed(others.get((step.root, path))) for path in upwards(step.path))
        }
        shared = [
            s for s in steps if s.before and s.before.digest and not files.own_step(place_of(s))
        ]
        for obstacle in (
            await self._folder.review(shared, replace(since, entry=None)) if shared else ()
        ):
            before, began_ns = obstacle.step.before, since.times_ns[obstacle.step.root]
            # A file that is merely open elsewhere is no obstacle, as the branch has its own copy.
            if obstacle.kind == "changed" or (before and before.mtime_ns > began_ns):
                raced.add(place_of(obstacle.step))
        return [Obstacle(step, "changed") for step in steps if place_of(step) in raced]

    async def _compared(self, steps: Sequence[Step], held: Mapping[str, bytes]) -> list[Obstacle]:
        files, obstacles, taken = await self.files(), [], {place_of(s): s for s in steps}
        filled = set[Place]()
        for root, path in (p for p, own in files.steps.items() if own.after and p not in taken):
            filled.update((root, each) for each in upwards(path.rpartition(b"/")[0]))
        for step in sorted(steps, key=place_of, reverse=True):
            obstacle = await self._obstacle(files, step, held, taken)
            if not obstacle and place_of(step) in filled and not is_directory(step.after):
                obstacle = Obstacle(step, "occupied")
            if obstacle:
                obstacles.append(obstacle)
            if step.after or (obstacle and obstacle.kind != "done"):
                filled.add((step.root, step.path.rpartition(b"/")[0]))
        return obstacles[::-1]

    async def _obstacle(
        self, files: BranchFiles, step: Step, held: Mapping[str, bytes], taken: Mapping[Place, Step]
    ) -> Obstacle | None:
        current = await self._entry(files, place_of(step), _Measuring())
        if not same_entry(current, step.before):
            is_made = step.before is None and is_directory(step.after) and is_directory(current)
            return Obstacle(
                step, "done" if is_made or same_entry(current, step.after) else "changed"
            )
        parent = step.root, step.path.rpartition(b"/")[0]
        if step.after and parent not in taken and _is_removed(files.own_step(parent)):
            return Obstacle(step, "changed")
        try:
            if step.after and step.after.digest and step.after.digest not in held:
                await self._store.read_blob(step.after.digest, 0, 0)
        except NotFoundError:
            return Obstacle(step, "expired")
        return None


class _KeepingEverything:
    """A batch that cannot omit a moved file's content, since the folder may change that file."""

    def __init__(self, batch: BlobBatch) -> None:
        self.put, self.put_file, self.read = batch.put, batch.put_file, batch.read
        self._batch = batch

    @property
    def held(self) -> Mapping[str, bytes]:
        return self._batch.held


class _Measuring:
    """A `BlobWriter` that keeps nothing."""

    def put(self, data: bytes) -> str:
        return digest_of(data)

    def put_file(self, descriptor: int) -> tuple[str, int]:
        with open(descriptor, "rb", closefd=False) as file:
            return hashlib.file_digest(file, "sha256").hexdigest(), os.fstat(descriptor).st_size


def _is_removed(step: Step | None) -> bool:
    """Whether the step leaves no directory at its path."""
    return step is not None and not is_directory(step.after)
