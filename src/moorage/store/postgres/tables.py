"""The columns that are written to each of a workspace's tables, and statements made of them."""

import hashlib
from collections.abc import Mapping, Sequence

from msgspec import Struct

from moorage.core.effects import Entry
from moorage.store.tree import parent_of


class Table(Struct, frozen=True):
    """`columns` has the type of each but `workspace`. `on_conflict` is by the first of them."""

    name: str
    columns: dict[str, str]
    on_conflict: str = ""

    @property
    def target(self) -> str:
        return f"{self.name} (workspace, {', '.join(self.columns)})"


def _table(name: str, columns: str, on_conflict: str = "") -> Table:
    return Table(name, dict(column.split() for column in columns.split(",")), on_conflict)


def _replacing(*columns: str) -> str:
    return "DO UPDATE SET " + ", ".join(f"{column} = excluded.{column}" for column in columns)


EVENTS = _table(
    "events", "number bigint, session text, seq bigint, turn text, type text, at text, data bytea"
)
SESSIONS = _table("sessions", "id text, number bigint, record bytea", _replacing("record"))
TURNS = _table(
    "turns",
    """id text, number bigint, session text, branch text, state text, undone bool, is_due bool,
       record bytea""",
    # An interrupted turn stays due if it was, which one from an import or a fork never is.
    _replacing("state", "undone", "record")
    + ", is_due = excluded.is_due OR (turns.is_due AND excluded.state = 'interrupted')",
)
APPROVALS = _table("approvals", "id text, number bigint, session text, seq bigint")
JOURNAL = _table(
    "journal",
    """number bigint, session text, seq bigint, turn text, kind text, repositories bytea,
       changes bytea, stamp text, is_applied bool""",
)
BLOBS = _table(
    "blobs", "digest text, content_size bigint, encoding text, bytes bytea", "DO NOTHING"
)
FILES = _table(
    "files",
    """key bytea, parent bytea, path bytea, type text, mode bigint, size bigint, digest text,
       mtime_ns bigint""",
    _replacing("type", "mode", "size", "digest", "mtime_ns"),
)


def key_of(path: bytes) -> bytes:
    """A path may be longer than an index allows."""
    return hashlib.sha256(path).digest()


def file_row(path: bytes, entry: Entry) -> tuple[object, ...]:
    place = key_of(path), key_of(parent_of(path)), path
    return *place, entry.type, entry.mode, entry.size, entry.digest, entry.mtime_ns


class Statement:
    """The parts of one `WITH`. Each does nothing unless `fence` gives it the workspace.

    `fence` also gives `base`, the number of the workspace's last event before this statement.
    """

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.values: list[object] = []

    def insert(self, table: Table, rows: Sequence[Sequence[object]]) -> None:
        """Except in the journal, a row's `number` is an event's, given relative to `base`."""
        if not rows:
            return
        if len(rows) == 1:  # The driver takes ten times as long over an array.
            given = "(SELECT {})".format(", ".join(f"%s::{t}" for t in table.columns.values()))
            self.values += rows[0]
        else:
            given = "unnest({})".format(", ".join(f"%b::{t}[]" for t in table.columns.values()))
            self.values += map(list, zip(*rows, strict=True))
        number = "number" if table is JOURNAL else "base + number"
        columns = ", ".join(number if name == "number" else name for name in table.columns)
        source = f"{columns} FROM fence, {given} AS given ({', '.join(table.columns)})"
        conflict = (
            table.on_conflict and f"ON CONFLICT (workspace, {_key(table)}) {table.on_conflict}"
        )
        self._add(f"INSERT INTO {table.target} SELECT workspace, {source} {conflict}")

    def delete(self, table: Table, keys: Sequence[object]) -> None:
        if keys:
            self._add(
                f"""DELETE FROM {table.name} t USING fence
                    WHERE t.workspace = fence.workspace AND {_key(table)} = ANY(%b)"""
            )
            self.values.append(list(keys))

    def retime(self, times: Mapping[bytes, int], entry: int) -> None:
        """The journal has no entry for this, so each row notes how far the journal had got."""
        if times:
            self._add(
                """UPDATE files f SET mtime_ns = given.mtime_ns, retimed_at = %s::bigint
                   FROM fence, unnest(%b::bytea[], %b::bigint[]) AS given (key, mtime_ns)
                   WHERE f.workspace = fence.workspace AND f.key = given.key
                   AND f.type <> 'directory'"""
            )
            self.values += [entry, [*map(key_of, times)], [*times.values()]]

    def _add(self, part: str) -> None:
        self.parts.append(f"part{len(self.parts)} AS ({part})")


def _key(table: Table) -> str:
    return next(iter(table.columns))
