"""What every store's blobs have in common."""

import hashlib
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import BinaryIO, Protocol

from moorage.core.errors import NotFoundError

INLINE_LIMIT = 64 * 1024
"""A blob of up to this size is one row in the database."""

BLOCK = 4 << 20
"""How much of a large blob is handled at a time."""

_CHUNK = 1024 * 1024
_DIGEST = re.compile("[0-9a-f]{64}")
_REFERENCE = re.compile(rb'"digest": ?"([0-9a-f]{64})"')


class BlobSource(Protocol):
    """Its calls block. `open` and `read` raise `NotFoundError` for a blob that is not stored."""

    def open(self, digest: str) -> BinaryIO: ...

    def read(self, digest: str) -> bytes: ...

    def can_restore(self, digest: str) -> bool:
        """Whether a file may be put back from this blob."""


class WithHeld:
    """A `BlobSource` that also has the blobs that a coming commit will store."""

    def __init__(self, stored: BlobSource, held: Mapping[str, bytes]) -> None:
        self._stored = stored
        self._held = held

    def open(self, digest: str) -> BinaryIO:
        return io.BytesIO(self._held[digest]) if digest in self._held else self._stored.open(digest)

    def read(self, digest: str) -> bytes:
        return self._held[digest] if digest in self._held else self._stored.read(digest)

    def can_restore(self, digest: str) -> bool:
        return digest in self._held or self._stored.can_restore(digest)


def not_stored(digest: str) -> NotFoundError:
    return NotFoundError(f"The content {digest[:12]} is not in this workspace's history.")


def is_sound(blobs: BlobSource, digest: str) -> bool:
    """Whether the blob is there and still has its digest. This reads all of it."""
    found = hashlib.sha256()
    try:
        with blobs.open(digest) as blob:
            while chunk := blob.read(_CHUNK):
                found.update(chunk)
    except NotFoundError:
        return False
    return found.hexdigest() == digest


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


def digests_in(document: bytes) -> set[str]:
    """The blobs that an event's JSON names. Inside a string, the quotes would be escaped."""
    return {digest.decode() for digest in _REFERENCE.findall(document)}


def chunks_of(descriptor: int, limit: int = sys.maxsize, block: int = _CHUNK) -> Iterator[bytes]:
    offset = 0
    while chunk := os.pread(descriptor, min(block, limit - offset), offset):
        offset += len(chunk)
        yield chunk


def digest_of_file(descriptor: int, limit: int = sys.maxsize) -> tuple[str, int]:
    """The digest and the size of a file, or of its first `limit` bytes."""
    digest, size = hashlib.sha256(), 0
    for chunk in chunks_of(descriptor, limit):
        digest.update(chunk)
        size += len(chunk)
    return digest.hexdigest(), size
