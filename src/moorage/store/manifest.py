"""`manifest.json`: what a workspace directory is, and where its files are."""

import json
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from moorage.core.errors import StoreError
from moorage.store.durable import write_atomically

FORMAT = "moorage-workspace"
MAJOR = 1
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
    """`folder` is the attached folder. Without one, the workspace owns its `files/`."""

    id: str
    created_at: str
    folder: str | None


def read_manifest(directory: Path) -> Manifest | None:
    path = directory / _FILE_NAME
    try:
        # `json`, unlike msgspec, carries the lone surrogates of a folder name that is not UTF-8.
        document = json.loads(path.read_bytes())
        identity = msgspec.convert(document, _Identity)
        if identity.format != FORMAT:
            raise ValueError(f"its format is {identity.format!r}")
        if identity.version.major > MAJOR:
            raise StoreError(
                f"The workspace in {directory} has format {identity.version.major}, and this "
                f"Moorage reads format {MAJOR}.",
                "Upgrade Moorage to open it. Nothing was changed.",
            )
        return msgspec.convert(document, Manifest)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise StoreError(
            f"{path} is not a workspace manifest: {error}.",
            f"Restore it from a backup, or move {directory} away to start a new history.",
        ) from error


def write_manifest(directory: Path, manifest: Manifest) -> None:
    """Members that a later minor version added are kept."""
    path = directory / _FILE_NAME
    existing = json.loads(path.read_bytes()) if os.path.exists(path) else {}
    document = existing | msgspec.to_builtins(manifest)
    write_atomically(path, json.dumps(document, indent=2).encode() + b"\n")
