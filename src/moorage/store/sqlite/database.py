"""`state.db`: opening it, migrating it, and explaining its failures."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from moorage.core.errors import StoreError

# Append only. A released migration never changes, and a later one only adds, so that an earlier
# release of the same major version can still use the database.
MIGRATIONS: dict[str, tuple[str, ...]] = {
    "001_initial": (
        "CREATE TABLE lease (epoch INTEGER NOT NULL)",
        "INSERT INTO lease VALUES (0)",
        """CREATE TABLE events (
            number INTEGER PRIMARY KEY, session TEXT NOT NULL, seq INTEGER NOT NULL, turn TEXT,
            type TEXT NOT NULL, at TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (session, seq))""",
        """CREATE TABLE sessions (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record BLOB NOT NULL)""",
        """CREATE TABLE turns (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, session TEXT NOT NULL,
            state TEXT NOT NULL, undone INTEGER NOT NULL, record BLOB NOT NULL)""",
        "CREATE INDEX turns_by_session ON turns (session)",
        "CREATE INDEX turns_by_state ON turns (state)",
        """CREATE TABLE approvals (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
            session TEXT NOT NULL, seq INTEGER NOT NULL)""",
        """CREATE TABLE journal (
            number INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, turn TEXT NOT NULL,
            seq INTEGER NOT NULL, kind TEXT NOT NULL, repositories BLOB NOT NULL,
            changes BLOB NOT NULL)""",
        "CREATE INDEX journal_by_turn ON journal (turn)",
        "CREATE TABLE applying (number INTEGER PRIMARY KEY, session TEXT NOT NULL, seq INTEGER)",
        "CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
    ),
    "002_compact_content": (
        """CREATE TABLE contents (
            name TEXT PRIMARY KEY, size INTEGER NOT NULL, encoding TEXT NOT NULL,
            length INTEGER NOT NULL, pack TEXT, start INTEGER NOT NULL, data BLOB)""",
        """CREATE TABLE omissions (
            digest TEXT, root TEXT, path BLOB, size INTEGER NOT NULL,
            PRIMARY KEY (digest, root, path)) WITHOUT ROWID""",
    ),
}


class Connection(sqlite3.Connection):
    writing: threading.Lock
    """Before 3.51.3, SQLite can lose pages if one connection commits as another checkpoints. The
    lease keeps processes apart, and this keeps the threads of one apart."""


_writing: "WeakValueDictionary[Path, threading.Lock]" = WeakValueDictionary()


def connect(path: Path) -> Connection:
    connection = sqlite3.connect(path, isolation_level=None, timeout=30, factory=Connection)
    connection.writing = _writing.setdefault(path, threading.Lock())
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync does not reach the disk.
    connection.execute("PRAGMA journal_size_limit = 8388608")
    return connection


def missing_migrations(connection: sqlite3.Connection) -> list[str]:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'migrations'").fetchone():
        return list(MIGRATIONS)
    applied = {name for (name,) in connection.execute("SELECT name FROM migrations")}
    return [name for name in MIGRATIONS if name not in applied]


def migrate(connection: Connection) -> None:
    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # Lets gc give space back.
    connection.execute("PRAGMA journal_mode = WAL")
    with transaction(connection):
        connection.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)")
        for name in missing_migrations(connection):
            for statement in MIGRATIONS[name]:
                connection.execute(statement)
            connection.execute("INSERT INTO migrations VALUES (?)", (name,))


@contextmanager
def transaction(connection: Connection, *, synced: bool = True) -> Iterator[None]:
    """Unless `synced`, it survives a crash of the process, but maybe not a power cut."""
    if not synced:
        connection.execute("PRAGMA synchronous = NORMAL")
    try:
        with connection.writing:
            connection.execute("BEGIN IMMEDIATE")
            yield
            connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
        if not synced:
            connection.execute("PRAGMA synchronous = FULL")


def explain(error: sqlite3.Error | OSError, directory: Path) -> StoreError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return StoreError(
            f"The database in {directory} is damaged ({error}).",
            "Restore it from a backup, or move that directory away to start a new history.",
        )
    if name.startswith("SQLITE_BUSY"):
        return StoreError(
            f"Another program keeps the database in {directory} locked.", "Close it, and try again."
        )
    return StoreError(
        f"Could not use the workspace in {directory}: {error}.",
        "Check that the disk has free space and that this user may write there, then try again.",
    )


@contextmanager
def explained(directory: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise explain(error, directory) from error
