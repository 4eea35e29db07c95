"""Cases on how an App pairs."""

import asyncio
import json

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.app.fake import (
    always,
    introduction,
)
from moorage.conformance.ripdock.app.stage import QUIET_SECONDS, Stage
from moorage.conformance.ripdock.frames import (
    Json,
    Party,
    event,
    without,
)
from moorage.conformance.ripdock.variations import variations
from moorage.protocols.ripdock import RipDockError, decode_body, routes
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.keys import check_identity

cases = Cases[Stage]("9 Identity and trust")


_CODE = routes.PAIR.format(code="123456")


def _qr(stage: Stage, **members: object) -> Json:
    return {
        "runtime_url": routes.socket_url(stage.fake.url, _CODE),
        "pairing_code": "123456",
        **members,
    }


def paired_device(stage: Stage, probe: Probe) -> m.DeviceIdentity:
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
    stage.fake.redirect = f"http://{address}"
    await stage.refuses("pair", **stage.pairing())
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
    paired_device(stage, probe)
    calls = [(method, path) for method, path, _ in stage.fake.calls]
    probe.expect(("POST", routes.REQUEST) in calls, "a request", calls)
    before = calls[: calls.index(("POST", routes.REQUEST))]
    is_sound = ("GET", routes.IDENTITY) in before and ("GET", routes.METADATA) not in before
    probe.expect(is_sound, "the identity to be fetched first, and no metadata", calls)


@cases.add(
    "pairing.qr",
    "It opens the QR's route, and chats on /ripdock/app.",
    section="15",
    covers="A3 A4 A15 A16",
)
async def qr(stage: Stage, probe: Probe) -> None:
    await stage.do("pair", **stage.pairing(_qr(stage, runtime_id=stage.fake.party.id)))
    await stage.do("connect")
    stage.check_frames()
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
    "pairing.untrusted",
    "A pairing that was rejected or revoked does not connect.",
    section="9",
    covers="A12",
)
async def untrusted(stage: Stage, probe: Probe) -> None:
    for stage.fake.trust_state in ("rejected", "revoked", "identityMismatch"):
        await stage.refuses("pair", **stage.pairing())
        await stage.refuses("connect")
    probe.equal(stage.fake.got("session.resume"), [], "its resumes")


@cases.add(
    "pairing.strict-key",
    "An identity whose key is not strict, or not its hash, is refused.",
    section="9",
    covers="A6",
)
async def strict_key(stage: Stage, probe: Probe) -> None:
    sound = dict(stage.fake.party.common)
    key = sound["publicKey"]
    for wrong in (
        key | {"d": "A" * 43},
        key | {"crv": "P-384"},
        key | {"x": key["x"] + "="},
        Party().common["publicKey"] | {"key_id": key["key_id"]},
    ):
        stage.fake.party.common = sound | {"publicKey": wrong}
        await stage.refuses("pair", **stage.pairing())


@cases.add(
    "pairing.qr-shape",
    "A QR payload with a wrong shape or key is refused, with no socket.",
    section="15",
    covers="A13 A14",
)
async def qr_shape(stage: Stage, probe: Probe) -> None:
    url = routes.socket_url(stage.fake.url, routes.PAIR.format(code="123456"))
    sound, other = {"runtime_url": url, "pairing_code": "123456"}, Party(stage.fake.party.id)
    changes: list[Json] = [
        {"pairing_code": "12345"},
        {"pairing_code": 123456},
        {"extra": 1},
        {"runtime_public_key": other.common["publicKey"]},
        {"runtime_identity": other.as_runtime},
    ]
    for wrong in (without(sound, "pairing_code"), *(sound | change for change in changes)):
        await stage.refuses("pair", **stage.pairing(wrong))
    probe.equal([path for how, path, _ in stage.fake.calls if how == "WS"], [], "its sockets")


@cases.add(
    "pairing.pending",
    "It waits while a pairing is pending, and connects only if that ends in trust.",
    covers="A12 A17 A19",
)
async def pending(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    for ending in ("rejected", "expired", "trusted"):
        fake.trust_state, fake.calls = "pendingApproval", []
        pairing = asyncio.create_task(stage.attempt("pair", **stage.pairing()))
        probe.cleanup.callback(pairing.cancel)

        def has_asked_or_given_up(pairing: asyncio.Task[Json] = pairing) -> bool:
            return pairing.done() or any(path == routes.STATUS for _, path, _ in fake.calls)

        await probe.eventually(has_asked_or_given_up, "a request for the status")
        if pairing.done():
            probe.skip("The adapter does not wait for an approval.")
        early = [path for method, path, _ in fake.calls if method == "WS" or "metadata" in path]
        probe.equal(early, [], "what it opened before it was trusted")
        fake.trust_state = ending
        await pairing
        await (stage.do if ending == "trusted" else stage.refuses)("connect")
    probe.equal(len(fake.got("session.resume")), 1, "the number of resumes")


@cases.add(
    "pairing.stray-result",
    "A result about another Runtime or another Device gives no trust.",
    covers="A5 A12",
)
async def stray_result(stage: Stage, probe: Probe) -> None:
    for member in ("runtimeId", "deviceId"):
        stage.fake.result = {member: Party().id}
        await stage.refuses("pair", **stage.pairing())
    probe.equal(stage.fake.got("session.resume"), [], "its resumes")


@cases.add(
    "pairing.any-form",
    "It pairs whichever optional members and forms the identity and the result have.",
    section="10",
    covers="A5 A17",
)
async def any_form(stage: Stage, probe: Probe) -> None:
    fake = stage.fake
    for each in variations(
        m.RuntimeIdentity, fake.url, **without(fake.party.as_runtime, "createdAt")
    ):
        if each.is_valid:
            fake.party.common["createdAt"] = each.frame["createdAt"]
            await stage.do("pair", **stage.pairing())
    fixed = {"runtimeId": fake.party.id, "trustState": "trusted", "session_id": fake.session_id}
    for each in variations(m.PairingResult, fake.url, **fixed):
        if each.is_valid and not each.change.startswith("runtimeAgents[0].settings"):
            fake.result = without(each.frame, "deviceId")
            await stage.do("pair", **stage.pairing())


def _claims(party: Party) -> Json:
    """All that a QR payload or pairing.connected may say of a Runtime."""
    names = ("runtime_public_key", "runtime_public_key_fingerprint", "runtime_identity")
    return {name: introduction(party)[name] for name in ("runtime_id", *names)}


@cases.add(
    "pairing.qr-claims",
    "A QR payload is taken with each true claim about the Runtime, and with no false one.",
    section="15",
    covers="A13 A14",
)
async def qr_claims(stage: Stage, probe: Probe) -> None:
    fake, true = stage.fake, _claims(stage.fake.party)
    renamed = {"runtime_identity": fake.party.as_runtime | {"runtimeId": Party().id}}
    for name, false in (*_claims(Party()).items(), *renamed.items()):
        await stage.refuses("pair", **stage.pairing(_qr(stage, **true | {name: false})))
    whole = variations(m.PairingConnected, fake.url, session_id=fake.session_id, **true)[0].frame
    about_device = [name for name in whole if name.startswith(("app_", "device_", "trust_"))]
    fake.answers["(code)"] = always(without(whole, *about_device))
    for claims in (true, *({name: claim} for name, claim in true.items())):
        await stage.do("pair", **stage.pairing(_qr(stage, **claims)))


@cases.add(
    "pairing.connected-elsewhere",
    "A pairing.connected that names another identity gives no trust.",
    covers="A5",
)
async def connected_elsewhere(stage: Stage, probe: Probe) -> None:
    connected = event("pairing.connected", session_id=stage.fake.session_id)
    for name, false in _claims(Party()).items():
        stage.fake.answers["(code)"] = always(connected | {name: false})
        await stage.refuses("pair", **stage.pairing(_qr(stage)))
