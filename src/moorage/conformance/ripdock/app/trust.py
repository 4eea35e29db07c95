"""Cases on how an App resumes, comes back, and stops for good."""

import asyncio
import json
import time

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import (
    BASE_PATH,
    always,
    introduction,
)
from moorage.conformance.ripdock.app.pairing import paired_device
from moorage.conformance.ripdock.app.stage import QUIET_SECONDS, Stage
from moorage.conformance.ripdock.frames import (
    Json,
    Party,
    at,
    event,
    secrets_in,
    unique,
)
from moorage.protocols.ripdock import decode, routes
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.errors import REPLACED
from moorage.protocols.ripdock.keys import is_signed_by
from moorage.protocols.ripdock.times import SECOND, nanoseconds

cases = Cases[Stage]("9 Identity and trust")


@cases.add(
    "resume.signed",
    "Its first message is a resume, freshly signed for this route.",
    section="14",
    covers="A24 A25 A26 A28 A55",
)
async def signed(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    first = next(f for f in stage.fake.sockets[0] if f.get("type") != "app.identity")
    probe.equal(first.get("type"), "session.resume", "the first message")
    proof = first.get("resume_signature")
    probe.equal(at(proof, "route"), BASE_PATH + routes.APP, "the route")
    resume, device = decode(json.dumps(first)), paired_device(stage, probe)
    assert isinstance(resume, m.SessionResume)
    age = abs(time.time() - nanoseconds(resume.resume_signature.timestamp) / SECOND)
    probe.expect(age < 120, "the present time", resume.resume_signature.timestamp)
    probe.expect(is_signed_by(resume, device.public_key), "the paired key's signature", proof)
    named = [resume.runtime_id, resume.app_device_id]
    probe.equal(named, [stage.fake.party.id, device.device_id], "the IDs")
    async with probe.waiting_for("app.capabilities", 10):
        await stage.sent("app.capabilities")


@cases.add(
    "resume.reconnects",
    "After a loss it resumes with the rotated ID and a new nonce.",
    section="20",
    covers="A27 A29 A30",
)
async def reconnects(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    rotated = stage.fake.session_id
    await stage.fake.hang_up()
    first, second = await stage.sent("session.resume"), await stage.sent("session.resume", 2)
    probe.expect(second.get("session_id") == rotated, "the rotated ID", "another")
    probe.equal(second.get("app_device_id"), first.get("app_device_id"), "the Device")
    nonces = {str(at(each, "resume_signature", "nonce")) for each in (first, second)}
    probe.expect(len(nonces) == 2, "a new nonce", "the same")


@cases.add("resume.relaunch", "Identity and session outlast the process.", covers="A21")
async def relaunch(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    await stage.launch()
    await stage.do("connect")
    first, last = stage.fake.got("session.resume")[0], await stage.sent("session.resume", 2)
    probe.equal(last.get("app_device_id"), first.get("app_device_id"), "the Device")


@cases.add(
    "resume.backoff",
    "It keeps trying while throttled, but not in a storm.",
    section="20",
    covers="A11 A31",
)
async def backoff(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    fake, calls = stage.fake, len(stage.fake.calls)
    fake.is_reachable = False
    fake.answers["session.resume"] = always(
        event("error", code="runtime.rate_limited", message="No.")
    )
    await fake.hang_up()
    await asyncio.sleep(QUIET_SECONDS)
    probe.expect(len(fake.calls) - calls <= 20, "at most 20 calls", len(fake.calls) - calls)
    before = fake.session_id
    fake.is_reachable, fake.answers["session.resume"] = True, fake.greeting
    await probe.eventually(lambda: fake.session_id != before, "it to come back")


@cases.add(
    "resume.passing-trouble",
    "It tries again after a resume is throttled, or finds the Runtime unavailable.",
    section="20",
    covers="A11 A31",
)
async def passing_trouble(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    fake, codes = stage.fake, ["runtime.rate_limited", "runtime.unavailable"]
    fake.answers["session.resume"] = lambda resume: (
        [event("error", code=codes.pop(), message="No.")] if codes else fake.greeting(resume)
    )
    await fake.hang_up()
    await stage.sent("app.capabilities", 2)
    await stage.do("create")


@cases.add("resume.required", "When told to resume, it does.", section="11", covers="A32")
async def required(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    await stage.fake.push(event("error", code="session.resume_required", message="Resume."))
    await stage.sent("session.resume", 2)


@cases.add(
    "resume.refused",
    "After a refusal it is not resumed, and sends no signature twice.",
    section="11",
    covers="A32 A33 A34 A35",
)
async def refused(stage: Stage, probe: Probe) -> None:
    await stage.do("pair", **stage.pairing())
    for code, diagnostic in (
        ("session.signature_invalid", "invalidSignature"),
        ("session.invalid", "reusedResumeNonce"),
        ("session.invalid", "staleResumeTimestamp"),
        ("session.invalid", "deviceNotTrusted"),
        ("session.invalid", "routeMismatch"),
    ):
        error = event("error", code=code, message="No.", connection_security_error=diagnostic)
        stage.fake.answers["session.resume"] = always(error)
        await stage.refuses("connect")
    kinds = {str(frame.get("type")) for frames in stage.fake.sockets for frame in frames}
    probe.equal(sorted(kinds - {"app.identity", "ping"}), ["session.resume"], "what it sent")
    nonces = [str(at(f, "resume_signature", "nonce")) for f in stage.fake.got("session.resume")]
    probe.equal(len(set(nonces)), len(nonces), "the number of different nonces")


@cases.add(
    "resume.many",
    "Each of many resumes has a new nonce, and the newest ID outlasts the process.",
    section="20",
    covers="A18 A21 A27 A29 A55 A103",
)
async def many_resumes(stage: Stage, probe: Probe) -> None:
    await stage.connect()
    for _ in range(8):
        await stage.do("connect")
    frames = [frame for socket in stage.fake.sockets for frame in socket]
    probe.expect(
        not any(each in stage.log for each in secrets_in(frames)), "no secret in its log", "one"
    )
    newest, before = stage.fake.session_id, len(stage.fake.got("session.resume"))
    await stage.launch()
    await stage.do("connect")
    resumes = stage.fake.got("session.resume")
    probe.expect(resumes[before].get("session_id") == newest, "the newest session ID", "another")
    nonces = {str(at(each, "resume_signature", "nonce")) for each in resumes}
    probe.equal(len(nonces), len(resumes), "the number of different nonces")
    await stage.sent("app.capabilities", len(resumes))


def _add_change(name: str, covers: str, *, keeps_id: bool) -> None:
    @cases.add(
        f"identity.{name}", "If that changes it fails closed, until a person acts.", covers=covers
    )
    async def check(stage: Stage, probe: Probe) -> None:
        await stage.connect()
        real = stage.fake.party
        stage.fake.party = Party(real.id if keeps_id else None)
        await stage.launch()
        await stage.refuses("connect")
        stage.fake.party = real
        await stage.stays_away()


_add_change("other-id", "A7 A9", keeps_id=False)
_add_change("other-key", "A8 A9", keeps_id=True)


@cases.add(
    "identity.changed-while-away",
    "It stops if another key answers when it reconnects.",
    section="9",
    covers="A5 A8 A9",
)
async def changed_while_away(stage: Stage, probe: Probe) -> None:
    await stage.chat()
    stage.fake.party = Party(stage.fake.party.id)
    await stage.fake.hang_up()
    await asyncio.sleep(1)
    await stage.refuses("create")
    probe.equal(len(stage.fake.got("conversation.create")), 1, "the number of creates")


def _add_other_key(name: str, *members: str) -> None:
    rule = "It stops if the socket gives its Runtime another key, in any place."

    @cases.add(f"identity.{name}", rule, section="9", covers="A5 A8")
    async def check(stage: Stage, probe: Probe) -> None:
        await stage.connect()
        ours, other = introduction(stage.fake.party), introduction(Party(stage.fake.party.id))
        await stage.fake.push(ours | {member: other[member] for member in members})
        await probe.eventually(lambda: stage.fake.close_codes, "it to close")
        await stage.refuses("create")


_KEY = ("runtime_public_key", "runtime_public_key_fingerprint")
_add_other_key("other-key-on-socket", *_KEY, "runtime_identity")
_add_other_key("other-key-beside-identity", *_KEY)
_add_other_key("other-key-in-identity", "runtime_identity")


def _add_ending(name: str, rule: str, covers: str, *last: Json, reason: str = "") -> None:
    @cases.add(f"ending.{name}", rule, section="11", covers=covers)
    async def check(stage: Stage, probe: Probe) -> None:
        await stage.connect()
        await stage.fake.push(*last)
        await stage.fake.hang_up(1000, reason)
        await stage.stays_away()
        await stage.refuses("create")


_add_ending(
    "expired",
    "After expiry it waits for a person.",
    "A36",
    event("session.expired", session_id=unique(), code="session.expired"),
)
_add_ending(
    "revoked",
    "After revocation it waits for a person.",
    "A36",
    event("error", code="session.revoked", message="No."),
)
_add_ending(
    "expired-error",
    "An error that reports expiry is taken like session.expired.",
    "A36",
    event("error", code="session.expired", message="No."),
)
_add_ending("replaced", "It does not fight the socket that replaced it.", "A31", reason=REPLACED)
_add_ending(
    "version",
    "It stops if its version is not supported.",
    "A37",
    event(
        "error",
        code="protocol.invalid_payload",
        message="No.",
        connection_security_error="unsupportedProtocolVersion",
    ),
)
_add_ending(
    "other-identity",
    "It stops if the socket names another Runtime.",
    "A5 A9",
    introduction(Party()),
)


@cases.add(
    "ending.explained",
    "Its user can tell an expiry from a changed identity, since each needs another remedy.",
    section="11",
    level="optional",
    covers="A9 A36",
)
async def explained(stage: Stage, probe: Probe) -> None:
    expiry = event("session.expired", session_id=unique(), code="session.expired")
    words = []
    for ending in (expiry, introduction(Party())):
        await stage.launch(afresh=True)
        await stage.connect()
        await stage.fake.push(ending)
        await stage.fake.hang_up(1000)
        await stage.stays_away()
        words.append((await stage.refuses("create")).get("error"))
    probe.expect(words[0] != words[1], "other words for each cause", words)
