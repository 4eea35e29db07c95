"""The lease on one machine: a file lock says who holds it, and an epoch fences every write."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from moorage.core.errors import LeaseError
from moorage.store.manifest import moved_workspace
from moorage.store.sqlite.database import Connection, transaction


class Lease:
    def __init__(self, directory: Path, connection: Connection) -> None:
        self._connection = connection
        self._path = directory / "lease.lock"
        self._lock = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        self._epoch: int | None = None
        self._is_held = False
        self.was_taken_between = True
        """Whether anyone else held the lease between our last two holds."""

    def try_acquire(self) -> bool:
        try:
            # The kernel drops this lock when its holder dies, so there is no expiry to wait for.
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        try:
            if self.has_moved():
                raise moved_workspace()
            # With no other holder in between, there is nobody to fence out.
            self.was_taken_between = self._stored_epoch() != self._epoch
            if self.was_taken_between:
                with transaction(self._connection, synced=False):
                    raising = "UPDATE lease SET epoch = epoch + 1 RETURNING epoch"
                    [(epoch,)] = self._connection.execute(raising).fetchall()
                self._epoch = epoch
        except BaseException:
            self.release()
            raise
        self._is_held = True
        return True

    def release(self) -> None:
        self._is_held = False
        fcntl.flock(self._lock, fcntl.LOCK_UN)

    def verify(self) -> None:
        """Call inside the transaction that writes."""
        if not self._is_held or self._stored_epoch() != self._epoch:
            raise LeaseError(
                "This process does not hold the workspace's lease, so it wrote nothing.",
                "Another process may have taken over. Try again.",
            )

    def close(self) -> None:
        os.close(self._lock)

    def has_moved(self) -> bool:
        """`reattach` and `import` move a workspace's directory, and another may take its place."""
        with suppress(FileNotFoundError):
            return not os.path.samestat(os.stat(self._path), os.fstat(self._lock))
        return True

    def _stored_epoch(self) -> int:
        [(epoch,)] = self._connection.execute("SELECT epoch FROM lease").fetchall()
        return int(epoch)
