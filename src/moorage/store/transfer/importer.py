"""Import and fork, alike for every store: all of a new workspace arrives, or none of it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from moorage.core.catalog import Arrival
from moorage.core.errors import StoreError, UsageError
from moorage.core.progress import Meter, ProgressSink
from moorage.store.snapshot import Snapshot
from moorage.store.transfer.archive import ArchiveReader
from moorage.store.transfer.builder import TRUST_NOTE
from moorage.store.transfer.members import Member
from moorage.store.transfer.source import source_of


class ArchiveError(StoreError):
    code = "bad_archive"


class Staging(Protocol):
    @property
    def places(self) -> list[Path]:
        """The folders that it writes to, which a fork must not copy."""

    def receive(self, members: Iterable[Member], inherited: Mapping[str, int] | None) -> Arrival:
        """Raises `ValueError` for a bad member. See `Built.manifest` for `inherited`."""


def import_archive(
    archive: Path, preparing: AbstractContextManager[Staging], sink: ProgressSink
) -> Arrival:
    if not (os.path.isfile(archive) and os.access(archive, os.R_OK)):
        raise UsageError(f"{archive} is not a file that this user can read.")
    meter = Meter("Importing", archive.stat().st_size, sink)
    try:
        with archive.open("rb") as file, preparing as staging:
            arrival = staging.receive(ArchiveReader(file, meter), None)
    except ValueError as error:
        raise ArchiveError(
            f"Cannot import {archive.name}: {error}.",
            "Nothing was created. Use the file just as a Moorage of this version exported it.",
        ) from error
    meter.finish()
    return arrival


def fork(
    taking: AbstractContextManager[Snapshot],
    turn: str | None,
    preparing: AbstractContextManager[Staging],
    sink: ProgressSink,
) -> Arrival:
    try:
        with (
            preparing as staging,
            taking as snapshot,
            source_of(snapshot, turn, staging.places) as source,
        ):
            meter = Meter("Copying", source.size(), sink)
            members = (replace(m, chunks=_metered(m.chunks, meter)) for m in source.members())
            arrival = staging.receive(members, source.manifest.imported)
    except ValueError as error:
        raise StoreError(f"Cannot fork: {error}.", "Run `moorage fsck`.") from error
    meter.finish()
    # A fork's sessions keep their modes.
    return replace(arrival, notes=[*source.notes, *(n for n in arrival.notes if n != TRUST_NOTE)])


def _metered(chunks: Iterable[bytes], meter: Meter) -> Iterator[bytes]:
    for chunk in chunks:
        meter.add(len(chunk))
        yield chunk
