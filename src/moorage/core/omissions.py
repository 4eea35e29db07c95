"""Content that the log names, and that a store leaves out on purpose."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct


class Omission(Struct, frozen=True, order=True, gc=False):
    """A blob that need not be stored, and a file that held it when it was last seen.

    With no `path`, the blob was dropped and no file stands in for it.
    """

    digest: str
    size: int
    root: str = ""
    path: bytes = b""


class OmittingWriter(Protocol):
    """What a `BlobWriter` may also do, so that a file that is only moved need not be copied."""

    def measure(self, descriptor: int) -> tuple[str, int]:
        """The digest and the size of an open file, which is not kept."""

    def omit(self, omissions: Sequence[Omission]) -> None:
        """Until one of these blobs is stored, read it from a file that still holds it."""
