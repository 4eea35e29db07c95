"""Import and fork: building a workspace out of sight, then putting it in place in one move."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from moorage.core.catalog import Arrival
from moorage.core.errors import StoreError, UsageError
from moorage.core.progress import Meter, ProgressSink
from moorage.store import layout
from moorage.store.database import explained
from moorage.store.durable import sync_filesystem, sync_path
from moorage.store.manifest import new_manifest, write_manifest
from moorage.store.transfer.archive import ArchiveReader
from moorage.store.transfer.builder import build
from moorage.store.transfer.members import Member
from moorage.store.transfer.source import source_of
from moorage.store.tree import remove_tree


class ArchiveError(StoreError):
    code = "bad_archive"


def import_archive(home: Path, archive: Path, folder: Path | None, sink: ProgressSink) -> Arrival:
    if not (os.path.isfile(archive) and os.access(archive, os.R_OK)):
        raise UsageError(f"{archive} is not a file that this user can read.")
    meter = Meter("Importing", archive.stat().st_size, sink)
    try:
        with archive.open("rb") as file, _Landing(home, folder, "imported") as landing:
            arrival = landing.receive(ArchiveReader(file, meter), None)
    except ValueError as error:
        raise ArchiveError(
            f"Cannot import {archive.name}: {error}.",
            "Nothing was created. Use the file just as a Moorage of this version exported it.",
        ) from error
    meter.finish()
    return arrival


def fork(
    home: Path, directory: Path, turn: str | None, folder: Path | None, sink: ProgressSink
) -> Arrival:
    try:
        with (
            _Landing(home, folder, "fork") as landing,
            source_of(directory, turn, [landing.folder or landing.files, landing.files]) as source,
        ):
            meter = Meter("Copying", source.size(), sink)
            members = (replace(m, chunks=_metered(m.chunks, meter)) for m in source.members())
            arrival = landing.receive(members, source.manifest.imported)
    except ValueError as error:
        raise StoreError(f"Cannot fork: {error}.", "Run `moorage fsck`.") from error
    meter.finish()
    return replace(arrival, notes=source.notes)


def _metered(chunks: Iterable[bytes], meter: Meter) -> Iterator[bytes]:
    for chunk in chunks:
        meter.add(len(chunk))
        yield chunk


class _Landing:
    """The two hidden directories in which a workspace is built. Whatever is left is removed."""

    def __init__(self, home: Path, folder: Path | None, name: str) -> None:
        self._home = home
        self.folder = folder and _checked_target(folder, home)
        self._manifest = new_manifest(self.folder, "" if folder else name)
        self._state = home / "workspaces" / f"{layout.INCOMING}{self._manifest.id}"
        self.files = self._state / "files"
        if self.folder:
            # Beside the folder or inside it, so that the last move stays on one filesystem.
            beside = self.folder if self.folder.exists() else self.folder.parent
            self.files = beside / f".moorage{self._state.name}"
        self._cleanup = ExitStack()

    def __enter__(self) -> "_Landing":
        with explained(self.files.parent), ExitStack() as cleanup:
            cleanup.callback(remove_tree, self._state)
            layout.make_directory(self._state)
            cleanup.enter_context(_parents(self.files))
            cleanup.callback(remove_tree, self.files)
            self.files.mkdir()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def receive(self, members: Iterable[Member], imported: Mapping[str, int] | None) -> Arrival:
        """`imported` is a fork's inheritance. Without it, every event counts as imported."""
        with explained(self.folder or self._state):
            built = build(members, self._state, self.files)
            last_seqs = built.replay.last_seqs
            untrusted = last_seqs if imported is None else imported
            manifest = replace(
                self._manifest,
                version=built.header.version,
                created_at=built.header.created_at
                if imported is None
                else self._manifest.created_at,
                expired_before=built.header.expired_before,
                imported={
                    s: min(seq, last_seqs[s]) for s, seq in untrusted.items() if s in last_seqs
                },
                folder_only=built.replay.has_outside_root,
            )
            write_manifest(self._state, manifest, built.header.manifest)
            sync_filesystem(str(self.files))
            directory = layout.directory_of(manifest, self._home)
            layout.set_aside(directory)
            self._state.rename(directory)
            try:
                self._move_files()
            except OSError:
                directory.rename(self._state)
                raise
            sync_path(directory.parent)
        is_loose = any(session.mode == "trust" for session in built.replay.sessions.values())
        notes = ["Imported sessions in trust mode go on in auto mode, until you choose otherwise."]
        return Arrival(layout.describe(directory, manifest), notes if is_loose else [])

    def _move_files(self) -> None:
        if self.folder is None:
            return
        if self.files.parent != self.folder:
            self.files.rename(
                self.folder
            )  # This fails if the folder has appeared and is not empty.
        elif os.listdir(self.folder) != [self.files.name]:
            raise FileExistsError(f"something else has written to {self.folder}")
        else:
            # The folder itself stays, since a shell may be standing in it.
            for child in list(self.files.iterdir()):
                _move(child, self.folder / child.name)
        sync_path(self.files.parent)


def _move(source: Path, target: Path) -> None:
    try:
        source.rename(target)
    except PermissionError:  # Moving a directory writes to its `..` entry.
        mode = source.stat().st_mode
        source.chmod(0o700)
        source.rename(target).chmod(mode)


def _checked_target(folder: Path, home: Path) -> Path:
    real = Path(os.path.realpath(folder))
    if os.path.lexists(folder) and not (
        os.access(real, os.R_OK) and real.is_dir() and not os.listdir(real)
    ):
        raise UsageError(f"{folder} exists and is not an empty folder.", "Name a new one.")
    layout.check_apart(real, home)
    return real


@contextmanager
def _parents(path: Path) -> Iterator[None]:
    """Make the missing parents of `path`, and afterwards remove those that stayed empty."""
    missing = [parent for parent in path.parents if not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for parent in missing:
                parent.rmdir()
