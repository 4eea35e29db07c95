"""What an App keeps about each Runtime. All of it is in secret storage."""

import msgspec
from msgspec import Struct

from moorage.core.errors import NotFoundError, StoreError, UsageError
from moorage.core.text import inert_line, listed
from moorage.core.vault import Vault
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.app.explanations import explained
from moorage.protocols.ripdock.errors import SecurityCode
from moorage.protocols.ripdock.keys import check_identity

_PREFIX = "ripdock/"
_VERSION = 1


class Profile(Struct, frozen=True):
    """`alarm` is set when another identity answers, and stays until a person pairs again."""

    name: str
    url: str
    certificate: str | None
    runtime: m.RuntimeIdentity
    device: m.DeviceIdentity
    private_key: str
    session_id: str | None = None
    alarm: SecurityCode | None = None
    version: int = _VERSION

    def __repr__(self) -> str:
        return f"Profile({self.name!r}, {self.url!r})"

    def check(self, presented: m.RuntimeIdentity) -> None:
        """A Runtime never signs anything, so this detects a change. Only TLS proves who it is."""
        if presented.runtime_id != self.runtime.runtime_id:
            raise explained("session.invalid", "runtimeIdentityMismatch")
        if presented.public_key != self.runtime.public_key:
            raise explained("session.invalid", "runtimeKeyChanged")
        check_identity(presented)


class Profiles:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def all(self) -> list[Profile]:
        return [self.get(name.removeprefix(_PREFIX)) for name in self._vault.names(_PREFIX)]

    def get(self, name: str | None = None) -> Profile:
        """With no name, the only one."""
        if name is None:
            names = [name.removeprefix(_PREFIX) for name in self._vault.names(_PREFIX)]
            if len(names) > 1:
                raise UsageError("Several Runtimes are paired.", f"Name one of {listed(names)}.")
            if not names:
                raise NotFoundError("No Runtime is paired.", "Run `moorage ripdock pair`.")
            name = names[0]
        if (text := self._vault.get(_PREFIX + name)) is None:
            raise NotFoundError(
                f"No Runtime is paired as {inert_line(name)}.", "See `moorage ripdock list`."
            )
        try:
            if (profile := msgspec.json.decode(text, type=Profile)).version <= _VERSION:
                return profile
        except ValueError:
            pass
        raise StoreError(f"The pairing {inert_line(name)} is damaged, or from a newer Moorage.")

    def save(self, profile: Profile) -> None:
        self._vault.set(_PREFIX + profile.name, msgspec.json.encode(profile).decode())

    def forget(self, name: str) -> bool:
        return self._vault.remove(_PREFIX + name)
