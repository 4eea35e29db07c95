"""Cases on the transport, the envelope and malformed input."""

import json
from contextlib import suppress

import httpx2

from moorage.conformance import Cases, Probe
from moorage.conformance.ripdock.frames import Json, Party, at, event, loads, unique, without
from moorage.conformance.ripdock.runtime.bench import INVALID, Bench
from moorage.protocols.ripdock import routes

cases = Cases[Bench]("14 Malformed input")


@cases.add("transport.tls-only", "Nothing is served in plain text.", section="9", covers="R1")
async def tls_only(bench: Bench, probe: Probe) -> None:
    await bench.identity()
    plain = bench.target.url.replace("https", "http", 1) + routes.IDENTITY
    with suppress(httpx2.TransportError):
        body = loads((await bench.http("GET", plain)).content)
        probe.expect("runtimeId" not in body, "no identity over plain HTTP", body)


@cases.add(
    "transport.no-operator-routes",
    "The public origin has no operator's route.",
    section="10",
    covers="R2 R102",
)
async def no_operator_routes(bench: Bench, probe: Probe) -> None:
    device = await bench.pending()
    for route in ("/ripdock/admin/state", "/ripdock/admin/devices", "/v1/devices", "/openapi.json"):
        status = (await bench.http("GET", route)).status_code
        probe.expect(status >= 300, f"no {route}", f"HTTP {status}")
    for devices in ("/ripdock/admin/devices", "/v1/devices"):
        await bench.http("POST", f"{devices}/{device.id}/approve")
    probe.equal(await bench.state(device), "pendingApproval", "the trustState")


@cases.add(
    "transport.heartbeat", "A ping gets a pong.", section="19", covers="R18", hooks="approve"
)
async def heartbeat(bench: Bench, probe: Probe) -> None:
    await (await bench.attach(await bench.paired())).settle()


@cases.add(
    "transport.size-limit",
    "The announced limit counts UTF-8 bytes. Beyond it come message.too_large and close 1009.",
    covers="R4 R6 R7",
    hooks="approve",
)
async def size_limit(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    limit = at(peer.all("endpoint.policy"), 0, "payload", "max_message_bytes")
    probe.expect(type(limit) is int and 4096 <= limit <= 1 << 20, "a limit in range", limit)
    ping = json.dumps(event("ping"))
    await peer.send(ping.ljust(limit))
    await peer.expect("pong")
    await peer.refuses(json.dumps("é" * (limit // 2), ensure_ascii=False), "message.too_large")
    await bench.closes(peer, 1009)
    await (peer := await bench.chatting()).refuses(ping.ljust(limit + 1), "message.too_large")


@cases.add("transport.binary", "Binary gets an error and close 1003.", covers="R8")
async def binary(bench: Bench, probe: Probe) -> None:
    peer = await bench.open()
    await peer.refuses(json.dumps(event("ping")).encode(), "transport.invalid_message")
    await bench.closes(peer, 1003)


def _add_garbage(name: str, covers: str, code: str, *texts: str) -> None:
    @cases.add(f"transport.{name}", f"Such text gets {code}.", covers=covers)
    async def check(bench: Bench, probe: Probe) -> None:
        for text in texts:
            await (await bench.open()).refuses(text, code)
        await bench.identity()


_add_garbage(
    "invalid-json",
    "R9",
    "transport.invalid_json",
    '{"type":',
    "",
    "{'type':'ping'}",
    '{"type":NaN}',
    '{"type":"ping"}x',
)
_add_garbage("not-an-object", "R10", "transport.invalid_message", "[]", '"ping"', "1", "null")
_add_garbage("missing-type", "R11", "transport.missing_type", "{}", '{"type":""}', '{"type":1}')


def _add_invalid(name: str, rule: str, covers: str, *frames: Json) -> None:
    @cases.add(f"envelope.{name}", rule, section="8", covers=covers, hooks="approve")
    async def check(bench: Bench, probe: Probe) -> None:
        peer = await bench.chatting()
        for frame in frames:
            await peer.refuses(frame, INVALID)
        await peer.settle()


_UPLOAD = {"mime_type": "image/png", "size_bytes": 1}
_BLOCK = {"kind": "hologram", "mime_type": "text/plain", "content": ""}
_add_invalid(
    "unknown-event",
    "An unknown event is refused, and the socket stays open.",
    "R12",
    event("future.event"),
    event("activity.status"),
)
_add_invalid("unknown-member", "An unknown member is refused.", "R13", event("pong", extra=1))
_add_invalid(
    "unknown-nested-member",
    "An unknown member is refused at any depth.",
    "R13",
    event("transfer.request", conversation_id="c", payload=_UPLOAD | {"extra": 1}),
)
_add_invalid(
    "block-kind", "An unknown kind is refused.", "R17", event("message.block", block=_BLOCK)
)
_add_invalid(
    "transfer-events",
    "Malformed transfer events are refused on the main socket.",
    "R173",
    event("transfer.ready", conversation_id="c", payload={"transfer_url": "ws://localhost"}),
    event("transfer.completed", conversation_id="c", payload={"transfer_id": "t", "size_bytes": 0}),
    event("transfer.failed", conversation_id="c", payload={"code": "", "message": ""}),
)


@cases.add(
    "envelope.version",
    "Another version, or none, is refused.",
    section="7",
    covers="R14",
    hooks="approve",
)
async def version(bench: Bench, probe: Probe) -> None:
    peer = await bench.chatting()
    sound = peer.routed("conversation.list")
    for frame in (without(sound, "protocol_version"), sound | {"protocol_version": 1}):
        await peer.refuses(frame, INVALID)
    await peer.refuses(sound | {"protocol_version": "2"}, INVALID)


@cases.add(
    "envelope.before-resume",
    "Every privileged event before resume gets session.resume_required.",
    covers="R16 R57 R77",
)
async def before_resume(bench: Bench, probe: Probe) -> None:
    runtime_id = (await bench.identity())["runtimeId"]
    for frames in privileged({"runtime_id": runtime_id, "agent_id": "agent"}, "c").values():
        for frame in frames:
            await (await bench.open()).refuses(frame, "session.resume_required")
    peer = await bench.open()
    await peer.refuses(event("future.event"), INVALID, "session.resume_required")
    told = [
        f
        for p in bench.peers
        for kind in ("agents", "slash_commands")
        for f in p.all(f"runtime.{kind}")
    ]
    probe.equal(told, [], "what a stranger is told of agents and commands")


@cases.add(
    "errors.well-formed",
    "Errors pass their schema, and only security failures have a diagnostic.",
    section="11",
    covers="R19 R21",
    hooks="approve",
)
async def errors_well_formed(bench: Bench, probe: Probe) -> None:
    peer = await bench.attach(await bench.paired())
    await peer.settle()
    peer.flaws.clear()
    error = await peer.refuses(event("future.event"), INVALID)
    probe.equal(error.get("connection_security_error"), None, "the diagnostic")
    await bench.turned_away(await bench.resume(Party()))
    await (await bench.open()).refuses("{", "transport.invalid_json")
    bench.check_frames()


@cases.add("errors.no-secrets", "Errors quote no secret.", section="11", covers="R20")
async def errors_no_secrets(bench: Bench, probe: Probe) -> None:
    resume = await bench.resume(Party(), session_id=unique())
    for frame in (resume, resume | {"runtime_id": [resume["session_id"]]}):
        text = json.dumps((await bench.turned_away(frame)).get("message"))
        for secret in (
            resume["session_id"],
            *map(resume["resume_signature"].get, ("nonce", "signature")),
        ):
            probe.expect(secret not in text and "Traceback" not in text, "no secret", text)


def privileged(route: Json, conversation: str) -> dict[str, list[Json]]:
    """Well-formed events, by the scope that they need (§13)."""
    here = {"conversation_id": conversation}
    said = [{"role": "user", "content": "Hello"}]
    ack = {"transfer_id": "t", "artifact_id": "a", "size_bytes": 1, "sha256": "0" * 64}
    failure = {
        "transfer_id": "t",
        "artifact_id": "a",
        "code": "runtime.transfer.failed",
        "message": "No.",
    }
    return {
        "message:create": [
            event("conversation.create", **route, client_message_id=unique()),
            event("message.create", **route, **here, client_message_id=unique(), content="Hello"),
        ],
        "message:cancel": [event("message.cancel", **here, message_id="m")],
        "conversation:list": [event("conversation.list", **route)],
        "conversation:sync": [
            event("conversation.sync", **route, **here, after="1970-01-01T00:00:00Z")
        ],
        "conversation:delete": [event("conversation.delete", **route, **here)],
        "conversation:title:generate": [
            event("conversation.title.generate", **route, **here, messages=said)
        ],
        "agent:settings:update": [event("agent.settings.update", **route, settings={"k": True})],
        "runtime:settings:update": [
            event("runtime.settings.update", runtime_id=route["runtime_id"], settings={"k": True})
        ],
        "transfer:app_to_runtime": [event("transfer.request", **here, payload=_UPLOAD)],
        "transfer:runtime_to_app:ack": [
            event("runtime.transfer.completed", payload=ack),
            event("runtime.transfer.failed", payload=failure),
        ],
    }
