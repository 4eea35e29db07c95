"""The row that says what a workspace is, and how an attached folder finds it. Everything blocks."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress

from moorage.core.catalog import WorkspaceInfo
from moorage.core.errors import NotFoundError, StoreError
from moorage.core.text import inert_line, valid_text
from moorage.store.manifest import (
    MAJOR,
    Manifest,
    decode_manifest,
    encode_manifest,
    migrated,
    unknown_in,
)
from moorage.store.postgres.database import Database
from moorage.store.postgres.queries import Queries


def place_of(folder: str) -> bytes | None:
    """Two machines may have different folders at one path, which their inodes tell apart."""
    try:
        return hashlib.sha256(b"%d %s" % (os.stat(folder).st_ino, os.fsencode(folder))).digest()
    except OSError:
        return None


def decoded(document: bytes) -> Manifest:
    try:
        return decode_manifest(document, "this cluster")
    except ValueError as error:
        raise StoreError(f"A workspace's manifest is damaged: {error}.", "Restore it.") from error


def describe(manifest: Manifest, place: bytes | None) -> WorkspaceInfo:
    folder = manifest.folder
    return WorkspaceInfo(
        id=manifest.id,
        name=valid_text(manifest.name or os.path.basename(folder or "")),
        folder=folder and valid_text(folder),
        created_at=manifest.created_at,
        detached=folder is not None and (place is None or place != place_of(folder)),
    )


def stored_manifest(database: Database, id: str) -> bytes:
    for (document,) in database.rows("SELECT manifest FROM workspaces WHERE id = %s", id):
        return bytes(document)
    raise no_such_workspace(id)


def add_workspace(
    database: Database, manifest: Manifest, place: bytes | None, unknown: Mapping[str, object]
) -> None:
    """This does nothing if the ID or the place is taken."""
    query = """WITH added AS (
            INSERT INTO workspaces VALUES (%s, %s, %s) ON CONFLICT DO NOTHING RETURNING id),
        counted AS (INSERT INTO event_counts SELECT id FROM added)
        INSERT INTO leases (workspace) SELECT id FROM added"""
    database.rows(query, manifest.id, place, encode_manifest(manifest, unknown))


def save_manifest(database: Database, manifest: Manifest) -> None:
    document = encode_manifest(manifest, unknown_in(stored_manifest(database, manifest.id)))
    database.rows("UPDATE workspaces SET manifest = %s WHERE id = %s", document, manifest.id)


def migrate_manifests(database: Database) -> None:
    for id, document in database.rows("SELECT id, manifest FROM workspaces"):
        with suppress(StoreError):  # One damaged workspace must not hold up the rest.
            if (manifest := decoded(document)).version.major < MAJOR:
                save_manifest(database, migrated(manifest, Queries(database, id).last_event_at()))


def take_place(database: Database, id: str, place: bytes | None) -> None:
    """The history of an earlier folder in that place is kept, as a detached workspace."""
    database.rows("UPDATE workspaces SET place = NULL WHERE place = %s", place)
    database.rows("UPDATE workspaces SET place = %s WHERE id = %s", place, id)


def no_such_workspace(id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no workspace {inert_line(id)}.", "`moorage workspaces` lists them."
    )
