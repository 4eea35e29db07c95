"""The rows that content is kept as, and what each database has to do with them."""

import os
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from moorage.core.omissions import Omission

_CHUNK_PREFIX = "c-"
_LISTED = struct.Struct(">32sI")  # A chunk's hash and its size.


class Row(NamedTuple):
    """A blob or a chunk of `size` bytes, stored as `length` bytes: `data`, or a part of `pack`.

    Format 1 kept each large blob `raw`, as the whole of a pack.
    """

    name: str
    size: int
    encoding: Literal["raw", "zstd", "chunks"]
    length: int
    data: bytes | None
    pack: str | None = None
    start: int = 0

    @property
    def is_chunk(self) -> bool:
        return self.name.startswith(_CHUNK_PREFIX)

    @property
    def is_whole_pack(self) -> bool:
        return self.pack is not None and not self.is_chunk

    def chunks(self) -> Iterator[tuple[str, int]]:
        """The name and the size of each chunk that it lists."""
        listing = (self.data or b"") if self.encoding == "chunks" else b""
        whole = listing[: len(listing) - len(listing) % _LISTED.size]
        return ((chunk_name(hashed), size) for hashed, size in _LISTED.iter_unpack(whole))


def chunk_name(hashed: bytes) -> str:
    return _CHUNK_PREFIX + hashed.hex()


def listing_row(digest: str, chunks: Sequence[tuple[bytes, int]]) -> Row:
    data = b"".join(_LISTED.pack(*chunk) for chunk in chunks)
    return Row(digest, sum(size for _, size in chunks), "chunks", len(data), data)


def new_pack_name(size: int) -> str:
    """No name is used twice, so `gc` cannot delete a pack that has just been written again."""
    return f"{os.urandom(12).hex()}-{size}"


def size_of_pack(name: str) -> int:
    return int(name.rpartition("-")[2])


class ContentTable(Protocol):
    """One workspace's rows and packs. Every call blocks."""

    def storing(self) -> AbstractContextManager[object]:
        """Within this, `gc` takes no row that was claimed, and no pack that was written."""

    def find(self, names: Collection[str]) -> dict[str, Row]: ...

    def claim(self, names: Collection[str]) -> set[str]:
        """Those that are stored already. A coming commit may rely on them."""

    def add(self, rows: Sequence[Row], *, replace: bool = False) -> None:
        """Store all or none. With `replace` they are durable at once, and else with a commit."""

    def remove(self, names: Collection[str]) -> int:
        """Return how many went. One that a coming commit may rely on stays."""

    def inventory(self) -> Iterable[Row]:
        """Every row. Only one that lists chunks has its `data`."""

    def write_pack(self, data: bytes) -> str:
        """Store it durably, and return its name. Any thread may call this."""

    def read_pack(self, pack: str, start: int, end: int) -> bytes:
        """Raises `FileNotFoundError` for a missing one."""

    def delete_pack(self, pack: str) -> None: ...

    def abandoned_packs(self) -> set[str]:
        """Those that no writer is still to add rows for. Rows may name them already."""

    def omissions(self, digest: str | None = None) -> list[Omission]:
        """Those of one blob, or all."""

    def add_omissions(self, omissions: Sequence[Omission]) -> None: ...

    def remove_omissions(self, digests: Collection[str]) -> None: ...

    def size(self) -> int:
        """The bytes that the whole history takes, with its log."""
