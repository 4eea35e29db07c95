"""The user's connectors and their secrets, kept in Moorage's home or for a whole cluster."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import Struct

from moorage.connectors.declaration import (
    KINDS,
    Declaration,
    SecretName,
    as_document,
    audience_of,
    host_of,
    secrets_of,
    urls_of,
)
from moorage.core.addresses import is_plainly_private
from moorage.core.documents import DocumentStore, FolderDocuments
from moorage.core.errors import NotFoundError, StoreError, UsageError
from moorage.core.records import new_id
from moorage.core.text import inert_line, valid_text
from moorage.core.vault import Vault

UNBOUND = ""
"""The audience of a secret that was set before any connector named it. It is given to nobody."""

_VERSION = 1
_NAME = "connectors.json"
_PREFIX = "connector/"
_LONGEST_SECRET = 16_384


class Registration(Struct, frozen=True):
    """What the user allows is kept beside the declaration, so that it does not travel with it."""

    id: str
    document: dict[str, Any]
    allow_private: bool = False
    trust_read_only: bool = False

    @property
    def declaration(self) -> Declaration:
        kind = next(kind for mark, kind in KINDS.items() if mark in self.document)
        declaration: Declaration = msgspec.convert(self.document, kind)
        return declaration


class Contents(Struct):
    """`variables` has the one audience to which each of the host's variables may be given."""

    version: int = _VERSION
    connectors: dict[str, Registration] = {}
    variables: dict[str, str] = {}
    secret_changes: int = 0


class Registry:
    def __init__(
        self, home: Path, *, use_keyring: bool = True, shared: DocumentStore | None = None
    ) -> None:
        self.home = home
        self._shared = shared
        self._cabinet = shared or FolderDocuments(home)
        self._vault = Vault(home, use_keyring=use_keyring, cabinet=shared)
        self._last = (b"", Contents())

    def read(self) -> Contents:
        """Do not change what this returns."""
        data = self._cabinet.read(_NAME)
        if data != self._last[0]:
            self._last = (data, self._decoded(data))
        return self._last[1]

    def get(self, name: str) -> Registration:
        if registration := self.read().connectors.get(name):
            return registration
        raise NotFoundError(
            f"You have no connector named {inert_line(name)}.",
            "`moorage connector list` shows yours.",
        )

    def add(
        self,
        declaration: Declaration,
        *,
        allow_private: bool = False,
        trust_read_only: bool = False,
        bind_variables: bool = True,
    ) -> None:
        """Add it or replace it. Each of its secrets that has no audience yet gets this one."""
        for url in () if allow_private else urls_of(declaration):
            if is_plainly_private(host_of(url).name) or url.startswith("http:"):
                cause = f"{url} is a private address, or is not https."
                raise UsageError(cause, "If you mean it, add it with --allow-private.")
        document, audience = as_document(declaration), audience_of(declaration)
        with self._changing() as contents:
            earlier = contents.connectors.get(declaration.name)
            contents.connectors[declaration.name] = Registration(
                earlier.id if earlier else new_id("c"), document, allow_private, trust_read_only
            )
            for name in secrets_of(declaration):
                if (value := self._vault.get(_key(name, UNBOUND))) is not None:
                    self._vault.set(_key(name, audience), value)
                    self._vault.remove(_key(name, UNBOUND))
                    contents.secret_changes += 1
                stored_for = {each for other, each in self.secrets() if other == name}
                if bind_variables and stored_for <= {audience}:
                    contents.variables.setdefault(name, audience)

    def remove(self, name: str) -> None:
        self.get(name)
        with self._changing() as contents:
            contents.connectors.pop(name, None)
        self.forget_sign_in(name)

    def has_sign_in(self, connector: str) -> bool:
        return bool(self._vault.names(_sign_in_key(connector)))

    def sign_in_record(self, connector: str, key: str) -> str | None:
        """One of the records, such as its tokens, that make up an OAuth sign-in."""
        return self._vault.get(_sign_in_key(connector, key))

    def swap_sign_in_record(
        self, connector: str, key: str, value: str | None, is_expected: Callable[[str | None], bool]
    ) -> bool:
        """Atomic across processes, since a refresh token may work only once. `None` removes it."""
        with self._cabinet.locked(_NAME):
            if not is_expected(self.sign_in_record(connector, key)):
                return False
            if value is None:
                self._vault.remove(_sign_in_key(connector, key))
            else:
                self._vault.set(_sign_in_key(connector, key), value)
            return True

    def forget_sign_in(self, connector: str) -> None:
        with self._changing() as contents:
            for key in self._vault.names(_sign_in_key(connector)):
                self._vault.remove(key)
                contents.secret_changes += 1

    def note_secret_change(self) -> None:
        """Have every process open its connectors again."""
        with self._changing() as contents:
            contents.secret_changes += 1

    def secrets(self) -> list[tuple[str, str]]:
        """The name and the audience of each that is stored."""
        keys = (key.removeprefix(_PREFIX).partition(" ") for key in self._vault.names(_PREFIX))
        return [(name, audience) for name, _, audience in keys]

    def audiences_wanting(self, secret: str) -> list[str]:
        declarations = (each.declaration for each in self.read().connectors.values())
        return sorted({audience_of(each) for each in declarations if secret in secrets_of(each)})

    def set_secret(self, name: str, value: str, audience: str) -> None:
        check_secret_name(name)
        if not value or "\0" in value or valid_text(value) != value or len(value) > _LONGEST_SECRET:
            raise UsageError(f"A secret is text of 1 to {_LONGEST_SECRET:,} characters.")
        with self._changing() as contents:
            self._vault.set(_key(name, audience), value)
            contents.secret_changes += 1

    def remove_secret(self, name: str) -> None:
        """Forget its values for every audience, and where the variable of that name may go."""
        with self._changing() as contents:
            stored = [_key(*each) for each in self.secrets() if each[0] == name]
            if contents.variables.pop(name, None) is None and not stored:
                raise NotFoundError(f"There is no secret named {inert_line(name)}.")
            for key in stored:
                self._vault.remove(key)
            contents.secret_changes += 1

    def secret(self, name: str, audience: str, environ: Mapping[str, str]) -> str | None:
        """This may block, on the keyring."""
        if (value := self._vault.get(_key(name, audience))) is not None:
            return value
        is_bound = self.read().variables.get(name) == audience
        return (is_bound and valid_text(environ.get(name, "")).strip()) or None

    def replace_token(self, name: str, audience: str, value: str) -> None:
        """Keep a refresh token that the service has rotated, where the old one was."""
        key = _key(name, audience)
        is_in_keyring = not self._vault.is_in_file(key)
        Vault(self.home, use_keyring=is_in_keyring, cabinet=self._shared).set(key, value)

    def _decoded(self, data: bytes) -> Contents:
        place = self._cabinet.place_of(_NAME)
        try:
            contents = msgspec.json.decode(data or b"{}", type=Contents)
        except ValueError:
            raise StoreError(f"{place} is damaged.", "Restore it, or move it away.") from None
        if contents.version > _VERSION:
            raise StoreError(f"{place} is from a newer Moorage.", "Upgrade this one.")
        return contents

    @contextmanager
    def _changing(self) -> Iterator[Contents]:
        with self._cabinet.locked(_NAME):
            contents = self._decoded(self._cabinet.read(_NAME))
            yield contents
            self._cabinet.write(_NAME, msgspec.json.encode(contents))


def check_secret_name(name: str) -> None:
    if not re.fullmatch(get_args(SecretName)[1].pattern, name):
        raise UsageError("A secret's name has only letters, digits and _, as in TRACKER_TOKEN.")


def _sign_in_key(connector: str, key: str = "") -> str:
    return f"sign-in/{connector} {key}"


def _key(name: str, audience: str) -> str:
    return f"{_PREFIX}{name} {audience}"
