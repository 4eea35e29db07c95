"""The Runtime's identity, and what a Device can do about its own trust: ask, look and resume."""

import time
import uuid
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from moorage.gateways.ripdock.trust import devices
from moorage.gateways.ripdock.trust.devices import Device
from moorage.gateways.ripdock.trust.limits import Limits
from moorage.gateways.ripdock.trust.state import Notes, TrustStore
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.admission import CLOCK_WINDOW, check_proof, not_resumed
from moorage.protocols.ripdock.errors import POLICY_VIOLATION, RipDockError, invalid
from moorage.protocols.ripdock.keys import PrivateKey, check_identity
from moorage.protocols.ripdock.times import stamp

_MOST_UNTRUSTED = 500
_LONGEST_NAME = 200


class Invitation(Struct, frozen=True):
    """What stands behind a pairing code."""

    id: str
    session_id: str


class Listener(Struct, frozen=True):
    """A running server. `fingerprint` is that of its certificate, if Moorage made it."""

    url: str
    folder: str
    fingerprint: str | None


class _Identity(Struct, frozen=True):
    public: m.RuntimeIdentity
    secret: str


class Registry:
    def __init__(self, store: TrustStore, identity: m.RuntimeIdentity) -> None:
        self.store = store
        self.identity = identity
        self.invitations = Notes(store, "invitation", Invitation)
        self.listeners = Notes(store, "listener", Listener)
        self._limits = Notes(store, "limits", Limits)
        self._nonces = Notes(store, "nonce", bool)

    @classmethod
    async def open(cls, store: TrustStore) -> "Registry":
        """The first to open a store gives the Runtime its identity."""
        identities = Notes(store, "identity", _Identity)
        while not (kept := await identities.get("")):
            key = PrivateKey()
            public = m.RuntimeIdentity(
                str(uuid.uuid4()), "Moorage", key.public, key.public.key_id, stamp(time.time()), "1"
            )
            await identities.add("", _Identity(public, key.secret))
        return cls(store, kept.public)

    async def limits(self) -> Limits:
        return await self._limits.get("") or Limits()

    async def set_limits(self, limits: Limits) -> None:
        await self._limits.set("", limits)

    async def status(self, claim: m.DeviceIdentity) -> tuple[m.TrustState, Device | None]:
        check_identity(claim)
        device = await self.store.device(claim.device_id.lower())
        return devices.state_of(device, claim, await self.limits(), time.time()), device

    async def request(self, claim: m.DeviceIdentity, invitation: Invitation | None = None) -> None:
        state, _ = await self.status(claim)
        limits, now = await self.limits(), time.time()
        if len(claim.device_name) > _LONGEST_NAME or len(claim.created_at) > _LONGEST_NAME:
            raise invalid(f"A Device's name may have {_LONGEST_NAME} characters.")
        if state == "notFound" and not await self._has_room(limits, now) and not invitation:
            raise RipDockError(
                "pairing.rate_limited", "Too many requests are waiting.", close=POLICY_VIOLATION
            )

        def ask(before: Device | None) -> Device:
            after = devices.requested(before, claim, limits, now)
            if invitation and devices.state_of(after, claim, limits, now) == "pendingApproval":
                return replace(after, invitation=invitation.id, session_id=invitation.session_id)
            return after

        await self.store.change(claim.device_id.lower(), ask)

    async def resume(self, resume: m.SessionResume, route: str, attachment: str) -> Device:
        id, limits, now = resume.app_device_id.lower(), await self.limits(), time.time()
        known = await self.store.device(id)
        key = known.identity.public_key if known else None
        check_proof(resume, key, self.identity.runtime_id, route, now)
        assert known is not None
        known.check_trust(limits, now)
        # A timestamp may lie a whole window ahead, and is then good for another.
        nonce, until = f"{id} {resume.resume_signature.nonce}", now + 2 * CLOCK_WINDOW + 1
        if not await self._nonces.add(nonce, True, until):
            raise not_resumed("reusedResumeNonce")

        def attach(device: Device) -> Device:
            if device.identity.public_key != key:
                raise not_resumed("deviceNotTrusted")
            return devices.resumed(device, resume.session_id, attachment, limits, now)

        return await self.update(id, attach)

    async def update(self, id: str, how: Callable[[Device], Device]) -> Device:
        if changed := await self.store.change(id, lambda device: device and how(device)):
            return changed
        raise not_resumed("deviceNotTrusted")

    async def is_trusted(self, id: str) -> bool:
        device = await self.store.device(id)
        return device is not None and device.state(await self.limits(), time.time()) == "trusted"

    async def _has_room(self, limits: Limits, now: float) -> bool:
        """Anyone can ask, so the requests of strangers must not pile up."""
        strangers = [
            device
            for device in await self.store.devices()
            if device.standing != "revoked" and not device.seen_at
        ]
        if len(strangers) < _MOST_UNTRUSTED:
            return True
        lapsed = [device for device in strangers if device.state(limits, now) == "expired"]
        for old in lapsed[:2]:
            await self.store.change(old.id, lambda kept: None if kept in lapsed else kept)
        return bool(lapsed)
