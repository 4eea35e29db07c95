"""Cases on identity and pairing."""

import json
from collections.abc import Callable

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import Json, Party, at, event, loads, without
from moorage.conformance.ripdock.runtime.bench import Bench
from moorage.conformance.ripdock.runtime.peer import Peer
from moorage.protocols.ripdock import RipDockError, decode_body, routes
from moorage.protocols.ripdock import messages as m
from moorage.protocols.ripdock.keys import check_identity

cases = Cases[Bench]("10 Routes")

_TRUSTED_ONLY = {"session_id", "runtimeMetadata", "runtimeAgents"}


def is_emoji(icon: object) -> bool:
    return icon in (None, "") or (isinstance(icon, str) and not any(c.isalpha() for c in icon))


def _tells_nothing(probe: Probe, result: Json) -> None:
    probe.equal(sorted(_TRUSTED_ONLY & result.keys()), [], "what only a trusted result may have")


async def code_refused(bench: Bench, peer: Peer) -> None:
    answer = await peer.until("pairing.connected")
    bench.probe.equal(answer.get("code", answer["type"]), "pairing.invalid", "the answer")
    await bench.closes(peer)


@cases.add("identity.public", "The identity is valid, with a real key.", covers="R23 R24 R25 R26")
async def identity_public(bench: Bench, probe: Probe) -> None:
    bench.conforms(body := await bench.identity(), m.RuntimeIdentity)
    try:
        check_identity(decode_body(json.dumps(body), m.RuntimeIdentity))
    except RipDockError as error:
        probe.fail("a P-256 key that is named by its hash", error.cause)


@cases.add("identity.agrees", "The socket gives the same identity.", covers="R27", hooks="approve")
async def identity_agrees(bench: Bench, probe: Probe) -> None:
    identity = await bench.identity()
    said = await (await bench.attach(await bench.paired())).expect("runtime.identity")
    for flat, name in (
        ("runtime_id", "runtimeId"),
        ("runtime_public_key", "publicKey"),
        ("runtime_public_key_fingerprint", "publicKeyFingerprint"),
    ):
        probe.equal(
            [said.get(flat), at(said, "runtime_identity", name)], [identity.get(name)] * 2, name
        )


@cases.add("identity.metadata", "A stranger gets no metadata or agents.", covers="R30")
async def metadata(bench: Bench, probe: Probe) -> None:
    _tells_nothing(probe, loads((await bench.http("GET", routes.METADATA)).content))


@cases.add(
    "pairing.request",
    "A request is pending until approved, however often it is made.",
    covers="R34 R36 R37 R40",
)
async def request(bench: Bench, probe: Probe) -> None:
    device, runtime_id = Party(), (await bench.identity())["runtimeId"]
    for _ in range(2):
        bench.conforms(result := await bench.request(device.as_device), m.PairingResult)
        named = [result["runtimeId"], result["deviceId"], result["trustState"]]
        probe.equal(named, [runtime_id, device.id, "pendingApproval"], "the result")
        _tells_nothing(probe, result)
    _tells_nothing(probe, await bench.status(device))


def _add_bad_identity(name: str, rule: str, spoil: Callable[[Json], Json]) -> None:
    @cases.add(f"pairing.refuses.{name}", rule, section="9", covers="R35")
    async def check(bench: Bench, probe: Probe) -> None:
        state = (await bench.request(spoil(Party().as_device))).get("trustState")
        probe.expect(state not in ("pendingApproval", "trusted"), "a refusal", state)
        await bench.identity()


def _key(body: Json, **members: str) -> Json:
    return body | {"publicKey": body["publicKey"] | members}


_add_bad_identity("no-key", "A key is required.", lambda b: without(b, "publicKey"))
_add_bad_identity("private-key", "A private member is refused.", lambda b: _key(b, d="A" * 43))
_add_bad_identity("curve", "The curve is P-256.", lambda b: _key(b, crv="P-384"))
_add_bad_identity("key-type", "The key's type is EC.", lambda b: _key(b, kty="OKP"))
_add_bad_identity(
    "padded", "A coordinate has no padding.", lambda b: _key(b, x=b["publicKey"]["x"] + "=")
)
_add_bad_identity(
    "upper-case-id",
    "The key_id is in lower case.",
    lambda b: (
        _key(b, key_id=b["publicKeyFingerprint"].upper())
        | {"publicKeyFingerprint": b["publicKeyFingerprint"].upper()}
    ),
)
_add_bad_identity("pem", "Only a JWK is a key.", lambda b: b | {"publicKey": "-----BEGIN"})
_add_bad_identity(
    "not-a-uuid", "A deviceId is a UUID.", lambda b: b | {"deviceId": b["deviceId"][:20]}
)
_add_bad_identity("unknown-member", "The body is closed.", lambda b: b | {"session_id": "made-up"})
_add_bad_identity(
    "fingerprint",
    "The fingerprint is the key_id.",
    lambda b: b | {"publicKeyFingerprint": "a" * 64},
)
_add_bad_identity(
    "key-id",
    "The key_id is the key's hash.",
    lambda b: _key(b, key_id="a" * 64) | {"publicKeyFingerprint": "a" * 64},
)


@cases.add("pairing.status", "Status is a POST, and creates nothing.", covers="R38 R39")
async def status(bench: Bench, probe: Probe) -> None:
    device = Party()
    for _ in range(2):
        bench.conforms(result := await bench.status(device), m.PairingResult)
        probe.one_of(result["trustState"], ("notFound", "unpaired"), "the trustState")
    got = await bench.http("GET", f"{routes.STATUS}?deviceId={device.id}")
    probe.expect(got.status_code >= 400, "GET to fail", f"HTTP {got.status_code}")


@cases.add(
    "pairing.approved",
    "Approval gives that Device, and no other, a session.",
    section="9",
    covers="R31 R32 R33 R41 R42 R47",
    hooks="approve",
)
async def approved(bench: Bench, probe: Probe) -> None:
    other = await bench.pending()
    bench.conforms(result := await bench.status(await bench.paired()), m.PairingResult)
    probe.present(result.get("session_id"), "a session_id")
    if missing := _TRUSTED_ONLY - result.keys():
        probe.warn("metadata and agents", f"no {' or '.join(sorted(missing))}")
    for owner in (result.get("runtimeMetadata", {}), *result.get("runtimeAgents", ())):
        probe.expect(is_emoji(owner.get("icon")), "an emoji", owner.get("icon"))
    probe.equal(await bench.state(other), "pendingApproval", "the other Device's trustState")


@cases.add(
    "pairing.other-key", "A known ID with another key gains nothing.", covers="R46", hooks="approve"
)
async def other_key(bench: Bench, probe: Probe) -> None:
    device = await bench.paired()
    impostor = Party(device.id)
    for result in (await bench.status(impostor), await bench.request(impostor.as_device)):
        probe.expect(result.get("trustState") != "trusted", "no trust", result)
        _tells_nothing(probe, result)
    await bench.turned_away(await bench.resume(impostor, session_id=device.session_id))
    await bench.attach(device)


@cases.add(
    "pairing.rejected",
    "A rejected Device cannot ask again at once.",
    section="15",
    covers="R44",
    hooks="reject",
)
async def rejected(bench: Bench, probe: Probe) -> None:
    await bench.hook("reject", device=(device := await bench.pending()).id)
    probe.equal(
        (await bench.request(device.as_device)).get("trustState"), "rejected", "the trustState"
    )


@cases.add(
    "pairing.revoked",
    "A revoked Device cannot pair again.",
    section="15",
    covers="R45",
    hooks="approve revoke",
)
async def revoked(bench: Bench, probe: Probe) -> None:
    await bench.hook("revoke", device=(device := await bench.paired()).id)
    result = await bench.request(device.as_device)
    probe.equal(result.get("trustState"), "revoked", "the trustState")
    _tells_nothing(probe, result)


# A Runtime may have one code at a time, so these cases run alone.
@cases.add(
    "code.payload",
    "The QR payload is valid.",
    section="15",
    covers="R27 R49",
    hooks="code",
    alone=True,
)
async def code_payload(bench: Bench, probe: Probe) -> None:
    bench.conforms(payload := await bench.code(), m.QrPayload)
    identity = await bench.identity()
    probe.one_of(payload.get("runtime_id"), (None, identity["runtimeId"]), "its runtime_id")
    fingerprints = (None, identity.get("publicKeyFingerprint"))
    probe.one_of(payload.get("runtime_public_key_fingerprint"), fingerprints, "its fingerprint")


@cases.add("code.once", "A code connects, once.", covers="R50 R53", hooks="code", alone=True)
async def code_once(bench: Bench, probe: Probe) -> None:
    url = (await bench.code())["runtime_url"]
    connected = await (await bench.open(url)).expect("pairing.connected")
    probe.present(connected.get("session_id"), "a session_id")
    await code_refused(bench, await bench.open(url))


@cases.add("code.wrong", "A malformed code gets pairing.invalid and a close.", covers="R52")
async def code_wrong(bench: Bench, probe: Probe) -> None:
    await code_refused(bench, await bench.open(routes.PAIR.format(code="12345x")))


@cases.add(
    "code.near",
    "A code that is nearly right is refused, and spoils nothing.",
    covers="R50 R52",
    hooks="code",
    alone=True,
)
async def code_near(bench: Bench, probe: Probe) -> None:
    url = (await bench.code())["runtime_url"]
    for near in (url[:-1], f"{url}0", url[:-1] + "01"[url[-1] == "0"]):
        await code_refused(bench, await bench.open(near))
    await (await bench.open(url)).expect("pairing.connected")


async def _introduced(bench: Bench) -> tuple[Party, Peer, Json]:
    device, peer = Party(), await bench.open((await bench.code())["runtime_url"])
    key = device.as_device["publicKey"]
    parts = {"app_public_key": key, "app_public_key_fingerprint": key["key_id"]}
    await peer.send(
        event("app.identity", app_device_id=device.id, device_identity=device.as_device, **parts)
    )
    return device, peer, await peer.expect("pairing.connected")


@cases.add(
    "code.well-formed",
    "A pairing socket's events pass their schemas, with and without an identity.",
    covers="R3 R50",
    hooks="code",
    alone=True,
)
async def code_well_formed(bench: Bench, probe: Probe) -> None:
    await (await bench.open((await bench.code())["runtime_url"])).expect("pairing.connected")
    await _introduced(bench)
    bench.check_frames()


@cases.add(
    "code.no-trust",
    "A code alone gives no trust.",
    section="15",
    covers="R55",
    hooks="code",
    alone=True,
)
async def code_no_trust(bench: Bench, probe: Probe) -> None:
    device, peer, connected = await _introduced(bench)
    probe.expect(await bench.state(device) != "trusted", "no trust", "trusted")
    resume = await bench.resume(device, session_id=connected.get("session_id"))
    await bench.turned_away(resume)
    listing = event("conversation.list", runtime_id=resume["runtime_id"], agent_id="agent")
    await peer.refuses(listing, "session.resume_required", "authorization.denied")


@cases.add(
    "code.binds",
    "An identity sent with a code is bound.",
    covers="R51 R56",
    hooks="code approve",
    alone=True,
)
async def code_binds(bench: Bench, probe: Probe) -> None:
    device, peer, _ = await _introduced(bench)
    await peer.settle()
    probe.equal(await bench.state(device), "pendingApproval", "the trustState")
    await bench.hook("approve", device=device.id)
    await bench.status(device)
    await bench.attach(device)


@cases.add(
    "code.no-chat",
    "A pairing socket resumes nothing, and takes no privileged event.",
    covers="R21 R67 R77",
    hooks="code approve",
    alone=True,
)
async def code_no_chat(bench: Bench, probe: Probe) -> None:
    resume = await bench.resume(await bench.paired())
    peer = await bench.open((await bench.code())["runtime_url"])
    listing = event("conversation.list", runtime_id=resume["runtime_id"], agent_id="a")
    for request, grant in ((listing, "conversation.listed"), (resume, "session.resumed")):
        await peer.send(request)
        probe.expect((await peer.until(grant))["type"] != grant, "a refusal", grant)


@cases.add(
    "code.identity-parts",
    "An identity may come with a code in parts, and is not bound if they disagree.",
    covers="R35 R51",
    hooks="code",
    alone=True,
)
async def code_identity_parts(bench: Bench, probe: Probe) -> None:
    device, other = Party(), Party()
    parts = event(
        "app.identity", app_device_id=device.id, app_public_key=device.common["publicKey"]
    )
    whole = parts | {"device_identity": device.as_device}
    for frame in (
        whole | {"app_device_id": other.id},
        whole | {"app_public_key": other.common["publicKey"]},
        parts | {"app_public_key_fingerprint": other.common["publicKeyFingerprint"]},
        parts,
    ):
        peer = await bench.open((await bench.code())["runtime_url"])
        await peer.send(frame)
        await peer.send(event("ping"))
        await peer.until("pong")
        is_bound = await bench.state(device) == "pendingApproval"
        probe.equal(is_bound, frame is parts, "whether the Device is pending")
