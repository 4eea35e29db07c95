"""Small facts that stay on this machine: no export may carry them, and no import bring them."""

import os
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from moorage.core.errors import StoreError

T = TypeVar("T")


class _Stored(Struct, Generic[T]):
    version: int
    entries: dict[str, T]


class LocalNotes(Generic[T]):
    """A JSON file that only the user can read. If it is lost or damaged, it counts as empty."""

    def __init__(self, scratch: str, name: str, kind: type[T]) -> None:
        self._path = os.path.join(scratch, f"{name}.json")
        self._kind = kind

    def read(self) -> dict[str, T]:
        try:
            with open(self._path, "rb") as file:
                stored = msgspec.json.decode(file.read(), type=_Stored[object])
            return {key: msgspec.convert(each, self._kind) for key, each in stored.entries.items()}
        except (OSError, msgspec.DecodeError):
            return {}

    def write(self, entries: dict[str, T]) -> None:
        """Needs the lease."""
        draft = f"{self._path}.new"
        try:
            os.makedirs(os.path.dirname(draft), 0o700, exist_ok=True)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(msgspec.json.encode(_Stored(1, entries)))
            os.replace(draft, self._path)
        except OSError as error:
            raise StoreError(f"Could not write {self._path}: {error.strerror}.") from error
