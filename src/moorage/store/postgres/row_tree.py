"""The file tree of a workspace that owns its files. A commit changes them and the log at once."""

from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from moorage.core.effects import FOLDER, Step, steps_of
from moorage.core.events import Event
from moorage.core.store import Commit, Moment, NotAppliedError, Obstacle
from moorage.core.threads import run_to_end
from moorage.store.blobs import WithHeld
from moorage.store.postgres.blobs import Blobs
from moorage.store.postgres.cache import FileCache
from moorage.store.postgres.commits import Commits
from moorage.store.postgres.lease import Hold
from moorage.store.postgres.stored_files import StoredFiles
from moorage.store.postgres.writer import Application


class RowTree:
    """See `FileTree`. `cache` is this machine's copy, which is kept up to date if there is one."""

    def __init__(
        self, files: StoredFiles, commits: Commits, blobs: Blobs, cache: FileCache | None
    ) -> None:
        self.fingerprint, self.list_directory = files.fingerprint, files.list_directory
        self.read, self.capture = files.read, files.capture
        self._files = files
        self._commits = commits
        self._blobs = blobs
        self._cache = cache

    async def now(self) -> Moment:
        return Moment({FOLDER: self._files.now()})

    async def review(
        self, steps: Sequence[Step], since: Moment | None, held: Mapping[str, bytes] | None = None
    ) -> list[Obstacle]:
        return await run_to_end(partial(self._files.check, steps, _time_of(since), held or ()))

    async def apply(self, commit: Commit, since: Moment | None) -> list[Event]:
        return await self._commits.committing(commit, partial(self._apply, commit, since))

    async def recover(self) -> list[str]:
        return []

    async def check(self, steps: Sequence[Step], since_ns: int | None) -> list[Obstacle]:
        return await run_to_end(partial(self._files.check, steps, since_ns))

    async def commit(self, commit: Commit) -> list[Event]:
        return await self._commits.committing(commit, partial(self._store, commit))

    def _apply(self, commit: Commit, since: Moment | None, hold: Hold) -> list[Event]:
        assert commit.files is not None
        steps, since_ns = [*steps_of(commit.files.changes)], _time_of(since)
        if steps and (obstacles := self._files.check(steps, since_ns, commit.blobs or ())):
            raise NotAppliedError(obstacles)
        return self._store(commit, hold)

    def _store(self, commit: Commit, hold: Hold) -> list[Event]:
        update = commit.files
        assert update is not None
        steps, held = [*steps_of(update.changes)], commit.blobs or {}
        entries = {step.path: step.after for step in steps}
        times = {each.path: each.after_ns for each in update.times if each.path not in entries}
        if not steps and update.kind == "command":
            commit = replace(commit, files=None)
        application = Application(self._files.repositories(steps, held), entries, times)
        last_entry = hold.last_entry
        stored = self._commits.store(hold, commit, application)
        self._files.touch(entries)
        if self._cache:
            blobs = WithHeld(self._blobs, held)
            staged = update.staged.get(FOLDER)
            self._cache.follow(last_entry, hold.position, application, staged, blobs)
        return stored


def _time_of(moment: Moment | None) -> int | None:
    return None if moment is None else moment.times_ns[FOLDER]
