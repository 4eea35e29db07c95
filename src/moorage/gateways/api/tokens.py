"""Named tokens: each reaches only some workspaces, and may do only some things there."""

import hmac
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec
from msgspec import Struct

from moorage.core.blobs import digest_of
from moorage.core.documents import DocumentStore
from moorage.core.errors import NotFoundError, StateError, StoreError, UsageError
from moorage.core.records import timestamp
from moorage.core.text import inert_line

Right = Literal["read", "run", "approve", "monitor"]

_DOCUMENT = "tokens.json"
_VERSION = 1
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_PREFIX = "moorage_"


class Grant(Struct, frozen=True):
    """What the holder of a token may do. With no `workspaces`, that holds in all of them."""

    name: str
    rights: tuple[Right, ...]
    workspaces: tuple[str, ...] | None
    created_at: str = ""

    def reaches(self, workspace: str) -> bool:
        return self.workspaces is None or workspace in self.workspaces

    def allows(self, right: Right) -> bool:
        """Whoever may run or approve must be able to see what comes of it."""
        implied = ("run", "approve") if right == "read" else ()
        return any(each in self.rights for each in (right, *implied))


OPERATOR = Grant("(operator)", ("read", "run", "approve", "monitor"), None)


class Issued(Struct, frozen=True):
    """Only the token's digest is kept. Having 256 random bits, it needs no slower one."""

    grant: Grant
    digest: str


class _Book(Struct):
    version: int = _VERSION
    tokens: dict[str, Issued] = {}


class Tokens:
    """Every call blocks briefly, and reads afresh, so a revocation holds at once on every node."""

    def __init__(self, cabinet: DocumentStore) -> None:
        self._cabinet = cabinet

    def grants(self) -> list[Grant]:
        return [issued.grant for issued in self._read().tokens.values()]

    def named(self, name: str) -> Issued | None:
        return self._read().tokens.get(name)

    def find(self, token: str) -> Issued | None:
        if not token.startswith(_PREFIX):
            return None
        digest, issued = digest_of(token.encode(errors="replace")), self._read().tokens.values()
        return next((each for each in issued if hmac.compare_digest(each.digest, digest)), None)

    def issue(self, name: str, rights: Iterable[Right], workspaces: Iterable[str] | None) -> str:
        if not _NAME.fullmatch(name):
            raise UsageError("A token's name has up to 64 letters, digits, - and _.")
        token = _PREFIX + secrets.token_urlsafe(32)
        reach = None if workspaces is None else tuple(dict.fromkeys(workspaces))
        grant = Grant(name, tuple(dict.fromkeys(rights)), reach, timestamp())
        with self._changing() as tokens:
            if name in tokens:
                raise StateError(f"There is a token named {name}.", "Revoke it, or pick another.")
            tokens[name] = Issued(grant, digest_of(token.encode()))
        return token

    def revoke(self, name: str) -> None:
        with self._changing() as tokens:
            if tokens.pop(name, None) is None:
                raise NotFoundError(
                    f"There is no token named {inert_line(name)}.", "`moorage token list` has them."
                )

    def _read(self) -> _Book:
        place = self._cabinet.place_of(_DOCUMENT)
        try:
            book = msgspec.json.decode(self._cabinet.read(_DOCUMENT) or b"{}", type=_Book)
        except ValueError:
            raise StoreError(f"Cannot read {place}: it is damaged.", "Restore it.") from None
        if book.version > _VERSION:
            raise StoreError(f"Cannot read {place}: it is from a newer Moorage.", "Upgrade this.")
        return book

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Issued]]:
        with self._cabinet.locked(_DOCUMENT):
            yield (book := self._read()).tokens
            self._cabinet.write(_DOCUMENT, msgspec.json.encode(book))
