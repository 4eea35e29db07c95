"""Seeded faults of a Runtime: each makes a sound one seem to break one rule."""

from collections.abc import Callable
from typing import Any

from moorage.conformance import Fault
from moorage.conformance.ripdock.frames import Json, Party, event, secrets_in, unique, without
from moorage.conformance.ripdock.tamper import Rewrite, Tamper, drop, first_kept, on, setting
from moorage.protocols.ripdock import routes

FAULTS: list[Fault[Tamper]] = []

_RESUMED = event("session.resumed", session_id="granted")
_STRANGER = Party().as_runtime


def _says(
    name: str, breaks: str, case: str, rewrite: Rewrite, timeout: float | None = None
) -> None:
    FAULTS.append(
        Fault(name, Tamper(outbound=rewrite), breaks=breaks, caught_by=(case,), timeout=timeout)
    )


def _hears(name: str, breaks: str, case: str, rewrite: Rewrite) -> None:
    FAULTS.append(Fault(name, Tamper(inbound=rewrite), breaks=breaks, caught_by=(case,)))


def _resumes_despite(diagnostic: str) -> Rewrite:
    return on("error", lambda _: _RESUMED, connection_security_error=diagnostic)


def _reply(route: str, change: Callable[[Json], Json], state: str | None = None) -> Rewrite:
    def rewrite(frame: Json) -> Json:
        is_meant = state in (None, frame["json"].get("trustState"))
        return frame | {"json": change(frame["json"]), "status": 200} if is_meant else frame

    return on("(http)", rewrite, path=route)


def _state(route: str, old: str, new: str) -> Rewrite:
    return _reply(route, setting("trustState", to=new), old)


def _key_for_this_socket(frame: Json, memory: dict[str, Any]) -> list[Json]:
    if frame.get("type") == "session.resume":
        memory["socket"] = unique()
    if frame.get("type") != "conversation.create":
        return [frame]
    return [frame | {"client_message_id": frame["client_message_id"] + memory["socket"]}]


_hears(
    "forgets-creates",
    "A create is remembered on a new socket.",
    "create.repeated-later",
    _key_for_this_socket,
)


def _ignores(code: str) -> Rewrite:
    return on("error", drop, code=code)


def _logging(frame: Json, memory: dict[str, Any]) -> list[Json]:
    memory["log"] = memory.get("log", "") + f"sent {secrets_in(frame)}\n"
    return [frame]


def _uploads_anyway(code: str) -> Rewrite:
    def rewrite(frame: Json) -> Json:
        stored = {"transfer_id": frame["payload"]["transfer_id"], "size_bytes": 1}
        is_meant = frame["payload"]["code"] == f"transfer.{code}"
        return frame | {"type": "transfer.completed", "payload": stored} if is_meant else frame

    return on("transfer.failed", rewrite)


def _corrupt(frame: Json) -> Json:
    return (
        frame | {"bytes": frame["bytes"].swapcase()}
        if frame["path"].endswith("/artifact")
        else frame
    )


_says(
    "runtime-silent",
    "It answers.",
    "transport.invalid-json",
    lambda f, _: [f] * (f["type"] == "(http)"),
    2,
)
_says(
    "runtime-always-close",
    "It stays open.",
    "transport.heartbeat",
    on("endpoint.policy", lambda _: {"type": "(close)"}),
)
_says(
    "runtime-accept-everything",
    "It refuses bad input.",
    "envelope.unknown-event",
    on("error", drop),
)

_says(
    "public-admin",
    "R2",
    "transport.no-operator-routes",
    _reply("/ripdock/admin/state", lambda _: {"devices": []}),
)
_says("extra-member", "R3", "greeting.well-formed", on("runtime.agents", setting("debug", to=True)))
_says(
    "huge-limit",
    "R4",
    "transport.size-limit",
    on("endpoint.policy", setting("payload", "max_message_bytes", to=1 << 30)),
)
_says(
    "too-large-close",
    "R7",
    "transport.size-limit",
    on("(close)", setting("code", to=1000), code=1009),
)
_says("binary-close", "R8", "transport.binary", on("(close)", setting("code", to=1000), code=1003))
_says(
    "json-code",
    "R9",
    "transport.invalid-json",
    on("error", setting("code", to="runtime.unavailable"), code="transport.invalid_json"),
)
_hears("loose-members", "R13", "envelope.unknown-member", on("pong", lambda f: without(f, "extra")))
_hears(
    "any-version",
    "R14",
    "envelope.version",
    on("conversation.list", setting("protocol_version", to="1")),
)
_says("no-pong", "R18", "transport.heartbeat", on("pong", drop), 3)
_says(
    "error-without-text", "R19", "errors.well-formed", on("error", lambda f: without(f, "message"))
)
_says(
    "error-traceback",
    "R20",
    "errors.no-secrets",
    on("error", setting("message", to="Traceback (most recent call last)")),
)
_says("identity-leak", "R24", "identity.public", _reply(routes.IDENTITY, setting("devices", to=[])))
_says(
    "wrong-fingerprint",
    "R26",
    "identity.public",
    _reply(routes.IDENTITY, setting("publicKeyFingerprint", to="a" * 64)),
)
_says(
    "two-identities",
    "R27",
    "identity.agrees",
    on("runtime.identity", setting("runtime_identity", to=_STRANGER)),
)
_says(
    "fresh-identity",
    "R28",
    "restart.keeps-state",
    _reply(routes.IDENTITY, lambda b: b | {"publicKey": Party().as_runtime["publicKey"]}),
)
_says(
    "public-metadata",
    "R30",
    "identity.metadata",
    _reply(routes.METADATA, lambda _: {"runtimeMetadata": {}}),
)
_says(
    "named-icon",
    "R33",
    "pairing.approved",
    _reply(routes.STATUS, setting("runtimeMetadata", "icon", to="anchor"), "trusted"),
)
_says(
    "any-identity",
    "R35",
    "pairing.refuses.private-key",
    _reply(routes.REQUEST, setting("trustState", to="pendingApproval")),
)
_says(
    "self-approval", "R37", "pairing.request", _state(routes.REQUEST, "pendingApproval", "trusted")
)
_says(
    "status-creates", "R38", "pairing.status", _state(routes.STATUS, "notFound", "pendingApproval")
)
_says(
    "early-session",
    "R40",
    "pairing.request",
    _reply(routes.REQUEST, setting("session_id", to="early")),
)
_says(
    "lasting-request", "R43", "expiry.pending", _state(routes.STATUS, "expired", "pendingApproval")
)
_says(
    "forgets-rejection",
    "R44",
    "pairing.rejected",
    _state(routes.REQUEST, "rejected", "pendingApproval"),
)
_says(
    "forgets-revocation",
    "R45",
    "pairing.revoked",
    _state(routes.REQUEST, "revoked", "pendingApproval"),
)
_says(
    "trusts-by-id", "R46", "pairing.other-key", _state(routes.STATUS, "identityMismatch", "trusted")
)
_says(
    "reusable-code",
    "R53",
    "code.once",
    on("error", lambda _: event("pairing.connected", session_id="again"), code="pairing.invalid"),
)
_hears(
    "any-algorithm",
    "R63",
    "resume.algorithm",
    on("session.resume", setting("resume_signature", "alg", to="ES256")),
)
_says("any-signature", "R65", "resume.other-signer", _resumes_despite("invalidSignature"))
_says("any-runtime", "R66", "resume.other-runtime", _resumes_despite("runtimeIdentityMismatch"))
_says("any-route", "R67", "resume.route", _resumes_despite("routeMismatch"))
_says("any-time", "R69", "resume.stale", _resumes_despite("staleResumeTimestamp"))
_says("replay", "R70", "resume.nonce-reused", _resumes_despite("reusedResumeNonce"))
_says("any-session", "R74", "resume.foreign-session", _resumes_despite("deviceNotTrusted"))
_says("revoked-resumes", "R75", "revoke.resume", _resumes_despite("runtimeRevokedDevice"))
_says(
    "telling-errors",
    "R76",
    "resume.reveals-nothing",
    on("error", setting("message", to=lambda _: unique())),
)
_says("no-resume-needed", "R77", "envelope.before-resume", _ignores("session.resume_required"))
_says(
    "replacement-reason",
    "R80",
    "resume.replaces",
    on("(close)", setting("reason", to="Bye"), code=1000),
)
_says("lasting-session", "R84", "expiry.idle", on("session.expired", lambda _: _RESUMED))
_says("quiet-revocation", "R88", "revoke.live", on("session.expired", drop))
_says("no-scopes", "R93", "scope.conversation:list", _ignores("authorization.denied"))
_says(
    "wildcard",
    "R101",
    "scope.no-wildcard",
    on("session.resumed", setting("payload", "authorization_scopes", to=["*"])),
)
_hears("any-setting", "R110", "settings.runtime.unadvertised", on("runtime.settings.update", drop))
_says("created-twice", "R118", "create.once", on("conversation.created", lambda f: [f, f]))
_says("any-agent", "R123", "create.routing", _ignores("agent.unavailable"))
_hears(
    "not-idempotent",
    "R124",
    "create.repeated",
    on("conversation.create", setting("client_message_id", to=lambda _: unique())),
)
_says(
    "oldest-first",
    "R127",
    "list.order",
    on("conversation.listed", setting("conversations", to=lambda c: c[::-1])),
)
_says(
    "sync-order",
    "R132",
    "sync.history",
    on("conversation.synced", setting("messages", to=lambda c: c[::-1])),
)
_says("stuck-cursor", "R133", "sync.history", first_kept("conversation.synced", "cursor"))
_says(
    "quoted-title",
    "R141",
    "title.stored",
    on("conversation.title.generated", setting("title", to='"{}"'.format)),
)
_hears(
    "blank-message", "R148", "message.blank", on("message.create", setting("content", to="Hello"))
)
_says("doubled-text", "R150", "message.streams", on("message.delta", lambda f: [f, f]))
_says(
    "prose-activity",
    "R153",
    "message.blocks",
    on("message.block", setting("block", "content", to="Running")),
)
_says(
    "plain-transfer",
    "R157",
    "upload.types",
    on(
        "transfer.ready", setting("payload", "transfer_url", to=lambda u: u.replace("wss", "ws", 1))
    ),
)
_says(
    "chunk-sizes",
    "R159",
    "upload.whole",
    first_kept("transfer.chunk.ack", "payload", "received_bytes"),
)
_says("short-upload", "R164", "upload.byte_count_mismatch", _uploads_anyway("byte_count_mismatch"))
_says("close-completes", "R165", "upload.missing_completion", _uploads_anyway("missing_completion"))
_hears(
    "any-citation",
    "R172",
    "upload.citing",
    on("message.create", lambda f: without(f, "transfer_ids")),
)
_says("unannounced", "R174", "artifact.download", on("runtime.artifact.created", drop))
_says("corrupt-artifact", "R175", "artifact.download", on("(http)", _corrupt))
_says("logs-secrets", "R181", "logs.no-secrets", _logging)
