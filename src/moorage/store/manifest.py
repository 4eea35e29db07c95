"""`manifest.json`: what a workspace directory is, and where its files are."""

import json
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.core.atomic_write import write_private
from moorage.core.errors import StateError, StoreError
from moorage.core.records import new_id, timestamp

FORMAT = "moorage-workspace"
MAJOR = 2
MINOR = 0
_FILE_NAME = "manifest.json"


class Version(Struct, frozen=True):
    major: int
    minor: int


class _Identity(Struct, frozen=True):
    """The part that every version, past and future, has in common."""

    format: str
    version: Version


class Manifest(_Identity, frozen=True):
    """`folder` is the attached folder. Without one, the workspace owns its `files/`.

    `imported` gives, for each session that came from an archive, its last imported `seq`. With
    `folder_only` there is no git root: the history speaks of one that stayed on another machine.

    `migrated_through` is the time of the last event that was stored in format 1. `collected_at` is
    when old content was last dropped, and `uncounted` how many of the history's bytes did not then
    count against the budget.

    `git_links` are the places outside the folder that its repository named when the user first
    opened it, and so before any command could. It is `None` for a workspace that began otherwise.
    """

    id: str
    created_at: str
    folder: str | None
    name: str = ""
    expired_before: str = ""
    imported: dict[str, int] = {}
    folder_only: bool = False
    migrated_through: str = ""
    collected_at: str = ""
    uncounted: int = 0
    git_links: tuple[str, ...] | None = None


def read_manifest(directory: Path) -> Manifest | None:
    path = directory / _FILE_NAME
    try:
        return decode_manifest(path.read_bytes(), str(directory))
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise StoreError(
            f"{path} is not a workspace manifest: {error}.",
            f"Restore it from a backup, or move {directory} away to start a new history.",
        ) from error


def decode_manifest(data: bytes, place: str) -> Manifest:
    """Raises `ValueError` for what is not a manifest."""
    # `json`, unlike msgspec, carries the lone surrogates of a folder name that is not UTF-8.
    document = json.loads(data)
    identity = msgspec.convert(document, _Identity)
    if identity.format != FORMAT:
        raise ValueError(f"its format is {identity.format!r}")
    if identity.version.major > MAJOR:
        raise StoreError(
            f"The workspace in {place} has format {identity.version.major}, and this "
            f"Moorage reads format {MAJOR}.",
            "Upgrade Moorage to open it. Nothing was changed.",
        )
    return msgspec.convert(document, Manifest)


def encode_manifest(manifest: Manifest, unknown: Mapping[str, object]) -> bytes:
    return json.dumps({**unknown, **msgspec.to_builtins(manifest)}, indent=2).encode() + b"\n"


def new_manifest(folder: Path | None, name: str) -> Manifest:
    version = Version(MAJOR, MINOR)
    return Manifest(
        FORMAT, version, new_id("w"), timestamp(), str(folder) if folder else None, name
    )


def migrated(manifest: Manifest, last_event_at: str) -> Manifest:
    """Format 2 reads all that format 1 stored, so no content has to be rewritten."""
    if manifest.version.major == MAJOR:
        return manifest
    return replace(manifest, version=Version(MAJOR, MINOR), migrated_through=last_event_at)


def unknown_in(data: bytes) -> dict[str, object]:
    """What a later minor version has added to a manifest."""
    return {k: v for k, v in json.loads(data).items() if k not in Manifest.__struct_fields__}


def unknown_members(directory: Path) -> dict[str, object]:
    path = directory / _FILE_NAME
    return unknown_in(path.read_bytes()) if path.exists() else {}


def write_manifest(
    directory: Path, manifest: Manifest, unknown: Mapping[str, object] | None = None
) -> None:
    kept = unknown_members(directory) if unknown is None else unknown
    write_private(directory / _FILE_NAME, encode_manifest(manifest, kept))


def moved_workspace() -> StateError:
    return StateError(
        "This workspace has been moved or removed since it was opened.", "Open it again."
    )
