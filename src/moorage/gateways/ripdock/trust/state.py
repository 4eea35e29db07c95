"""The state that every process of one Runtime must share. It is secret: it holds session IDs."""

import hashlib
import math
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import msgspec

from moorage.gateways.ripdock.trust.devices import Device

T = TypeVar("T")


class TrustStore(Protocol):
    """Each call is atomic and durable. Notes are short values that vanish at `until`."""

    async def device(self, id: str) -> Device | None: ...

    async def devices(self) -> list[Device]: ...

    async def change(self, id: str, how: Callable[[Device | None], Device | None]) -> Device | None:
        """Store what `how` makes of the record. `None` removes it; an exception changes nothing."""

    async def changes(self, after: int) -> tuple[int, list[str]]:
        """Wait for changes past a revision, by any process: the newest revision, and the IDs."""

    async def put(self, kind: str, key: str, value: str, until: float, *, replace: bool) -> bool:
        """Whether it was stored."""

    async def get(self, kind: str, key: str) -> str | None: ...

    async def take(self, kind: str, key: str) -> str | None:
        """Remove a note. Of several callers, one gets it."""

    async def values(self, kind: str) -> list[str]:
        """Oldest first."""

    async def close(self) -> None: ...


class Notes(Generic[T]):
    """One kind of note, with its type. Keys are stored as hashes, as many are secrets."""

    def __init__(self, store: TrustStore, kind: str, shape: type[T]) -> None:
        self._store = store
        self._kind = kind
        self._decode = msgspec.json.Decoder(shape).decode

    async def add(self, key: str, value: T, until: float = math.inf) -> bool:
        """Whether the key was free."""
        text = msgspec.json.encode(value).decode()
        return await self._store.put(self._kind, _hashed(key), text, until, replace=False)

    async def set(self, key: str, value: T, until: float = math.inf) -> None:
        text = msgspec.json.encode(value).decode()
        await self._store.put(self._kind, _hashed(key), text, until, replace=True)

    async def get(self, key: str) -> T | None:
        text = await self._store.get(self._kind, _hashed(key))
        return None if text is None else self._decode(text)

    async def take(self, key: str) -> T | None:
        text = await self._store.take(self._kind, _hashed(key))
        return None if text is None else self._decode(text)

    async def values(self) -> list[T]:
        return [self._decode(text) for text in await self._store.values(self._kind)]


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
