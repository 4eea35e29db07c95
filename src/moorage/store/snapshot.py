"""A whole workspace as it is at one moment, for export, fork and fsck. Everything blocks."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from moorage.core.effects import Entry, Root
from moorage.core.events import Event
from moorage.core.records import SessionInfo, TurnInfo
from moorage.core.store import JournalEntry
from moorage.store.blobs import BlobSource
from moorage.store.manifest import Manifest
from moorage.store.replay import EventRow, JournalRow

END = 1 << 62


class StoredRecords(Protocol):
    def sessions(self, limit: int | None) -> list[SessionInfo]: ...

    def turns(
        self, session: str | None, states: Collection[str] | None, limit: int | None
    ) -> list[TurnInfo]: ...

    def pending_approvals(self) -> list[Event]: ...

    def unapplied(self) -> list[JournalEntry]: ...


class Snapshot(Protocol):
    """`through` counts events across all sessions, in the order in which they were stored."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def unknown_members(self) -> dict[str, object]: ...

    @property
    def roots(self) -> tuple[Root, ...]:
        """Where the files are, unless they are `stored_files`."""

    @property
    def spool(self) -> Path | None:
        """Where to put temporary files, if not in the usual place."""

    @property
    def records(self) -> StoredRecords: ...

    @property
    def blobs(self) -> BlobSource: ...

    def events(self, through: int = END) -> Iterator[EventRow]: ...

    def journal(self, after: int = 0, through: int = END) -> Iterator[JournalRow]: ...

    def end_of(self, turn: str) -> tuple[int, str] | None:
        """The number and the time of a turn's last event."""

    def stored_files(self) -> Mapping[bytes, Entry]: ...

    def needed_blobs(self, since: str, through: int = END) -> set[str]:
        """Those named by an event from `since` on, or by a turn that has not ended."""

    def stored_blobs(self) -> dict[str, int]:
        """The size of each."""

    def own_problems(self) -> Iterator[str]:
        """What only this kind of store can find wrong."""
