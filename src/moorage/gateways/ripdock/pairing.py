"""The three ways in which a stranger talks to the Runtime: request, status and code (§10, §15)."""

import asyncio
import time
from contextlib import suppress

from moorage.gateways.ripdock import greeting
from moorage.gateways.ripdock.channel import Channel
from moorage.gateways.ripdock.connection import unprivileged
from moorage.gateways.ripdock.hub import Hub
from moorage.gateways.ripdock.trust.registry import Invitation
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.admission import not_resumed
from moorage.protocols.ripdock.codec import decode_body, encode
from moorage.protocols.ripdock.errors import POLICY_VIOLATION, RipDockError, invalid
from moorage.protocols.ripdock.times import stamp

_INTRODUCTION_SECONDS = 0.5
_LOOK_EVERY = 0.1
_EXPLANATIONS: dict[m.TrustState, str] = {
    "pendingApproval": "The operator has yet to approve this Device.",
    "trusted": "This Device is trusted.",
    "identityMismatch": "This deviceId belongs to another key.",
}


async def result_for(hub: Hub, claim: m.DeviceIdentity) -> m.PairingResult:
    state, device = await hub.registry.status(claim)
    said = (hub.runtime_id, claim.device_id, state, _EXPLANATIONS.get(state, "Not paired."))
    if device is None or state != "trusted":
        return m.PairingResult(*said)
    agents = (greeting.agent(hub, device),)
    return m.PairingResult(*said, device.session_id, greeting.METADATA, agents)


async def serve_code(hub: Hub, channel: Channel, code: str) -> None:
    """The code only ties a Device's request to what the operator just did. It grants nothing."""
    limits = await hub.registry.limits()
    # A right code is refused too while there are too many guesses, or the limit would hide nothing.
    if not hub.throttle.allows("guesses", limits.guesses, time.monotonic(), cost=0):
        raise RipDockError("pairing.rate_limited", "Too many wrong codes.", close=POLICY_VIOLATION)
    if (invitation := await hub.registry.invitations.take(code)) is None:
        hub.throttle.allows("guesses", limits.guesses, time.monotonic())
        raise RipDockError("pairing.invalid", "That code is not valid.", close=POLICY_VIOLATION)
    await channel.send(greeting.POLICY)
    with suppress(TimeoutError):
        async with asyncio.timeout(limits.pending):
            await _Handshake(hub, channel, invitation).run()


class _Handshake:
    """`pairing.connected` is sent at the start, and again whenever its `trust_state` changes."""

    def __init__(self, hub: Hub, channel: Channel, invitation: Invitation) -> None:
        self._hub = hub
        self._channel = channel
        self._invitation = invitation
        self._claim: m.DeviceIdentity | None = None

    async def run(self) -> None:
        listening = asyncio.create_task(self._listen())
        patient_until, reported = time.monotonic() + _INTRODUCTION_SECONDS, None
        try:
            while not listening.done():
                await asyncio.wait([listening], timeout=_LOOK_EVERY)
                if self._claim or time.monotonic() > patient_until:
                    if (report := await self._report()).trust_state != reported:
                        await self._channel.send(report)
                    reported = report.trust_state
            listening.result()
        finally:
            listening.cancel()

    async def _listen(self) -> None:
        while message := await unprivileged(self._channel):
            if isinstance(message, m.SessionResume):
                raise not_resumed("routeMismatch")
            try:
                if self._claim is None and (claim := _claim_in(message)):
                    await self._hub.registry.request(claim, self._invitation)
                    self._claim = claim
            except RipDockError as error:
                await self._channel.refuse(error)

    async def _report(self) -> m.PairingConnected:
        identity, claim = self._hub.registry.identity, self._claim
        result = await result_for(self._hub, claim) if claim else None
        return m.PairingConnected(
            session_id=(result and result.session_id) or self._invitation.session_id,
            trust_state=result.trust_state if result else "unpaired",
            app_device_id=claim.device_id if claim else None,
            device_identity=claim,
            runtime_id=identity.runtime_id,
            runtime_public_key=identity.public_key,
            runtime_public_key_fingerprint=identity.public_key_fingerprint,
            runtime_identity=identity,
            runtime_metadata=result.runtime_metadata if result else None,
        )


def _claim_in(said: m.AppIntroduction) -> m.DeviceIdentity | None:
    """The event may give the identity whole, in parts, or both."""
    claim, key = said.device_identity, said.app_public_key
    if claim is None and key is not None:
        name = said.app_display_name or "Unnamed Device"
        built = m.DeviceIdentity(said.app_device_id, name, key, key.key_id, stamp(time.time()))
        claim = decode_body(encode(built), m.DeviceIdentity)
    if claim and not (
        claim.device_id == said.app_device_id
        and key in (None, claim.public_key)
        and said.app_public_key_fingerprint in (None, claim.public_key_fingerprint)
    ):
        raise invalid("The parts of the identity disagree.")
    return claim
