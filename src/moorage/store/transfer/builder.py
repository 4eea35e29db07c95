"""Making a workspace out of members that nobody vouches for. Raises `ValueError` for a bad one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.core.effects import FOLDER, GIT, is_plain_path
from moorage.core.omissions import Omission
from moorage.store.blobs import is_digest
from moorage.store.content.writing import Batch
from moorage.store.manifest import MAJOR, Manifest, migrated
from moorage.store.queries import END, Queries
from moorage.store.replay import EventRow, JournalRow, Replay
from moorage.store.snapshot import needed_blobs
from moorage.store.transfer import members as names
from moorage.store.transfer.deltas import expanded
from moorage.store.transfer.members import Header, Member

T = TypeVar("T")

TRUST_NOTE = "Imported sessions in trust mode go on in auto mode, until you choose otherwise."
_LONGEST_LINE = 256 << 20
_LONGEST_PATH = 1 << 16


class Destination(Protocol):
    """An empty workspace in some database. It is given only rows that have been checked."""

    @property
    def log(self) -> Queries: ...

    @property
    def batch(self) -> Batch: ...

    def add_events(self, rows: Iterable[EventRow]) -> None: ...

    def add_journal(self, rows: Iterable[JournalRow]) -> None: ...

    def add_records(self, replay: Replay) -> None: ...


class Built(Struct, frozen=True):
    header: Header
    replay: Replay
    last_event_at: str

    @property
    def notes(self) -> list[str]:
        is_loose = any(session.mode == "trust" for session in self.replay.sessions.values())
        return [TRUST_NOTE] if is_loose else []

    def manifest(self, blank: Manifest, inherited: Mapping[str, int] | None) -> Manifest:
        """`inherited` is a fork's `imported`. Without it, every event counts as imported."""
        last_seqs = self.replay.last_seqs
        untrusted = last_seqs if inherited is None else inherited
        manifest = replace(
            blank,
            version=self.header.version,
            created_at=self.header.created_at if inherited is None else blank.created_at,
            expired_before=self.header.expired_before,
            imported={s: min(seq, last_seqs[s]) for s, seq in untrusted.items() if s in last_seqs},
            folder_only=self.replay.has_outside_root,
            migrated_through=self.header.migrated_through,
        )
        return migrated(manifest, self.last_event_at)


def build(
    members: Iterable[Member], destination: Destination, place: Callable[[bytes, Member], None]
) -> Built:
    """`place` is given each of the folder's members, with its path."""
    stream = iter(members)
    header = _header(_named(stream, names.HEADER))
    replay = _replayed(stream, destination)
    batch, missing = destination.batch, needed_blobs(destination.log, header.expired_before)
    for member in stream:
        if member.name.startswith(names.FILES):
            path = member.name.removeprefix(names.FILES)
            if not is_plain_path(path) or len(path) > _LONGEST_PATH:
                raise ValueError(f"{path[:200]!r} is not a plain path inside the folder")
            place(path, member)
        elif member.name == names.OMISSIONS and member.type == "file":
            omissions = [*_checked(_rows(member, Omission), _check_omission)]
            batch.blobs.table.add_omissions(omissions)
            missing -= {omission.digest for omission in omissions}
        elif member.name.startswith((names.BLOBS, names.DELTAS)) and member.type == "file":
            is_whole = member.name.startswith(names.BLOBS)
            content = (member.chunks, member.size) if is_whole else expanded(member, batch.blocks)
            missing.discard(digest := batch.put_blocks(*content)[0])
            if member.name.partition(b"/")[2] != digest.encode():
                raise ValueError(f"{member.name[:80]!r} does not match its digest")
        else:
            raise ValueError(f"it holds {member.name[:200]!r}, which is no part of one")
    if missing:
        raise ValueError(f"the blob {min(missing)} is missing")
    batch.flush()
    return Built(header, replay, destination.log.last_event_at())


def given_twice(path: bytes) -> ValueError:
    return ValueError(f"it holds {path[:200]!r} twice")


def without_parent(path: bytes) -> ValueError:
    return ValueError(f"{path[:200]!r} lies below something that is not a directory")


def _named(stream: Iterator[Member], name: bytes) -> Member:
    member = next(stream, None)
    if member is None or member.name != name or member.type != "file":
        raise ValueError(f"{name.decode()} is not in its place")
    return member


def _header(member: Member) -> Header:
    header = next(_rows(member, Header), None)
    if header is None or header.format != names.FORMAT:
        raise ValueError("it is not a Moorage export")
    if not 1 <= header.version.major <= MAJOR:
        raise ValueError(
            f"it has format {header.version.major}, and this Moorage reads formats 1 to {MAJOR}"
        )
    return header


def _check_omission(omission: Omission) -> None:
    is_placed = is_plain_path(omission.path) and omission.root in (FOLDER, GIT)
    is_nowhere = (omission.root, omission.path) == ("", b"")
    if not (is_digest(omission.digest) and 0 <= omission.size < END and (is_placed or is_nowhere)):
        raise ValueError(f"{names.OMISSIONS.decode()} has a malformed line")


def _rows(member: Member, kind: type[T]) -> Iterator[T]:
    decoder, rest = msgspec.json.Decoder(kind), bytearray()
    try:
        for chunk in member.chunks:
            *ends, unfinished = chunk.split(b"\n")
            if len(rest) + len(ends[0] if ends else unfinished) > _LONGEST_LINE:
                raise ValueError(f"{member.name.decode()} has a line longer than 256 MiB")
            for end in ends:
                yield decoder.decode(bytes(rest) + end)
                rest.clear()
            rest += unfinished
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{member.name.decode()} is damaged ({error})") from error
    if rest:
        raise ValueError(f"{member.name.decode()} ends inside a line")


def _replayed(stream: Iterator[Member], destination: Destination) -> Replay:
    replay = Replay()
    destination.add_events(
        _checked(_rows(_named(stream, names.EVENTS), EventRow), replay.add_event)
    )
    for problem in replay.unpaired():
        raise ValueError(problem)
    entries = _rows(_named(stream, names.JOURNAL), JournalRow)
    destination.add_journal(_checked(entries, replay.add_journal_entry))
    destination.add_records(replay)
    return replay


def _checked(rows: Iterable[T], check: Callable[[T], object]) -> Iterator[T]:
    for row in rows:
        check(row)
        yield row
