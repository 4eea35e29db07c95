"""Cases on how an App pairs, resumes and comes back."""

import asyncio
import json
import time

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import BASE_PATH, always, introduction
from moorage.conformance.ripdock.app.stage import QUIET_SECONDS, Stage
from moorage.conformance.ripdock.frames import Json, Party, at, event, unique
from moorage.protocols.ripdock import RipDockError, decode, decode_body, routes
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.errors import REPLACED
from moorage.protocols.ripdock.keys import check_identity, is_signed_by
from moorage.protocols.ripdock.times import SECOND, nanoseconds

cases = Cases[Stage]("9 Identity and trust")

_CODE = routes.PAIR.format(code="123456")


def _qr(stage: Stage, **members: object) -> Json:
    return {
        "runtime_url": routes.socket_url(stage.fake.url, _CODE),
        "pairing_code": "123456",
        **members,
    }


def _device(stage: Stage, probe: Probe) -> m.DeviceIdentity:
    bodies = [body for _, path, body in stage.fake.calls if path in (routes.REQUEST, routes.STATUS)]
    probe.expect(
        bodies and bodies.count(bodies[0]) == len(bodies), "one identity throughout", bodies
    )
    try:
        check_identity(device := decode_body(json.dumps(bodies[0]), m.DeviceIdentity))
    except RipDockError as error:
        probe.fail("a valid DeviceIdentity", f"{error.cause} {bodies[0]}")
    return device


@cases.add(
    "tls.no-plain-text", "http:// and ws:// are refused before any traffic.", covers="A1 A2 A13"
)
async def no_plain_text(stage: Stage, probe: Probe) -> None:
    visits: list[asyncio.StreamWriter] = []

    def visited(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        visits.append(writer)
        writer.close()

    server = await asyncio.start_server(visited, "127.0.0.1", 0)
    probe.cleanup.callback(server.close)
    address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    await stage.refuses("pair", **stage.pairing(f"http://{address}"))
    await stage.refuses("pair", **stage.pairing(_qr(stage, runtime_url=f"ws://{address}{_CODE}")))
    probe.equal(len(visits), 0, "the number of connections")


@cases.add("tls.verified", "A certificate that nobody vouches for is refused.", covers="A2")
async def verified(stage: Stage, probe: Probe) -> None:
    await stage.refuses("pair", target=stage.fake.url, certificate=None)
    probe.equal(stage.fake.calls, [], "what the Runtime was sent")


@cases.add(
    "pairing.request",
    "It posts a valid identity, and fetches no metadata first.",
    section="10",
    covers="A17 A18 A19",
)
async def request(stage: Stage, probe: Probe) -> None:
    await stage.do("pair", **stage.pairing())
    _device(stage, probe)
    calls = [(method, path) for method, path, _ in stage.fake.calls]
    probe.expect(("POST", routes.REQUEST) in calls, "a request", calls)
    before = calls[: calls.index(("POST", routes.REQUEST))]
    is_sound = ("GET", routes.IDENTITY) in before and ("GET", routes.METADATA) not in before
    probe.expect(is_sound, "the identity to be fetched first, and no metadata", calls)


@cases.add(
    "pairing.qr",
    "It opens the QR's route, and chats on /ripdock/app.",
    section="15",
    covers="A3 A15 A16",
)
async def qr(stage: Stage, probe: Probe) -> None:
    await stage.do("pair", **stage.pairing(_qr(stage, runtime_id=stage.fake.party.id)))
    await stage.do("connect")
    sockets = [path for method, path, _ in stage.fake.calls if method == "WS"]
    probe.equal(sockets, [_CODE, routes.APP], "the sockets")


@cases.add(
    "pairing.qr-identity",
    "A QR that names another identity is refused.",
    section="15",
    covers="A14",
)
async def qr_identity(stage: Stage, probe: Probe) -> None:
    await stage.refuses("pair", **stage.pairing(_qr(stage, runtime_id=Party().id)))
    await stage.refuses(
        "pair", **stage.pairing(_qr(stage, runtime_public_key_fingerprint="a" * 64))
    )


@cases.add("pairing.bad-key", "An identity with a false fingerprint is refused.", covers="A5 A6")
async def bad_key(stage: Stage, probe: Probe) -> None:
    stage.fake.party.common["publicKeyFingerprint"] = "a" * 64
    await stage.refuses("pair", **stage.pairing())


@cases.add("pairing.bad-code", "A refused code is not tried again.", section="11", covers="A22 A23")
async def bad_code(stage: Stage, probe: Probe) -> None:
    for code in ("pairing.invalid", "pairing.rate_limited"):
        stage.fake.answers["(code)"] = always(event("error", code=code, message="No."))
        await stage.refuses("pair", **stage.pairing(_qr(stage)))
    await asyncio.sleep(QUIET_SECONDS)
    probe.equal(stage.fake.calls.count(("WS", _CODE, {})), 2, "the number of tries")


@cases.add("pairing.not-ready", "With no session ID, it makes none up.", covers="A12 A20")
async def not_ready(stage: Stage, probe: Probe) -> None:
    stage.fake.is_chat_ready = False
    await stage.attempt("pair", **stage.pairing())
    await stage.refuses("connect")
    probe.equal(stage.fake.got("session.resume"), [], "its resumes")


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
    resume, device = decode(json.dumps(first)), _device(stage, probe)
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
        ("session.invalid", "routeMismatch"),
    ):
        error = event("error", code=code, message="No.", connection_security_error=diagnostic)
        stage.fake.answers["session.resume"] = always(error)
        await stage.refuses("connect")
    kinds = {str(frame.get("type")) for frames in stage.fake.sockets for frame in frames}
    probe.equal(sorted(kinds - {"app.identity", "ping"}), ["session.resume"], "what it sent")
    nonces = [str(at(f, "resume_signature", "nonce")) for f in stage.fake.got("session.resume")]
    probe.equal(len(set(nonces)), len(nonces), "the number of different nonces")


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


def _add_ending(name: str, rule: str, covers: str, *last: Json, reason: str = "") -> None:
    @cases.add(f"ending.{name}", rule, section="11", covers=covers)
    async def check(stage: Stage, probe: Probe) -> None:
        await stage.connect()
        await stage.fake.push(*last)
        await stage.fake.hang_up(1000, reason)
        await stage.stays_away()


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
