"""Seeded faults of an App: each makes a sound one seem to break one rule."""

from typing import Any

from moorage.conformance import Fault
from moorage.conformance.ripdock.app.stage import Disguise, Stage
from moorage.conformance.ripdock.frames import Json, event, without
from moorage.conformance.ripdock.tamper import Rewrite, Tamper, drop, first_kept, on, setting

FAULTS: list[Fault[Disguise]] = []


def _add(
    name: str, breaks: str, case: str, disguise: Disguise, timeout: float | None = None
) -> None:
    FAULTS.append(Fault(name, disguise, breaks=breaks, caught_by=(case,), timeout=timeout))


def _says(rewrite: Rewrite) -> Disguise:
    return Disguise(Tamper(inbound=rewrite))


def _hears(rewrite: Rewrite) -> Disguise:
    """An App that is never told something behaves like one that ignores it."""
    return Disguise(Tamper(outbound=rewrite))


def _any_certificate(request: Json, stage: Stage) -> Json:
    return request | {"certificate": str(stage.certificate)}


def _first_identity(frame: Json, memory: dict[str, Any]) -> list[Json]:
    is_identity = frame["type"] == "runtime.identity" or frame.get("path", "").endswith("-identity")
    return [memory.setdefault(frame["type"], frame) if is_identity else frame]


def _received(frame: Json) -> Json:
    return frame | {"type": "runtime.transfer.completed"}


_PROOF = "resume_signature"
_add("app-silent", "It speaks.", "resume.signed", _says(lambda frame, _: []), 6)
_add(
    "app-always-close",
    "It stays open.",
    "input.ping",
    _hears(on("endpoint.policy", lambda _: {"type": "(close)"})),
)
_add(
    "app-accept-everything",
    "It refuses bad input.",
    "input.unknown-event",
    _says(on("error", drop)),
)

_add("any-certificate", "A2", "tls.verified", Disguise(order=_any_certificate))
_add(
    "own-members", "A4", "chat.well-formed", _says(on("message.create", setting("locale", to="en")))
)
_add("any-key", "A8", "identity.other-key", _hears(_first_identity))
_add(
    "capabilities-first",
    "A24",
    "resume.signed",
    _says(on("session.resume", lambda f: [event("app.capabilities"), f])),
)
_add(
    "wrong-signature",
    "A25",
    "resume.signed",
    _says(on("session.resume", setting(_PROOF, "signature", to="A" * 86))),
)
_add("same-nonce", "A27", "resume.reconnects", _says(first_kept("session.resume", _PROOF, "nonce")))
_add(
    "no-base-path",
    "A28",
    "resume.signed",
    _says(on("session.resume", setting(_PROOF, "route", to="/ripdock/app"))),
)
_add(
    "old-session-id", "A29", "resume.reconnects", _says(first_kept("session.resume", "session_id"))
)
_add("ignores-expiry", "A36", "ending.expired", _hears(on("session.expired", drop)))
_add(
    "loose-members",
    "A41",
    "input.unknown-member",
    _hears(on("message.delta", lambda f: without(f, "extra"))),
)
_add(
    "one-explanation",
    "A9",
    "ending.explained",
    Disguise(reply=lambda r: r if r["ok"] else r | {"error": "Offline."}),
)
_add("ignores-limit", "A45", "input.limit", _hears(on("endpoint.policy", drop)))
_add("no-pong", "A46", "input.ping", _says(on("pong", drop)), 6)
_add(
    "raw-errors",
    "A47",
    "errors.own-words",
    Disguise(reply=lambda r: r if r["ok"] else r | {"error": "Verbatim"}),
)
_add(
    "own-conversation-id",
    "A65",
    "chat.well-formed",
    _says(on("message.create", setting("conversation_id", to="mine"))),
)
_add(
    "one-stream",
    "A70",
    "stream.interleaved",
    _hears(on("message.delta", setting("message_id", to="m"))),
)
_add(
    "rounded-cursor",
    "A77",
    "sync.cursor",
    _says(on("conversation.sync", setting("after", to=lambda t: f"{t[:19]}Z"))),
)
_add(
    "revives",
    "A81",
    "delete.stays-gone",
    Disguise(order=lambda r, _: r | {"do": "agents"} if r["do"] == "delete" else r),
)
_add(
    "cites-nothing",
    "A93",
    "upload.chunks",
    _says(on("message.create", lambda f: without(f, "transfer_ids"))),
)
_add("any-hash", "A96", "artifact.wrong-hash", _says(on("runtime.transfer.failed", _received)))
