"""A stored workspace as members: whole, or as it was at the end of a turn."""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import msgspec

from moorage.core.effects import Entry
from moorage.core.errors import StoreError
from moorage.core.progress import Meter
from moorage.store.queries import END
from moorage.store.snapshot import Snapshot
from moorage.store.transfer import members as names
from moorage.store.transfer.deltas import Deltas
from moorage.store.transfer.members import Header, Member
from moorage.store.transfer.point import Point
from moorage.store.transfer.walk import Walk, exactly
from moorage.store.tree import Tree


class Source:
    def __init__(
        self, snapshot: Snapshot, tree: Tree | None, turn: str | None, skipped: Collection[Path]
    ) -> None:
        self.manifest = snapshot.manifest
        self._snapshot = snapshot
        self._through, point = END, None
        self._notes: list[str] = []
        states: dict[bytes, Entry | None] = dict(snapshot.stored_files())
        if turn is not None:
            point = Point(snapshot, tree, turn)
            self._through, states = point.through, states | point.states
        if snapshot.roots:
            states |= dict.fromkeys(self._left_out(skipped))
        self._walk = Walk(tree, snapshot.blobs, states, point)
        stored, named = snapshot.stored_blobs(), snapshot.needed_blobs("", self._through)
        self._blobs = {digest: stored[digest] for digest in sorted(named & stored.keys())}
        omissions = snapshot.blobs.table.omissions()
        self._omissions = sorted(each for each in omissions if each.digest in named)
        needed = snapshot.needed_blobs(self.manifest.expired_before, self._through)
        if missing := needed - stored.keys() - {each.digest for each in self._omissions}:
            raise StoreError(f"The blob {min(missing)} is missing.", "Run `moorage fsck`.")
        if named - stored.keys() - {each.digest for each in self._omissions if each.path}:
            self._notes.append("gc has dropped the content of old turns, which cannot be undone.")

    @property
    def notes(self) -> list[str]:
        """Complete once `members` has been read."""
        return self._notes + self._walk.notes

    def size(self) -> int:
        return self._walk.size() + sum(self._blobs.values()) + 1

    def members(self, meter: Meter | None = None) -> Iterator[Member]:
        """With a `meter`, content is not repeated, and the meter is told what that has saved."""
        snapshot, manifest = self._snapshot, self.manifest
        header = Header(
            format=names.FORMAT,
            version=manifest.version,
            created_at=manifest.created_at,
            expired_before=manifest.expired_before,
            manifest=snapshot.unknown_members,
            migrated_through=manifest.migrated_through,
        )
        yield from self._lines(names.HEADER, [header])
        yield from self._lines(names.EVENTS, snapshot.events(self._through))
        yield from self._lines(names.JOURNAL, snapshot.journal(through=self._through))
        if self._omissions:
            yield from self._lines(names.OMISSIONS, self._omissions)
        deltas = Deltas(snapshot.blobs)
        for digest, size in self._blobs.items():
            if meter and (delta := deltas.member(digest, size)):
                meter.add(max(size - delta.size, 0))
                yield delta
                continue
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
