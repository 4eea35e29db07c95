"""Small named documents that no export carries: settings, grants and secrets."""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from moorage.core.atomic_write import write_private
from moorage.core.errors import StoreError


class DocumentStore(Protocol):
    """Every call blocks briefly, and may raise `StoreError`."""

    def place_of(self, name: str) -> str:
        """Where a person would look for the document."""

    def read(self, name: str) -> bytes:
        """Empty if there is no such document."""

    def write(self, name: str, content: bytes, *, secret: bool = False) -> None:
        """All at once and durably. A `secret` is kept from others as well as can be."""

    def locked(self, name: str) -> AbstractContextManager[None]:
        """Keep out whoever else wants to read the document in order to change it."""


class FolderDocuments:
    """Each document is a file that only its owner can read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def place_of(self, name: str) -> str:
        return str(self._folder / name)

    def read(self, name: str) -> bytes:
        try:
            return (self._folder / name).read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise StoreError(f"Cannot read {self.place_of(name)}: {error.strerror}.") from None

    def write(self, name: str, content: bytes, *, secret: bool = False) -> None:
        with self._writing(name):
            write_private(self._folder / name, content)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        with self._writing(name), open((self._folder / name).with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise StoreError(f"Cannot write {self.place_of(name)}: {error.strerror}.") from None
