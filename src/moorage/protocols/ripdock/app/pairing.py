"""Becoming a trusted Device of a Runtime (§10, §15)."""

import asyncio
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from urllib.parse import urlsplit

from msgspec.structs import replace
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from moorage.core.errors import UsageError
from moorage.core.text import valid_text
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock import routes
from moorage.protocols.ripdock.app.explanations import UnreachableError, explained
from moorage.protocols.ripdock.app.profile import Profile, Profiles
from moorage.protocols.ripdock.app.state import read
from moorage.protocols.ripdock.app.transport import PATIENCE, Transport, base_url, certificate_with
from moorage.protocols.ripdock.codec import decode_body, encode
from moorage.protocols.ripdock.errors import RipDockError
from moorage.protocols.ripdock.keys import PrivateKey, check_identity
from moorage.protocols.ripdock.times import stamp

_SLOWEST_POLL = 2.0
_MOST_MISSES = 5


async def pair(
    profiles: Profiles,
    target: str,
    *,
    code: str | None = None,
    name: str | None = None,
    device_name: str | None = None,
    certificate: str | None = None,
    fingerprint: str | None = None,
    tolerant: bool = False,
    on_waiting: Callable[[Profile], object] = lambda _: None,
) -> Profile:
    """Ask a Runtime for trust, and wait for its operator. `target` is a URL or a QR code's text.

    A self-made certificate is trusted by its PEM text or its SHA-256. Pairing again with a known
    Runtime keeps the Device's key, and follows the Runtime to a new URL.
    """
    url, qr = _read_target(target, code)
    name = valid_text(name) if name else None
    known = profiles.all()
    same_place = next((p for p in known if p.name == name or p.url == url), None)
    if fingerprint:
        certificate = await certificate_with(url, fingerprint)
    if certificate is None and same_place:
        certificate = same_place.certificate
    transport = Transport(url, certificate, tolerant=tolerant)
    identity = await transport.call(routes.IDENTITY, m.RuntimeIdentity)
    check_identity(identity)
    if qr:
        _compare(qr, identity)
    same_runtime = (p for p in known if p.runtime.runtime_id == identity.runtime_id)
    if profile := same_place or next((p for p in same_runtime if name in (None, p.name)), None):
        profile.check(identity)
        profile = replace(profile, url=url, certificate=certificate, alarm=None)
    else:
        key, called = PrivateKey(), valid_text(device_name or socket.gethostname()) or "Moorage"
        device = m.DeviceIdentity(
            str(uuid.uuid4()), called, key.public, key.public.key_id, stamp(time.time())
        )
        name = name or url.removeprefix("https://")
        profile = Profile(name, url, certificate, identity, device, key.secret)
    async with AsyncExitStack() as stack:
        if qr:
            link = await stack.enter_async_context(await transport.socket(qr.runtime_url))
            await _present_code(link, profile, tolerant)
        profiles.save(profile)  # An approval that comes after we have gone is then not lost.
        result = await _ask(transport, profile, on_waiting)
    profiles.save(profile := replace(profile, session_id=result.session_id))
    return profile


async def status(transport: Transport, profile: Profile, route: str) -> m.PairingResult:
    result = await transport.call(route, m.PairingResult, profile.device)
    if result.runtime_id != profile.runtime.runtime_id:
        raise explained("session.invalid", "runtimeIdentityMismatch")
    if result.device_id.lower() != profile.device.device_id.lower():
        raise UnreachableError("The Runtime answered about another Device.")
    return result


def refusal(state: m.TrustState) -> RipDockError:
    if state == "revoked":
        return explained("session.revoked", "runtimeRevokedDevice")
    causes = {
        "pendingApproval": "The operator has not approved this Device yet.",
        "rejected": "The operator turned this Device down.",
        "trusted": "The Runtime trusts this Device, but is not ready to chat.",
    }
    if state in causes:
        return RipDockError("session.invalid", causes[state], security="deviceNotTrusted")
    return explained(
        "session.invalid", "sessionExpired" if state == "expired" else "deviceNotTrusted"
    )


def _read_target(target: str, code: str | None) -> tuple[str, m.QrPayload | None]:
    text = target.strip().removeprefix("\ufeff")
    if not text.startswith("{"):
        url, is_route, digits = base_url(text).partition(routes.PAIR.format(code=""))
        if not (is_route or code):
            return url, None
        digits = "".join((code or digits).split()).replace("-", "")
        text = encode(m.QrPayload(routes.socket_url(url, routes.PAIR.format(code=digits)), digits))
    try:
        qr = decode_body(text, m.QrPayload)
    except RipDockError:
        raise UsageError("That is neither a six-digit code nor a QR code for wss://.") from None
    route = routes.PAIR.format(code=qr.pairing_code)
    if not urlsplit(base_url(qr.runtime_url)).path.endswith(route):
        raise UsageError("The QR code names two different pairing codes.")
    return base_url(qr.runtime_url).removesuffix(route), qr


def _compare(said: m.QrPayload | m.PairingConnected, identity: m.RuntimeIdentity) -> None:
    whole = said.runtime_identity or identity
    if {said.runtime_id, whole.runtime_id} - {None, identity.runtime_id}:
        raise RipDockError(
            "pairing.invalid", "The code is another Runtime's.", security="runtimeIdentityMismatch"
        )
    keys = {said.runtime_public_key, whole.public_key} - {None, identity.public_key}
    if keys or said.runtime_public_key_fingerprint not in (None, identity.public_key_fingerprint):
        cause = "The Runtime's key is not the one in the code."
        raise RipDockError("pairing.invalid", cause, security="runtimeKeyChanged")


async def _present_code(link: ClientConnection, profile: Profile, tolerant: bool) -> None:
    device, key = profile.device, profile.device.public_key
    introduction = m.AppIntroduction(device.device_id, key, key.key_id, device.device_name, device)
    with suppress(ConnectionClosed):  # Its reason is then waiting to be read.
        await link.send(encode(introduction))
    with suppress(ConnectionClosed, TimeoutError):
        async with asyncio.timeout(PATIENCE):
            async for frame in link:
                match read(frame, m.MAX_MESSAGE_BYTES, tolerant):
                    case m.PairingConnected() as connected:
                        return _compare(connected, profile.runtime)
                    case m.Error() as error if error.code.startswith("pairing."):
                        raise explained(error.code, error.connection_security_error)
    raise UnreachableError("The Runtime did not answer the pairing code.")


async def _ask(
    transport: Transport, profile: Profile, on_waiting: Callable[[Profile], object]
) -> m.PairingResult:
    """Some Runtimes bind no Device to a code, so the request is made in either case."""
    result, pause, misses = await status(transport, profile, routes.REQUEST), 0.1, 0
    if result.trust_state == "pendingApproval":
        on_waiting(profile)
    while result.trust_state == "pendingApproval":
        await asyncio.sleep(pause := min(pause * 1.5, _SLOWEST_POLL))
        misses += 1
        try:
            latest = await status(transport, profile, routes.STATUS)
        except UnreachableError:
            if misses > _MOST_MISSES:
                raise
        else:
            # A Runtime that is throttling may say `notFound`.
            if latest.trust_state != "notFound" or misses > _MOST_MISSES:
                result, misses = latest, 0
    if result.trust_state == "expired":
        raise explained("pairing.invalid", "pairingExpired")
    if result.trust_state != "trusted":
        raise refusal(result.trust_state)
    return result
