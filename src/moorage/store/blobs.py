"""What every store's blobs have in common."""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import BinaryIO, Protocol

from moorage.core.errors import NotFoundError

INLINE_LIMIT = 64 * 1024
"""A blob of up to this size is a row in the database."""

_CHUNK = 1024 * 1024
_DIGEST = re.compile("[0-9a-f]{64}")
_REFERENCE = re.compile(rb'"digest": ?"([0-9a-f]{64})"')


class BlobSource(Protocol):
    """Its calls block. `open` and `read` raise `NotFoundError` for a blob that is not stored."""

    def open(self, digest: str) -> BinaryIO: ...

    def read(self, digest: str) -> bytes: ...

    def can_restore(self, digest: str) -> bool:
        """Whether a file may be put back from this blob."""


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


def chunks_of(descriptor: int) -> Iterator[bytes]:
    offset = 0
    while chunk := os.pread(descriptor, _CHUNK, offset):
        offset += len(chunk)
        yield chunk


def digest_of_file(descriptor: int) -> tuple[str, int]:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks_of(descriptor):
        digest.update(chunk)
        size += len(chunk)
    return digest.hexdigest(), size
