"""Writing a workspace to an archive, whole or not at all."""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from moorage.core.errors import StoreError, UsageError
from moorage.core.maintenance import ExportReport
from moorage.core.progress import Meter, ProgressSink
from moorage.store.durable import sync_path
from moorage.store.snapshot import Snapshot
from moorage.store.transfer.archive import is_archive, write_archive
from moorage.store.transfer.source import source_of


def export(
    taking: AbstractContextManager[Snapshot], archive: Path, on_progress: ProgressSink
) -> ExportReport:
    archive = Path(os.path.realpath(archive))
    _check_replaceable(archive)
    temporary = archive.with_name(f".moorage-export-{os.urandom(4).hex()}.tmp")
    with taking as snapshot, source_of(snapshot, None, [archive, temporary]) as source:
        meter = Meter("Exporting", source.size(), on_progress)
        try:
            # Private, since it holds the whole history, deleted files included.
            with open(
                os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
            ) as file:
                digest = write_archive(source.members(meter), file, meter)
            sync_path(temporary)
            temporary.replace(archive)
            sync_path(archive.parent)
        except OSError as error:
            raise StoreError(
                f"Could not export to {archive}: {error.strerror}.",
                "Check that there is room, and that this user may write there.",
            ) from error
        finally:
            temporary.unlink(missing_ok=True)
        meter.finish()
        return ExportReport(archive.stat().st_size, digest, source.notes)


def _check_replaceable(archive: Path) -> None:
    if not os.path.isdir(archive.parent):
        raise UsageError(f"The folder {archive.parent} does not exist.", "Create it first.")
    if not os.path.exists(archive):
        return
    if archive.is_file() and os.access(archive, os.R_OK):
        with archive.open("rb") as file:
            if not (start := file.read(512)) or is_archive(start):
                return
    raise UsageError(f"{archive} exists, and is not an earlier export.", "Name another file.")
