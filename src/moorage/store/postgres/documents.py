"""Documents that every machine of a cluster sees. Secret ones are sealed with AES-256-GCM."""

import hmac
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from moorage.core.errors import StoreError, UsageError
from moorage.store.postgres.database import Database

_PLAIN, _SEALED, _AWAITS_A_KEY = b"\0", b"\1", b"\2"
_NONCE_END = 13


class PostgresDocuments:
    """See `DocumentStore`. `owner` is a workspace's ID, or empty for the whole cluster.

    With no key, a secret is refused if it `must_seal`, and is otherwise stored as it is.
    """

    def __init__(self, database: Database, owner: str = "", *, must_seal: bool = False) -> None:
        self._database = database
        self._owner = owner
        self._must_seal = must_seal
        self._keys = [
            hmac.digest(key.encode(errors="replace"), b"moorage documents 1", "sha256")
            for key in database.config.keys
        ]

    def place_of(self, name: str) -> str:
        return f"the cluster's {name}"

    def read(self, name: str) -> bytes:
        if (content := self._opened(name, self._stored(name))) is not None:
            return content
        raise StoreError(
            f"Cannot read {self.place_of(name)}: it is sealed with a key that this process lacks.",
            "Give every node the same MOORAGE_KEY.",
        )

    def write(self, name: str, content: bytes, *, secret: bool = False) -> None:
        if secret and self._must_seal and not self._keys:
            raise UsageError(
                "A cluster keeps secrets only encrypted, and MOORAGE_KEY is not set.",
                "Make a key with `openssl rand -hex 32`, and give it to every node.",
            )
        stored = (_AWAITS_A_KEY if secret else _PLAIN) + content
        if secret and self._keys:
            stored = self._sealed(name, content)
        query = """INSERT INTO documents VALUES (%s, %s, %s)
            ON CONFLICT (owner, name) DO UPDATE SET content = excluded.content"""
        self._database.rows(query, self._owner, name, stored)

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        with self._database.transaction():
            lock = f"{self._database.config.schema} {self._owner} {name}"
            self._database.rows("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", lock)
            yield

    def reseal(self, name: str, stored: bytes) -> bool:
        """Seal it with the first key, unless it has been written since. False if none opens it."""
        if stored.startswith(_SEALED) and self._unsealed(name, stored, self._keys[0]) is not None:
            return True
        if (content := self._opened(name, stored)) is None:
            return False
        query = "UPDATE documents SET content = %s WHERE owner = %s AND name = %s AND content = %s"
        self._database.rows(query, self._sealed(name, content), self._owner, name, stored)
        return True

    def _opened(self, name: str, stored: bytes) -> bytes | None:
        if not stored.startswith(_SEALED):
            return stored[1:]
        tries = (self._unsealed(name, stored, key) for key in self._keys)
        return next((content for content in tries if content is not None), None)

    def _stored(self, name: str) -> bytes:
        query = "SELECT content FROM documents WHERE owner = %s AND name = %s"
        return next((stored for (stored,) in self._database.rows(query, self._owner, name)), b"")

    def _sealed(self, name: str, content: bytes) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_END - 1)
        return _SEALED + nonce + AESGCM(self._keys[0]).encrypt(nonce, content, self._label(name))

    def _unsealed(self, name: str, stored: bytes, key: bytes) -> bytes | None:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        with suppress(InvalidTag, ValueError):
            return AESGCM(key).decrypt(stored[1:_NONCE_END], stored[_NONCE_END:], self._label(name))
        return None

    def _label(self, name: str) -> bytes:
        """A sealed document opens only in its own place."""
        return f"{self._owner} {name}".encode()


def reseal(database: Database) -> list[str]:
    """Seal every secret with the first key, so that the others can be dropped.

    Return the names of those that no key opens.
    """
    query = "SELECT owner, name, content FROM documents WHERE substr(content, 1, 1) <> %s"
    return [
        f"{owner} {name}".strip()
        for owner, name, stored in (database.rows(query, _PLAIN) if database.config.keys else ())
        if not PostgresDocuments(database, owner).reseal(name, stored)
    ]
