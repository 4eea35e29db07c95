"""Secret storage: the system's keyring where there is one, else a private file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from moorage.core.documents import DocumentStore, FolderDocuments
from moorage.core.errors import StoreError
from moorage.core.text import inert_line

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

_VERSION = 1
_NAME = "vault.json"


class _Index(Struct):
    """A keyring cannot list its entries, so the file names them too, with null for the value."""

    version: int
    secrets: dict[str, str | None]


class Vault:
    """The secrets of one home. Give names a prefix, such as `connector/`. Calls may block.

    `MOORAGE_VAULT=file` keeps new secrets out of the keyring, as `use_keyring=False` does. So
    does a `cabinet`, which takes the place of the home for secrets that many machines share.
    """

    def __init__(
        self, home: Path, *, use_keyring: bool = True, cabinet: DocumentStore | None = None
    ) -> None:
        self._cabinet = cabinet or FolderDocuments(home)
        self._service = f"moorage:{home}"
        self._use_keyring = (
            use_keyring and not cabinet and os.environ.get("MOORAGE_VAULT") != "file"
        )

    def names(self, prefix: str = "") -> list[str]:
        return sorted(name for name in self._read() if name.startswith(prefix))

    def is_in_file(self, name: str) -> bool:
        return self._read().get(name) is not None

    def get(self, name: str) -> str | None:
        secrets = self._read()
        if name not in secrets or secrets[name] is not None:
            return secrets.get(name)
        with suppress(Exception):  # Each keyring fails in ways of its own.
            if (value := self._keyring.get_password(self._service, name)) is not None:
                return value
        raise StoreError(
            f"The system's keyring did not give the secret {inert_line(name)}.",
            "Unlock the keyring, or set the secret again.",
        )

    def set(self, name: str, value: str) -> None:
        with self._changing() as secrets:
            if self._put_in_keyring(name, value):
                secrets[name] = None
            else:
                self._drop(secrets, name)
                secrets[name] = value

    def remove(self, name: str) -> bool:
        """Whether there was such a secret."""
        with self._changing() as secrets:
            was_there = name in secrets
            self._drop(secrets, name)
            return was_there

    @cached_property
    def _keyring(self) -> "KeyringBackend":
        import keyring

        return keyring.get_keyring()

    def _put_in_keyring(self, name: str, value: str) -> bool:
        with suppress(Exception):
            # Below 1 are the stand-ins that fail, forget or write plain files.
            if self._use_keyring and self._keyring.priority >= 1:
                self._keyring.set_password(self._service, name, value)
                return True
        return False

    def _drop(self, secrets: dict[str, str | None], name: str) -> None:
        if secrets.pop(name, "") is None:
            with suppress(Exception):
                self._keyring.delete_password(self._service, name)

    def _read(self) -> dict[str, str | None]:
        if not (data := self._cabinet.read(_NAME)):
            return {}
        place = self._cabinet.place_of(_NAME)
        try:
            index = msgspec.json.decode(data, type=_Index)
        except ValueError:
            raise StoreError(
                f"Cannot read {place}: it is damaged.", "Restore it, or move it away."
            ) from None
        if index.version > _VERSION:
            raise StoreError(f"{place} is from a newer Moorage.", "Upgrade this one.")
        return index.secrets

    @contextmanager
    def _changing(self) -> Iterator[dict[str, str | None]]:
        with self._cabinet.locked(_NAME):
            secrets = self._read()
            yield secrets
            self._cabinet.write(_NAME, msgspec.json.encode(_Index(_VERSION, secrets)), secret=True)
