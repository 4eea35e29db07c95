"""What the operator can do. It works through the shared state, so it needs no running server."""

import secrets
import time
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from moorage.core.errors import NotFoundError, StateError
from moorage.core.records import new_id
from moorage.core.text import inert_line, valid_text
from moorage.gateways.ripdock.trust import devices
from moorage.gateways.ripdock.trust.devices import Device, Grant
from moorage.gateways.ripdock.trust.limits import Limits
from moorage.gateways.ripdock.trust.registry import Invitation, Listener, Registry
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.admission import Scope
from moorage.protocols.ripdock.codec import encode
from moorage.protocols.ripdock.messages import QrPayload, TrustState
from moorage.protocols.ripdock.times import stamp

_SHORTEST_PREFIX = 6


class DeviceInfo(Struct, frozen=True):
    """`name` is the Device's own claim. `invitation` names the pairing code that it came with."""

    id: str
    name: str
    fingerprint: str
    state: TrustState
    since: str
    seen_at: str | None
    expires_at: str | None
    invitation: str | None
    scopes: tuple[Scope, ...]
    grants: tuple[Grant, ...]


class Pairing(Struct, frozen=True):
    """A code for one Device. `fingerprint` is the SHA-256 of a certificate that Moorage made."""

    invitation: str
    code: str
    expires_at: str
    url: str
    fingerprint: str | None
    payload: QrPayload

    def modules(self) -> list[str]:
        """The QR code's rows, with 1 for dark, and without the light border that it needs."""
        import segno

        code = segno.make_qr(encode(self.payload), error="l")
        return ["".join(map(str, row)) for row in code.matrix]


class Operator:
    """A Device is named by its ID, or by the start of it."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def devices(self) -> list[DeviceInfo]:
        """Newest first."""
        limits, found = await self._registry.limits(), await self._registry.store.devices()
        return [_info(device, limits) for device in sorted(found, key=lambda d: -d.since)]

    async def device(self, name: str) -> DeviceInfo:
        return await self._change(name, lambda device, _: device)

    async def invite(self, listener: Listener) -> Pairing:
        registry, identity = self._registry, self._registry.identity
        invitation = Invitation(new_id("i"), devices.new_session_id())
        until = time.time() + (await registry.limits()).code
        while True:
            code = f"{secrets.randbelow(10**6):06}"
            if await registry.invitations.add(code, invitation, until):
                break
        # The fingerprint stands for the key, and keeps the QR code small enough for a terminal.
        payload = QrPayload(
            routes.socket_url(listener.url, routes.PAIR.format(code=code)),
            code,
            identity.runtime_id,
            runtime_public_key_fingerprint=identity.public_key_fingerprint,
        )
        return Pairing(
            invitation.id, code, stamp(until), listener.url, listener.fingerprint, payload
        )

    async def approve(self, name: str) -> DeviceInfo:
        """Also takes back a rejection or a revocation."""

        def approve(device: Device, limits: Limits) -> Device:
            now = time.time()
            if device.standing == "pendingApproval" and now >= device.deadline(limits):
                raise StateError("That request has expired.", "Pair the Device again.")
            return devices.approved(device, limits, now)

        return await self._change(name, approve)

    async def reject(self, name: str) -> DeviceInfo:
        def reject(device: Device, _: Limits) -> Device:
            if device.standing in ("trusted", "revoked"):
                raise StateError("That Device is not asking to pair.", "Revoke it instead.")
            return devices.withdrawn(device, "rejected", time.time())

        return await self._change(name, reject)

    async def revoke(self, name: str) -> DeviceInfo:
        return await self._change(name, lambda d, _: devices.withdrawn(d, "revoked", time.time()))

    async def forget(self, name: str) -> DeviceInfo:
        info = await self.device(name)
        await self._registry.store.change(info.id.lower(), lambda _: None)
        return replace(info, state="notFound")

    async def permit(
        self, name: str, scopes: Sequence[Scope] | None, grants: Sequence[Grant] | None
    ) -> DeviceInfo:
        """Each list that is given replaces the Device's own."""

        def permit(device: Device, _: Limits) -> Device:
            return replace(
                device,
                scopes=device.scopes if scopes is None else tuple(dict.fromkeys(scopes)),
                grants=device.grants if grants is None else tuple(dict.fromkeys(grants)),
            )

        return await self._change(name, permit)

    async def _change(self, name: str, how: Callable[[Device, Limits], Device]) -> DeviceInfo:
        store, limits = self._registry.store, await self._registry.limits()
        id = valid_text(name).strip().lower()
        if len(id) >= _SHORTEST_PREFIX and not await store.device(id):
            matches = [device.id for device in await store.devices() if device.id.startswith(id)]
            if len(matches) > 1:
                raise StateError(f"Several Devices begin with {id}.", "Give the whole ID.")
            id = next(iter(matches), id)
        if device := await store.change(id, lambda device: device and how(device, limits)):
            return _info(device, limits)
        raise NotFoundError(
            f"There is no Device {inert_line(name)}.", "`moorage device list` shows them."
        )


def _info(device: Device, limits: Limits) -> DeviceInfo:
    return DeviceInfo(
        id=device.identity.device_id,
        name=device.identity.device_name,
        fingerprint=device.identity.public_key_fingerprint,
        state=device.state(limits, time.time()),
        since=stamp(device.since),
        seen_at=stamp(device.seen_at) if device.seen_at else None,
        expires_at=None if device.standing == "revoked" else stamp(device.deadline(limits)),
        invitation=device.invitation or None,
        scopes=device.scopes,
        grants=device.grants,
    )
