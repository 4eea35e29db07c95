"""Content, named by its SHA-256 digest."""

import hashlib
from typing import Protocol


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class BlobWriter(Protocol):
    """Takes content for a coming commit. It blocks, and may be used from one worker thread."""

    def put(self, data: bytes) -> str:
        """Keep `data` and return its digest."""

    def put_file(self, descriptor: int) -> tuple[str, int]:
        """Keep a whole open file, in bounded memory, and return its digest and size."""
