"""A stored workspace as members: whole, or as it was at the end of a turn."""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from pathlib import Path

import msgspec

from moorage.core.effects import FOLDER, Change, Entry, Step, steps_of
from moorage.core.errors import NotFoundError, StoreError
from moorage.store.queries import END
from moorage.store.replay import JournalRow
from moorage.store.snapshot import Snapshot
from moorage.store.transfer import members as names
from moorage.store.transfer.members import Header, Member
from moorage.store.transfer.walk import Walk, exactly
from moorage.store.tree import Tree


class Source:
    def __init__(
        self, snapshot: Snapshot, tree: Tree | None, turn: str | None, skipped: Collection[Path]
    ) -> None:
        self.manifest = snapshot.manifest
        self._snapshot = snapshot
        self._through, newer_than_ns = END, None
        self._notes: list[str] = []
        states: dict[bytes, Entry | None] = dict(snapshot.stored_files())
        if turn is not None:
            if (end := snapshot.end_of(turn)) is None:
                raise NotFoundError(f"There is no turn {turn}.", "`moorage log` lists them.")
            self._through, ended_at = end
            newer_than_ns = int((datetime.fromisoformat(ended_at).timestamp() + 0.001) * 10**9)
            states |= _states_at(snapshot, turn, self._through)
        if snapshot.roots:
            states |= dict.fromkeys(self._left_out(skipped))
        self._walk = Walk(tree, snapshot.blobs, states, newer_than_ns)
        stored, named = snapshot.stored_blobs(), snapshot.needed_blobs("", self._through)
        self._blobs = {digest: stored[digest] for digest in sorted(named & stored.keys())}
        if (
            missing := snapshot.needed_blobs(self.manifest.expired_before, self._through)
            - stored.keys()
        ):
            raise StoreError(f"The blob {min(missing)} is missing.", "Run `moorage fsck`.")
        if len(self._blobs) < len(named):
            self._notes.append("gc has dropped the content of old turns, which cannot be undone.")

    @property
    def notes(self) -> list[str]:
        """Complete once `members` has been read."""
        return self._notes + self._walk.notes

    def size(self) -> int:
        return self._walk.size() + sum(self._blobs.values()) + 1

    def members(self) -> Iterator[Member]:
        snapshot, manifest = self._snapshot, self.manifest
        header = Header(
            format=names.FORMAT,
            version=manifest.version,
            created_at=manifest.created_at,
            expired_before=manifest.expired_before,
            manifest=snapshot.unknown_members,
        )
        yield from self._lines(names.HEADER, [header])
        yield from self._lines(names.EVENTS, snapshot.events(self._through))
        yield from self._lines(names.JOURNAL, snapshot.journal(through=self._through))
        for digest, size in self._blobs.items():
            name = names.BLOBS + digest.encode()
            with snapshot.blobs.open(digest) as blob:
                yield Member(name, size=size, chunks=exactly(blob, size, name))
        yield from self._walk.members()

    def _left_out(self, skipped: Collection[Path]) -> list[bytes]:
        folder, *outside = (Path(root.path) for root in self._snapshot.roots)
        if outside:
            self._notes.append(f"The git directory {outside[0]} lies outside the folder and stays.")
            skipped = [*skipped, folder / ".git"]  # The copy's git would work on the original.
        return [bytes(path.relative_to(folder)) for path in skipped if path.is_relative_to(folder)]

    def _lines(self, name: bytes, rows: Iterable[object]) -> Iterator[Member]:
        with tempfile.TemporaryFile(dir=self._snapshot.spool) as spool:
            for row in rows:
                spool.write(msgspec.json.encode(row) + b"\n")
            size = spool.tell()
            spool.seek(0)
            yield Member(name, size=size, chunks=exactly(spool, size, name))


@contextmanager
def source_of(snapshot: Snapshot, turn: str | None, skipped: Collection[Path]) -> Iterator[Source]:
    with Tree(snapshot.roots[0].path) if snapshot.roots else nullcontext() as tree:
        yield Source(snapshot, tree, turn, skipped)


def _states_at(snapshot: Snapshot, turn: str, through: int) -> dict[bytes, Entry | None]:
    """A path is as the turn left it, or else as the first later change found it."""
    own = (row for row in snapshot.journal(through=through) if row.turn == turn)
    states = {step.path: step.after for row in own for step in _steps(row)}
    for row in snapshot.journal(after=through):
        for step in _steps(row):
            states.setdefault(step.path, step.before)
    return states


def _steps(row: JournalRow) -> Iterator[Step]:
    changes = msgspec.json.decode(row.changes, type=list[Change])
    return (step for step in steps_of(changes) if step.root == FOLDER)
