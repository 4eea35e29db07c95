"""The order of a commit's work: large blobs, then the one statement, then files on this machine."""

from collections.abc import Mapping

from msgspec.structs import replace

from moorage.core.effects import steps_of
from moorage.core.errors import LeaseError, OutageError, StoreError
from moorage.core.events import Event
from moorage.core.store import Commit, JournalEntry, Repository
from moorage.store.files import Files, report_of, repositories_touched
from moorage.store.postgres.blobs import Blobs, Nearby
from moorage.store.postgres.cache import FileCache
from moorage.store.postgres.lease import Hold
from moorage.store.postgres.stored_files import StoredFiles
from moorage.store.postgres.writer import Application, Writer


class Commits:
    """Everything blocks. `LeaseError` means that this hold must write no more."""

    def __init__(
        self, writer: Writer, blobs: Blobs, files: Files | StoredFiles, cache: FileCache | None
    ) -> None:
        self._writer = writer
        self._blobs = blobs
        self._files = files
        self._cache = cache

    def store(self, hold: Hold, commit: Commit) -> list[Event]:
        held, update, files = commit.blobs or {}, commit.files, self._files
        small = self._blobs.store_large(held)
        if update is None:
            return self._write(hold, commit, small, Application())
        steps = list(steps_of(update.changes))
        if isinstance(files, StoredFiles):
            stored = self._write(hold, commit, small, files.application(update, steps, held))
            if self._cache:
                self._cache.follow(hold, steps, update.staged, Nearby(self._blobs, held))
            return stored
        repositories = [
            Repository(*place, before=files.fingerprint(*place), after="")
            for place in repositories_touched(steps)
        ]
        stored = self._write(hold, commit, small, Application(repositories))
        entry = JournalEntry(
            hold.last_entry, commit.session, update.turn, update.kind, update.changes, repositories
        )
        self.apply(hold, entry, update.checked_ns, update.staged)
        return stored

    def apply(
        self,
        hold: Hold,
        entry: JournalEntry,
        checked_ns: int | None = None,
        staged: Mapping[str, str] | None = None,
    ) -> None:
        """Bring an attached folder to what a committed entry says."""
        files = self._files
        assert isinstance(files, Files)
        try:
            troubles = files.apply(steps_of(entry.changes), entry.number, checked_ns, staged or {})
        except OSError as error:
            raise StoreError(
                f"Could not change the folder: {error.strerror}.",
                "Check that its disk has free space, then try again.",
            ) from error
        if troubles:
            self._write(hold, report_of(entry, troubles), {}, Application())
        repositories = [
            replace(known, after=files.fingerprint(known.root, known.directory))
            for known in entry.repositories
        ]
        self._writer.finish_applying(hold, entry.number, repositories)

    def _write(
        self, hold: Hold, commit: Commit, small: Mapping[str, bytes], application: Application
    ) -> list[Event]:
        try:
            return self._writer.write(hold, commit, small, application)
        except OutageError as error:
            # Whether it was stored is unknown. The next holder will see, since it goes by the log.
            raise LeaseError(error.cause, error.remedy) from error
