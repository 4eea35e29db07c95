"""The parts of a workspace in transit, in the order in which they come."""

from collections.abc import Iterable

from msgspec import Struct

from moorage.core.effects import EntryType
from moorage.store.manifest import Version

FORMAT = "moorage-export"
HEADER = b"moorage.json"
EVENTS = b"events.jsonl"
JOURNAL = b"journal.jsonl"
OMISSIONS = b"omissions.jsonl"
BLOBS = b"blobs/"
DELTAS = b"deltas/"
FILES = b"files/"

CHUNK = 1 << 20


class Header(Struct, frozen=True):
    """It names no machine, folder or workspace ID, so that an import exports the same bytes."""

    format: str
    version: Version
    created_at: str = ""
    expired_before: str = ""
    manifest: dict[str, object] = {}
    """Members of the manifest that a later minor version added."""
    migrated_through: str = ""


class Member(Struct, frozen=True):
    """`chunks` are a file's `size` bytes. Read them before asking for the next member."""

    name: bytes
    type: EntryType = "file"
    mode: int = 0o600
    mtime_ns: int = 0
    size: int = 0
    chunks: Iterable[bytes] = ()
    target: bytes = b""
