"""A bounded cache whose entries are held on leases."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from moorage.protocols.nnrp.errors import RefusedError
from moorage.protocols.nnrp.wire import CacheInvalidate, ErrorCode, InvalidateScope, LeaseScope
from moorage.protocols.nnrp.wire.layout import Bytes

_SESSION = (LeaseScope.SESSION, 0)


class CacheKey(NamedTuple):
    namespace: int
    high: int
    low: int


class CacheEntry(Struct):
    kind: int
    data: Bytes
    version: int
    expires_ms: int
    schema: tuple[int, int]
    dependencies: Mapping[CacheKey, int]
    """The version that each must still have."""
    owner: tuple[LeaseScope, int] = _SESSION
    """Whose lease it is: a scope, and an id within that."""


class Cache:
    """Refusals are `RefusedError`s with the cache's codes. A live lease is never evicted."""

    def __init__(self, max_entries: int, max_bytes: int) -> None:
        self._max_entries, self._max_bytes = max_entries, max_bytes
        self._entries: dict[CacheKey, CacheEntry] = {}
        self._bytes = 0
        self._version = 0

    def __contains__(self, key: CacheKey) -> bool:
        return key in self._entries

    def put(
        self,
        key: CacheKey,
        kind: int,
        data: Bytes,
        *,
        expires_ms: int,
        now_ms: int,
        schema: tuple[int, int] = (0, 0),
        depends_on: tuple[CacheKey, ...] = (),
        version: int | None = None,
        owner: tuple[LeaseScope, int] = _SESSION,
    ) -> CacheEntry:
        """A `version` of the caller's own must be higher than the one that it replaces."""
        old = self._entries.get(key)
        if old and version is not None and version <= old.version:
            raise RefusedError(ErrorCode.VERSION_MISMATCH, f"{key} is at version {old.version}.")
        dependencies = {other: self.get(other, now_ms).version for other in depends_on}
        if not self._fits(key, len(data)):
            for stale in [k for k, entry in self._entries.items() if entry.expires_ms <= now_ms]:
                self.release(stale)
        if not self._fits(key, len(data)):
            raise RefusedError(ErrorCode.LIMIT_EXCEEDED, "The cache is full.")
        self.release(key)
        version = self._version + 1 if version is None else version
        self._version = max(self._version, version)
        self._bytes += len(data)
        entry = CacheEntry(kind, data, version, expires_ms, schema, dependencies, owner)
        self._entries[key] = entry
        return entry

    def get(
        self,
        key: CacheKey,
        now_ms: int,
        *,
        version: int | None = None,
        schema: tuple[int, int] | None = None,
    ) -> CacheEntry:
        entry = self._entries.get(key)
        if entry is None:
            raise RefusedError(ErrorCode.CACHE_MISS, f"{key} is not in the cache.")
        if entry.expires_ms <= now_ms:
            raise RefusedError(ErrorCode.LEASE_EXPIRED, f"The lease on {key} has expired.")
        if version not in (None, entry.version):
            raise RefusedError(ErrorCode.VERSION_MISMATCH, f"{key} is at version {entry.version}.")
        if schema not in (None, entry.schema):
            raise RefusedError(ErrorCode.SCHEMA_MISMATCH, f"{key} has another schema.")
        if not self._has_dependencies(entry, now_ms):
            raise RefusedError(ErrorCode.DEPENDENCY_INVALID, f"A dependency of {key} has changed.")
        return entry

    def renew(self, key: CacheKey, *, expires_ms: int, now_ms: int) -> None:
        entry = self.get(key, now_ms)
        entry.expires_ms = max(entry.expires_ms, expires_ms)

    def release(self, key: CacheKey) -> None:
        if entry := self._entries.pop(key, None):
            self._bytes -= len(entry.data)

    def end_leases(self, scope: LeaseScope, owner_id: int) -> None:
        """Their owner has gone, so they count as expired."""
        for entry in self._entries.values():
            if entry.owner == (scope, owner_id):
                entry.expires_ms = 0

    def invalidate(self, request: CacheInvalidate) -> None:
        scope = request.invalidate_scope
        named = (request.cache_namespace, request.cache_key_hi, request.cache_key_lo)
        for key, entry in list(self._entries.items()):
            is_by_kind = scope == InvalidateScope.OBJECT_KIND
            identity = (key.namespace, entry.kind) if is_by_kind else key
            if identity[:scope] == named[:scope]:  # Each scope reads one more field.
                self.release(key)

    def _fits(self, key: CacheKey, size: int) -> bool:
        old = self._entries.get(key)
        count = len(self._entries) + (old is None)
        total = self._bytes + size - (len(old.data) if old else 0)
        return count <= self._max_entries and total <= self._max_bytes

    def _has_dependencies(self, entry: CacheEntry, now_ms: int) -> bool:
        unchecked, seen = list(entry.dependencies.items()), set()
        while unchecked:
            key, version = wanted = unchecked.pop()
            if wanted not in seen:
                seen.add(wanted)
                found = self._entries.get(key)
                if found is None or found.version != version or found.expires_ms <= now_ms:
                    return False
                unchecked += found.dependencies.items()
        return True
