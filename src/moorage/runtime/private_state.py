"""State such as grants and secrets, which is kept with a workspace but never exported."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from moorage.core.documents import DocumentStore

T = TypeVar("T")


class _Stored(Struct, Generic[T]):
    version: int
    entries: dict[str, T]


class PrivateState(Generic[T]):
    """One document. If it is lost or damaged, it counts as empty."""

    def __init__(
        self, documents: DocumentStore, name: str, kind: type[T], *, secret: bool = False
    ) -> None:
        self._documents = documents
        self._name = f"{name}.json"
        self._kind = kind
        self._is_secret = secret

    def read(self) -> dict[str, T]:
        try:
            stored = msgspec.json.decode(self._documents.read(self._name), type=_Stored[object])
            return {key: msgspec.convert(each, self._kind) for key, each in stored.entries.items()}
        except msgspec.DecodeError:
            return {}

    def write(self, entries: dict[str, T]) -> None:
        """Needs the lease, or else use `changing`."""
        content = msgspec.json.encode(_Stored(1, entries))
        self._documents.write(self._name, content, secret=self._is_secret)

    @contextmanager
    def changing(self) -> Iterator[dict[str, T]]:
        with self._documents.locked(self._name):
            yield (entries := self.read())
            self.write(entries)
