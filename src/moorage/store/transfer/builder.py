"""Making a workspace out of members that nobody vouches for. Raises `ValueError` for a bad one."""

import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from moorage.core import events
from moorage.core.blobs import digest_of
from moorage.core.effects import is_plain_path
from moorage.store import database
from moorage.store.blobs import INLINE_LIMIT, Blobs, insert_blobs
from moorage.store.manifest import MAJOR
from moorage.store.replay import EventRow, JournalRow, Replay
from moorage.store.snapshot import needed_blobs
from moorage.store.transfer import members as names
from moorage.store.transfer.members import Header, Member
from moorage.store.tree import Tree
from moorage.store.writer import save_session, save_turn

T = TypeVar("T")

_LONGEST_LINE = 256 << 20
_LONGEST_PATH = 1 << 16


class Built(Struct, frozen=True):
    header: Header
    replay: Replay


def build(members: Iterable[Member], directory: Path, files: Path) -> Built:
    """Fill an empty workspace directory, all but its manifest, and an empty folder."""
    stream = iter(members)
    header = _header(_named(stream, names.HEADER))
    with (
        closing(database.connect(directory / "state.db")) as connection,
        Tree(str(files), writable=True) as tree,
    ):
        database.migrate(connection)
        with database.transaction(connection):
            replay = _store_log(connection, stream)
            missing = needed_blobs(connection, header.expired_before)
            for member in stream:
                if member.name.startswith(names.FILES):
                    _place(tree, member.name.removeprefix(names.FILES), member)
                elif member.name.startswith(names.BLOBS) and member.type == "file":
                    missing.discard(_store_blob(connection, Blobs(directory), member))
                else:
                    raise ValueError(f"it holds {member.name[:200]!r}, which is no part of one")
            if missing:
                raise ValueError(f"the blob {min(missing)} is missing")
    return Built(header, replay)


def _named(stream: Iterator[Member], name: bytes) -> Member:
    member = next(stream, None)
    if member is None or member.name != name or member.type != "file":
        raise ValueError(f"{name.decode()} is not in its place")
    return member


def _header(member: Member) -> Header:
    header = next(_rows(member, Header), None)
    if header is None or header.format != names.FORMAT:
        raise ValueError("it is not a Moorage export")
    if header.version.major != MAJOR:
        raise ValueError(
            f"it has format {header.version.major}, and this Moorage reads only format {MAJOR}"
        )
    return header


def _rows(member: Member, kind: type[T]) -> Iterator[T]:
    decoder, rest = msgspec.json.Decoder(kind), bytearray()
    try:
        for chunk in member.chunks:
            *ends, unfinished = chunk.split(b"\n")
            for end in ends:
                yield decoder.decode(bytes(rest) + end)
                rest.clear()
            rest += unfinished
            if len(rest) > _LONGEST_LINE:
                raise ValueError(f"{member.name.decode()} has a line longer than 256 MiB")
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{member.name.decode()} is damaged ({error})") from error
    if rest:
        raise ValueError(f"{member.name.decode()} ends inside a line")


def _store_log(connection: sqlite3.Connection, stream: Iterator[Member]) -> Replay:
    replay = Replay()
    for row in _rows(_named(stream, names.EVENTS), EventRow):
        replay.add_event(row)
        connection.execute(
            "INSERT INTO events (session, seq, turn, type, at, data) VALUES (?, ?, ?, ?, ?, ?)",
            (row.session, row.seq, row.turn, row.type, row.at, bytes(row.data)),
        )
    for entry in _rows(_named(stream, names.JOURNAL), JournalRow):
        replay.add_journal_entry(entry)
        connection.execute(
            """INSERT INTO journal (session, seq, turn, kind, repositories, changes)
               VALUES (?, ?, ?, ?, ?, ?)""",
            (
                entry.session,
                entry.seq,
                entry.turn,
                entry.kind,
                bytes(entry.repositories),
                bytes(entry.changes),
            ),
        )
    for session in replay.sessions.values():
        save_session(connection, session)
    for turn in replay.turns.values():
        save_turn(connection, turn)
    for request in replay.approvals.values():
        assert isinstance(request.data, events.ApprovalRequested)
        connection.execute(
            "INSERT INTO approvals (id, session, seq) VALUES (?, ?, ?)",
            (request.data.id, request.session, request.seq),
        )
    return replay


def _store_blob(connection: sqlite3.Connection, blobs: Blobs, member: Member) -> str:
    if member.size > INLINE_LIMIT:
        digest, _ = blobs.write_file(member.chunks)
    else:
        digest = digest_of(data := b"".join(member.chunks))
        insert_blobs(connection, {digest: data})
    if member.name != names.BLOBS + digest.encode():
        raise ValueError(f"{member.name[:80]!r} does not match its digest")
    return digest


def _place(tree: Tree, path: bytes, member: Member) -> None:
    """`Tree` follows no link and nothing here replaces anything, so every write is a new file."""
    if not is_plain_path(path) or len(path) > _LONGEST_PATH:
        raise ValueError(f"{path[:200]!r} is not a plain path inside the folder")
    mode = stat.S_IMODE(member.mode)
    try:
        parent, name = tree.locate(path)
        if member.type == "directory":
            os.mkdir(name, 0o700, dir_fd=parent)
            tree.set_directory_mode(path, mode)
            return
        if member.type == "symlink":
            os.symlink(member.target, name, dir_fd=parent)
        elif member.type == "fifo":
            os.mkfifo(name, dir_fd=parent)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(name, flags, 0o600, dir_fd=parent), "wb") as file:
                file.writelines(member.chunks)
    except FileExistsError as error:
        raise ValueError(f"it holds {path[:200]!r} twice") from error
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ValueError(f"{path[:200]!r} lies below something that is not a directory") from error
    if member.type != "symlink":
        os.chmod(name, mode & ~(stat.S_ISUID | stat.S_ISGID), dir_fd=parent)
    if member.type != "fifo":
        os.utime(name, ns=(member.mtime_ns,) * 2, dir_fd=parent, follow_symlinks=False)
