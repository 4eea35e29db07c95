"""Cases on signed resume, revocation and scopes."""

import time
import uuid
from collections.abc import Awaitable, Callable

from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import Json, Party, at, canonical, event, unique, without
from moorage.conformance.ripdock.runtime.bench import Bench
from moorage.conformance.ripdock.runtime.transport import privileged
from moorage.protocols.ripdock.admission import SCOPES
from moorage.protocols.ripdock.errors import REPLACED
from moorage.protocols.ripdock.keys import to_text
from moorage.protocols.ripdock.times import stamp

cases = Cases[Bench]("14 session.resume")

Forgery = Callable[[Bench, Party], Awaitable[Json]]


@cases.add(
    "resume.signed",
    "A signed resume works, and again after a drop.",
    covers="R58 R82",
    hooks="approve",
)
async def signed(bench: Bench, probe: Probe) -> None:
    (await bench.attach(device := await bench.paired())).socket.transport.abort()
    await (await bench.attach(device)).settle()


@cases.add(
    "resume.canonical",
    "The signed bytes are RFC 8785's, and leave the optional members out.",
    covers="R59 R61",
    hooks="approve",
)
async def canonical_form(bench: Bench, probe: Probe) -> None:
    device = await bench.paired()
    resume = await bench.resume(
        device, nonce=f'é/"\\\n😀{unique()}', last_event_id="e", conversation_id="c"
    )
    await bench.attach(device, dict(reversed(resume.items())))


@cases.add(
    "resume.identity-first",
    "app.identity may come before resume.",
    section="11",
    covers="R56",
    hooks="approve",
)
async def identity_first(bench: Bench, probe: Probe) -> None:
    device, peer = await bench.paired(), await bench.open()
    await peer.send(
        event("app.identity", app_device_id=device.id, device_identity=device.as_device)
    )
    await peer.ask(await bench.resume(device), "session.resumed")


def _add_forgery(name: str, rule: str, covers: str, *diagnostics: str) -> Callable[[Forgery], None]:
    def add(forge: Forgery) -> None:
        @cases.add(f"resume.{name}", rule, covers=covers, hooks="approve")
        async def check(bench: Bench, probe: Probe) -> None:
            device = await bench.paired()
            answer = await bench.turned_away(await forge(bench, device))
            if diagnostics:
                bench.diagnosed(answer, *diagnostics)
            await bench.attach(device)  # The real Device is unharmed.

    return add


def _changed(**changes: str) -> Forgery:
    return lambda bench, device: bench.resume(device, **changes)


def _proof(resume: Json, **members: str) -> Json:
    return resume | {"resume_signature": resume["resume_signature"] | members}


_BAD = "invalidSignature"
_add_forgery("algorithm", "Only ES256 counts.", "R63", _BAD)(_changed(alg="ES384"))
_add_forgery("key-id", "The key_id is the paired key's.", "R64", _BAD)(_changed(key_id="a" * 64))
_add_forgery("other-runtime", "The runtime_id is this one's.", "R66")(
    _changed(runtime_id=str(uuid.UUID(int=1)))
)
_add_forgery("route", "The route is the socket's.", "R67", "routeMismatch")(
    _changed(route="/elsewhere/ripdock/app")
)
_add_forgery("route-query", "The route has no query.", "R68", "routeMismatch")(
    _changed(route="/ripdock/app?a=1")
)


_add_forgery("route-suffix", "The route is not just a prefix.", "R67", "routeMismatch")(
    _changed(route="/ripdock/app/")
)


@_add_forgery("altered-time", "The time is signed.", "R65", _BAD)
async def _altered_time(bench: Bench, device: Party) -> Json:
    return _proof(await bench.resume(device), timestamp=stamp(time.time() - 2))


@_add_forgery("altered-session", "The session is signed.", "R65", _BAD)
async def _altered_session(bench: Bench, device: Party) -> Json:
    return await bench.resume(device, session_id=unique()) | {"session_id": device.session_id}


@_add_forgery("near-session", "A session ID is compared whole.", "R74")
async def _near_session(bench: Bench, device: Party) -> Json:
    return await bench.resume(device, session_id=device.session_id[:-1])


@_add_forgery("zero-signature", "A signature of zeros fails.", "R65", _BAD)
async def _zero_signature(bench: Bench, device: Party) -> Json:
    return _proof(await bench.resume(device), signature=to_text(bytes(64)))


@_add_forgery("longer-signature", "Bytes after the signature make it fail.", "R60")
async def _longer_signature(bench: Bench, device: Party) -> Json:
    raw = device.key.sign(canonical(resume := await bench.resume(device)))
    return _proof(resume, signature=to_text(raw[:32] + b"\0" + raw[32:]))


@_add_forgery(
    "nonce-after-many", "A nonce is still known after many others.", "R70 R71", "reusedResumeNonce"
)
async def _nonce_after_many(bench: Bench, device: Party) -> Json:
    await bench.attach(device, await bench.resume(device, nonce=(nonce := unique()[:16])))
    for _ in range(20):
        await bench.attach(device)
    return await bench.resume(device, nonce=nonce)


@_add_forgery("unsigned", "A session ID alone is not enough.", "R62")
async def _unsigned(bench: Bench, device: Party) -> Json:
    return without(await bench.resume(device), "resume_signature")


@_add_forgery("der", "A signature is 64 raw bytes, not DER.", "R60")
async def _der(bench: Bench, device: Party) -> Json:
    raw = device.key.sign(canonical(resume := await bench.resume(device)))
    der = encode_dss_signature(int.from_bytes(raw[:32]), int.from_bytes(raw[32:]))
    return _proof(resume, signature=to_text(der))


@_add_forgery("other-signer", "Another key's signature fails.", "R65", _BAD)
async def _other_signer(bench: Bench, device: Party) -> Json:
    return Party().sign(await bench.resume(device))


@_add_forgery("altered", "A member changed after signing fails.", "R65", _BAD)
async def _altered(bench: Bench, device: Party) -> Json:
    return _proof(await bench.resume(device), nonce=unique())


@_add_forgery("stale", "The window is five minutes at most.", "R69", "staleResumeTimestamp")
async def _stale(bench: Bench, device: Party) -> Json:
    return await bench.resume(device, timestamp=stamp(time.time() - 302))


@_add_forgery("future", "The window also ends in the future.", "R69", "staleResumeTimestamp")
async def _future(bench: Bench, device: Party) -> Json:
    return await bench.resume(device, timestamp=stamp(time.time() + 320))


@_add_forgery("foreign-session", "Another Device's session fails.", "R74", "deviceNotTrusted")
async def _foreign_session(bench: Bench, device: Party) -> Json:
    return await bench.resume(await bench.paired(), session_id=device.session_id)


@_add_forgery("pending", "A pending Device cannot resume.", "R73", "deviceNotTrusted")
async def _pending(bench: Bench, device: Party) -> Json:
    return await bench.resume(await bench.pending(), session_id=device.session_id)


@_add_forgery("nonce-reused", "A nonce works once.", "R70", "reusedResumeNonce")
async def _nonce_reused(bench: Bench, device: Party) -> Json:
    await bench.attach(device, await bench.resume(device, nonce=(nonce := unique())))
    return await bench.resume(device, nonce=nonce)


@cases.add(
    "resume.nonce-unburnt",
    "A bad signature does not use up its nonce.",
    covers="R72",
    hooks="approve",
)
async def nonce_unburnt(bench: Bench, probe: Probe) -> None:
    resume = await bench.resume(device := await bench.paired())
    await bench.turned_away(Party().sign(resume))
    await bench.attach(device, resume)


@cases.add(
    "resume.reveals-nothing",
    "Without the key, what exists gets the same answer as what does not.",
    covers="R73 R76",
    hooks="approve",
)
async def reveals_nothing(bench: Bench, probe: Probe) -> None:
    device, stranger = await bench.paired(), Party()
    guesses: list[Json] = [
        {},
        {"app_device_id": device.id},
        {"app_device_id": device.id, "session_id": device.session_id},
    ]
    answers = [await bench.turned_away(await bench.resume(stranger, **guess)) for guess in guesses]
    for answer in answers[1:]:
        probe.equal(without(answer, "session_id"), without(answers[0], "session_id"), "the answer")


@cases.add(
    "resume.rotation", "After rotation, only the new ID works.", covers="R78 R79", hooks="approve"
)
async def rotation(bench: Bench, probe: Probe) -> None:
    first = (device := await bench.paired()).session_id
    await bench.attach(device)
    await bench.attach(device)
    if device.session_id == first:
        probe.warn("a new session_id, as §16 demands and §14 allows", "the same one")
    else:
        await bench.turned_away(await bench.resume(device, session_id=first))
    await bench.attach(device)


@cases.add(
    "resume.replaces",
    "A second socket replaces the first.",
    section="9",
    covers="R80",
    hooks="approve",
)
async def replaces(bench: Bench, probe: Probe) -> None:
    older = await bench.attach(device := await bench.paired())
    newer = await bench.attach(device)
    probe.equal((await bench.closes(older, 1000))["reason"], REPLACED, "the reason")
    await newer.settle()


@cases.add(
    "resume.rejected", "A rejected Device cannot resume.", covers="R73", hooks="approve reject"
)
async def rejected_resume(bench: Bench, probe: Probe) -> None:
    other = await bench.paired()
    await bench.hook("reject", device=(device := await bench.pending()).id)
    answer = await bench.turned_away(await bench.resume(device, session_id=other.session_id))
    bench.diagnosed(answer, "deviceNotTrusted")


@cases.add(
    "revoke.resume", "A revoked Device cannot resume.", covers="R75 R87", hooks="approve revoke"
)
async def revoked_resume(bench: Bench, probe: Probe) -> None:
    await bench.hook("revoke", device=(device := await bench.paired()).id)
    bench.diagnosed(await bench.turned_away(await bench.resume(device)), "runtimeRevokedDevice")


@cases.add(
    "revoke.live",
    "Revocation ends a live socket, and no other.",
    covers="R88",
    hooks="approve revoke",
)
async def revoked_live(bench: Bench, probe: Probe) -> None:
    other, peer = await bench.chatting(), await bench.chatting(device := await bench.paired())
    await bench.hook("revoke", device=device.id)
    await peer.send(peer.routed("conversation.list"))
    answer = await peer.until("conversation.listed", "session.expired")
    probe.expect(answer["type"] != "conversation.listed", "a refusal", answer)
    await bench.closes(peer)
    probe.expect(peer.all("session.expired"), "session.expired", peer.seen[-1])
    await other.settle()


@cases.add(
    "scope.no-wildcard",
    "An ordinary Device has no * scope.",
    section="13",
    covers="R101",
    hooks="approve",
)
async def no_wildcard(bench: Bench, probe: Probe) -> None:
    [resumed] = (await bench.attach(await bench.paired())).all("session.resumed")
    scopes = at(resumed, "payload", "authorization_scopes")
    probe.expect(not isinstance(scopes, list) or "*" not in scopes, "named scopes", scopes)


def _add_scope(scope: str, covers: str) -> None:
    rule = f"What needs {scope} is denied without it, and has no effect."

    @cases.add(f"scope.{scope}", rule, section="13", covers=covers, hooks="approve scopes")
    async def check(bench: Bench, probe: Probe) -> None:
        device = await bench.paired()
        await bench.hook(
            "scopes", device=device.id, scopes=" ".join(s for s in SCOPES if s != scope)
        )
        await bench.status(device)
        peer = await bench.chatting(device)
        conversation = "c" if scope == "message:create" else await bench.conversation(peer)
        frames = privileged(peer.route, conversation)
        for frame in frames[scope]:
            await peer.refuses(frame, "authorization.denied")
        # Only that scope is missing, so something that needs another is still allowed.
        other = "conversation:sync" if scope == "conversation:list" else "conversation:list"
        await peer.ask(frames[other][0], f"{other.replace(':', '.')}ed")
        if scope == "conversation:delete":
            await peer.ask(frames["conversation:sync"][0], "conversation.synced")


for _number, _scope in enumerate(SCOPES, 91):
    _add_scope(_scope, f"R{_number}")
