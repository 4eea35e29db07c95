"""A new workspace's directory, filled out of sight and then put in place in one move."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from moorage.core.catalog import Arrival
from moorage.core.errors import StoreError
from moorage.core.threads import stop_if_cancelled
from moorage.store import layout
from moorage.store.content.reading import Blobs
from moorage.store.content.writing import Batch
from moorage.store.documents import packed
from moorage.store.durable import sync_filesystem, sync_path
from moorage.store.manifest import new_manifest, read_manifest, write_manifest
from moorage.store.replay import EventRow, JournalRow, Replay
from moorage.store.sqlite import database
from moorage.store.sqlite.blobs import SqliteContent
from moorage.store.sqlite.queries import Queries
from moorage.store.sqlite.writer import save_session, save_turn
from moorage.store.transfer import staging
from moorage.store.transfer.builder import Built, build
from moorage.store.transfer.members import Member
from moorage.store.tree import Tree, remove_tree


@contextmanager
def staging_in(home: Path, folder: Path | None, name: str) -> Iterator["_Staging"]:
    ready = _Staging(home, folder and staging.checked_target(folder, home), name)
    with ExitStack() as stack:
        with database.explained(ready.files.parent):
            stack.callback(remove_tree, ready.state)
            layout.make_directory(ready.state)
            stack.enter_context(staging.made_for_now(ready.files))
        yield ready


class _Staging:
    def __init__(self, home: Path, folder: Path | None, name: str) -> None:
        self._home = home
        self._folder = folder
        self._blank = new_manifest(folder, "" if folder else name)
        self.state = home / "workspaces" / f"{layout.INCOMING}{self._blank.id}"
        self.files = (
            staging.hiding_place(folder, self._blank.id) if folder else self.state / "files"
        )
        self.places = [folder or self.files, self.files]

    def receive(self, members: Iterable[Member], inherited: Mapping[str, int] | None) -> Arrival:
        with database.explained(self._folder or self.state):
            built = self._build(members)
            manifest = built.manifest(self._blank, inherited)
            write_manifest(self.state, manifest, built.header.manifest)
            sync_filesystem(str(self.files))
            stop_if_cancelled()
            directory = layout.directory_of(manifest, self._home)
            earlier = layout.set_aside(directory)
            self.state.rename(directory)
            try:
                if self._folder:
                    staging.move_into(self.files, self._folder)
            except OSError:
                directory.rename(self.state)
                if earlier:
                    earlier.rename(directory)
                raise
            sync_path(directory.parent)
        notes = [*built.notes, *_notes_on(earlier)]
        return Arrival(layout.describe(directory, manifest), notes)

    def _build(self, members: Iterable[Member]) -> Built:
        with (
            closing(database.connect(self.state / "state.db")) as connection,
            closing(SqliteContent(self.state)) as content,
            Tree(str(self.files), writable=True) as tree,
        ):
            database.migrate(connection)
            destination = _Destination(connection, Blobs(content, {}))
            return build(members, destination, partial(staging.place_in, tree))


def _notes_on(earlier: Path | None) -> list[str]:
    """Even `log` gives a folder a workspace, so only one with a session is worth a word."""
    with suppress(StoreError, sqlite3.Error, OSError):
        if earlier and (manifest := read_manifest(earlier)):
            with closing(database.connect(earlier / "state.db")) as connection:
                if connection.execute("SELECT 1 FROM sessions LIMIT 1").fetchone():
                    return [
                        "The folder had a history of its own, which is now detached. "
                        f"`moorage reattach {manifest.id}` gives it to another folder."
                    ]
    return []


class _Destination:
    """It needs no flush of its own: closing the last connection to the database makes one."""

    def __init__(self, connection: database.Connection, blobs: Blobs) -> None:
        self.log = Queries(connection)
        self.batch = Batch(blobs)
        self._connection = connection

    def add_events(self, rows: Iterable[EventRow]) -> None:
        self._insert(
            "INSERT INTO events (session, seq, turn, type, at, data) VALUES (?, ?, ?, ?, ?, ?)",
            ((*row.columns[:-1], packed(bytes(row.data))) for row in rows),
        )

    def add_journal(self, rows: Iterable[JournalRow]) -> None:
        self._insert(
            """INSERT INTO journal (session, seq, turn, kind, repositories, changes)
               VALUES (?, ?, ?, ?, ?, ?)""",
            ((*row.columns[:-1], packed(bytes(row.changes))) for row in rows),
        )

    def add_records(self, replay: Replay) -> None:
        with database.transaction(self._connection, synced=False):
            for session in replay.sessions.values():
                save_session(self._connection, session)
            for turn in replay.turns.values():
                save_turn(self._connection, turn)
        self._insert(
            "INSERT INTO approvals (id, session, seq) VALUES (?, ?, ?)",
            ((id, request.session, request.seq) for id, request in replay.approvals.items()),
        )

    def _insert(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with database.transaction(self._connection, synced=False):
            self._connection.executemany(statement, rows)
