"""A new workspace in a cluster, filled within one transaction."""

import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from moorage.core.catalog import Arrival
from moorage.core.effects import Entry
from moorage.core.entries import is_directory
from moorage.core.errors import StoreError
from moorage.core.threads import stop_if_cancelled
from moorage.store.content.writing import Batch
from moorage.store.durable import sync_filesystem
from moorage.store.manifest import new_manifest
from moorage.store.postgres import manifests, tables
from moorage.store.postgres.blobs import LARGEST_HELD, Blobs, PostgresContent
from moorage.store.postgres.cluster import Cluster
from moorage.store.postgres.queries import Queries
from moorage.store.postgres.writer import turn_row
from moorage.store.replay import EventRow, JournalRow, Replay
from moorage.store.transfer import staging
from moorage.store.transfer.builder import Built, build, given_twice, without_parent
from moorage.store.transfer.members import Member
from moorage.store.tree import Tree, parent_of

_LONGEST_NAME = 255
_LONGEST_TARGET = 4095


@contextmanager
def staging_in(
    cluster: Cluster, home: Path, folder: Path | None, name: str
) -> Iterator["_Staging"]:
    ready = _Staging(cluster, folder and staging.checked_target(folder, home), name)
    cluster.bucket()  # Its first use writes, which the transaction must not hold on to.
    try:
        with ExitStack() as stack:
            if ready.files:
                stack.enter_context(staging.made_for_now(ready.files))
            stack.enter_context(cluster.database.transaction(snapshot=True))
            yield ready
    except BaseException as error:
        ready.clear_up()
        if isinstance(error, OSError):
            raise StoreError(f"Could not make the workspace: {error}.") from error
        raise


class _Staging:
    """See `Staging` and `Destination`."""

    def __init__(self, cluster: Cluster, folder: Path | None, name: str) -> None:
        self._cluster = cluster
        self._database = cluster.database
        self._folder = folder
        self._blank = new_manifest(folder, "" if folder else name)
        self._id = self._blank.id
        self.log = Queries(cluster.database, self._id)
        content = PostgresContent(cluster.database, self._id, cluster.bucket)
        self.batch = Batch(Blobs(content, {}), LARGEST_HELD)
        self._entries: dict[bytes, Entry] = {}
        self._is_whole = False
        self.files = folder and staging.hiding_place(folder, self._id)
        self.places = [*filter(None, (folder, self.files))]

    def receive(self, members: Iterable[Member], inherited: Mapping[str, int] | None) -> Arrival:
        database, id, place = self._database, self._id, None
        built = self._build(members)
        self._copy(tables.FILES, (tables.file_row(*each) for each in self._entries.items()))
        manifest = built.manifest(self._blank, inherited)
        manifests.add_workspace(database, manifest, None, built.header.manifest)
        database.rows(
            """WITH counted AS (UPDATE event_counts SET last_event = %s WHERE workspace = %s)
               UPDATE leases l SET last_entry =
               (SELECT count(*) FROM journal WHERE workspace = l.workspace) WHERE workspace = %s""",
            *(sum(built.replay.last_seqs.values()), id, id),
        )
        stop_if_cancelled()
        if self._folder and self.files:
            sync_filesystem(str(self.files))
            staging.move_into(self.files, self._folder)
            manifests.take_place(database, id, place := manifests.place_of(str(self._folder)))
        self._is_whole = True
        return Arrival(manifests.describe(manifest, place), built.notes)

    def clear_up(self) -> None:
        """Delete the objects, unless the transaction may have been committed after all."""
        with suppress(StoreError):
            for key in () if self._is_whole else self._cluster.bucket().listing(self._id):
                self._cluster.bucket().delete(key)

    def add_events(self, rows: Iterable[EventRow]) -> None:
        self._copy(tables.EVENTS, ((number, *row.columns) for number, row in enumerate(rows, 1)))

    def add_journal(self, rows: Iterable[JournalRow]) -> None:
        self._copy(tables.JOURNAL, ((n, *row.columns, "", True) for n, row in enumerate(rows, 1)))

    def add_records(self, replay: Replay) -> None:
        """Each is numbered below any event to come, which is all that their order needs."""
        sessions, turns = enumerate(replay.sessions.values()), enumerate(replay.turns.values())
        self._copy(tables.SESSIONS, ((s.id, n, msgspec.json.encode(s)) for n, s in sessions))
        # An archive may have any name for a branch, and Postgres's text cannot hold a NUL.
        branches = {s.id: (s.branch or "").replace("\0", " ") for s in replay.sessions.values()}
        rows = (turn_row(turn, n, branches[turn.session], is_due=False) for n, turn in turns)
        self._copy(tables.TURNS, rows)
        requests = enumerate(replay.approvals.items())
        self._copy(tables.APPROVALS, ((id, n, e.session, e.seq) for n, (id, e) in requests))

    def _build(self, members: Iterable[Member]) -> Built:
        if self.files is None:
            return build(members, self, self._place)
        with Tree(str(self.files), writable=True) as tree:
            return build(members, self, partial(staging.place_in, tree))

    def _place(self, path: bytes, member: Member) -> None:
        """Refuse what a folder would, since a worker has to make one of these."""
        parent, mode = parent_of(path), stat.S_IMODE(member.mode)
        if path in self._entries:
            raise given_twice(path)
        if parent and not is_directory(self._entries.get(parent)):
            raise without_parent(path)
        if len(path.rpartition(b"/")[2]) > _LONGEST_NAME or abs(member.mtime_ns) >= 2**63:
            raise ValueError(f"the name or the time of {path[:200]!r} is out of range")
        if member.type == "file":
            mode &= ~(stat.S_ISUID | stat.S_ISGID)
            digest, size = self.batch.put_blocks(member.chunks, member.size)
            entry = Entry("file", mode, size, digest, member.mtime_ns)
        elif member.type == "symlink":
            target = member.target
            if not 0 < len(target) <= _LONGEST_TARGET or b"\0" in target:
                raise ValueError(f"the link {path[:200]!r} has no usable target")
            entry = Entry("symlink", 0o777, len(target), self.batch.put(target), member.mtime_ns)
        else:
            entry = Entry(member.type, mode)
        self._entries[path] = entry

    def _copy(self, table: tables.Table, rows: Iterable[tuple[object, ...]]) -> None:
        self._database.copy(table.target, ((self._id, *row) for row in rows))
