"""Frames as plain JSON. The suites build their own, so that our codec hides no fault."""

import json
import secrets
import time
import uuid
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from moorage.protocols.ripdock.keys import PrivateKey, to_text
from moorage.protocols.ripdock.times import stamp

Json = dict[str, Any]

SECRET_NAMES = (
    "session_id",
    "pairing_code",
    "runtime_url",
    "signature",
    "nonce",
    "transfer_id",
    "transfer_url",
    "download_url",
)
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(248))


def event(type: str, /, **members: Any) -> Json:
    return {"type": type, "protocol_version": "1", **members}


def without(frame: Json, *names: str) -> Json:
    return {name: value for name, value in frame.items() if name not in names}


def at(value: Any, *path: str | int) -> Any:
    """What lies at `path` in a peer's JSON, which may have any shape, or `None`."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def loads(data: str | bytes) -> Json:
    """An empty object for anything that is not an object."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def unique() -> str:
    return secrets.token_hex(12)


def secrets_in(value: Any) -> list[str]:
    if isinstance(value, list):
        return [secret for item in value for secret in secrets_in(item)]
    if not isinstance(value, dict):
        return []
    own = [v for name, v in value.items() if name in SECRET_NAMES and isinstance(v, str) and v]
    return own + secrets_in(list(value.values()))


def spoiled(
    frame: Json, optional: Collection[str] = (), free: Collection[str] = ()
) -> Iterator[Json]:
    """Each member in turn: absent, of another type, and with an unknown member of its own.

    `optional` members may be absent, and `free` ones may hold anything.
    """

    def variants(value: Any) -> Iterator[Any]:
        if isinstance(value, dict):
            yield value | {"kit_extra": 1}
            for name, member in value.items():
                if name not in optional:
                    yield without(value, name)
                if name not in free:
                    yield value | {name: 7 if isinstance(member, str) else "7"}
                    yield from (value | {name: each} for each in variants(member))
        elif isinstance(value, list) and value:
            yield from ([*value[:-1], each] for each in variants(value[-1]))

    return (each for each in variants(frame) if each.get("type") == frame["type"])


def canonical(resume: Json) -> bytes:
    """The bytes that a resume signs (§14)."""
    names = ("app_device_id", "protocol_version", "runtime_id", "session_id", "type")
    signed = {name: resume.get(name) for name in names}
    for name in ("key_id", "nonce", "route", "timestamp"):
        signed[name] = at(resume, "resume_signature", name)
    return json.dumps(signed, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


class Party:
    """A key and an ID: one of the suite's Devices, or its fake Runtime."""

    def __init__(self, id: str | None = None) -> None:
        self.id = id or str(uuid.uuid4())
        self.key = PrivateKey()
        self.session_id = "no-session-yet"
        self.common = {
            "publicKey": msgspec.to_builtins(self.key.public),
            "publicKeyFingerprint": self.key.public.key_id,
            "createdAt": stamp(time.time()),
        }

    @property
    def as_device(self) -> Json:
        return {"deviceId": self.id, "deviceName": "Conformance kit", **self.common}

    @property
    def as_runtime(self) -> Json:
        return {"runtimeId": self.id, "displayName": "Kit", "protocolVersion": "1", **self.common}

    def sign(self, resume: Json) -> Json:
        signature = to_text(self.key.sign(canonical(resume)))
        return resume | {"resume_signature": resume["resume_signature"] | {"signature": signature}}
