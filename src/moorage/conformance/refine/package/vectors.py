"""The package's JSON and frame vectors, as bytes and the verdict that each is owed."""

import json
from pathlib import Path
from typing import Any, Literal

from msgspec import UNSET, Struct

from moorage.conformance.refine import samples as s
from moorage.conformance.refine.package.reading import PackageError, demand, read

HANDSHAKE = "schema/handshake.schema.json"
ENVELOPE = "schema/envelope.schema.json"


class Vector(Struct, frozen=True):
    id: str
    data: bytes
    schema: str | None
    error: str | None  # `None` for a valid one.
    is_frame: bool = False


class _Case(Struct, frozen=True, rename="camel"):
    id: str
    schema: str | None = None
    value: Any = UNSET
    document_text: str | None = None
    hex: str | None = None
    generate: dict[str, Any] | None = None
    expected: Literal["valid", "valid-framing", "invalid"] | None = None
    error: str | None = None


class _Collection(Struct, frozen=True, rename="camel"):
    format_version: Literal[1]
    cases: list[_Case]


def read_vectors(
    root: Path, folder: Literal["json/positive", "json/negative", "frames"]
) -> list[Vector]:
    vectors = []
    for path in sorted((root / "vectors" / folder).glob("*.json")):
        for case in read(path, _Collection).cases:
            is_frame = folder == "frames"
            is_invalid = case.expected == "invalid" if is_frame else folder == "json/negative"
            demand(bool(case.error) == is_invalid, f"{case.id} and its stated error disagree.")
            demand(case.expected if is_frame else case.schema, f"{case.id} expects nothing.")
            try:
                vectors.append(Vector(case.id, _data(case), case.schema, case.error, is_frame))
            except (KeyError, TypeError, ValueError):
                raise PackageError(f"The vector {case.id} is malformed.") from None
    return vectors


def _data(case: _Case) -> bytes:
    if case.hex is not None:
        return bytes.fromhex(case.hex)
    if case.document_text is not None:
        return case.document_text.encode(errors="surrogatepass")
    value = _generated(case.generate) if case.generate else case.value
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def _generated(recipe: s.Json) -> s.Json | bytes:
    if any(type(size) is int and size > 1 << 24 for size in recipe.values()):
        raise ValueError
    match recipe["kind"]:
        case "paddedObject":
            size = int(recipe["payloadBytes"])
            return (size.to_bytes(4) + b"{}").ljust(4 + size)
        case "helloCapabilities":
            offers = [f"org.example.f{n}.v1" for n in range(recipe["count"])]
            return s.hello(launchToken="0" * 64, capabilities=offers)
        case "sourceBytes":
            return s.command(
                s.body("openDocument", snapshot=s.snapshot("r", "x" * recipe["bytes"]))
            )
        case "capabilityRegistry":
            entries = [
                {
                    "id": f"{recipe['publisher']}.f{n}.v1",
                    "specification": "f.md",
                    "digest": "0" * 64,
                }
                for n in range(recipe["count"])
            ]
            return {"schemaVersion": 1, "protocol": s.VERSION, "capabilities": entries}
        case "invalidProgress":
            return s.event(s.presentation("checking", progress=s.progress(2, 1)))
        case "invalidPresentation":
            return s.event(s.presentation(recipe["status"], **_defect(recipe)))
    raise KeyError


def _defect(recipe: s.Json) -> s.Json:
    ending = {"complete": {"coverage": "full"}, "unavailable": {"unavailableReason": "checkFailed"}}
    sound: s.Json = ending.get(recipe["status"], {})
    twice = s.suggestion() | {"availableActions": ["apply", "apply"]}
    defects: dict[str, s.Json] = {
        "missingCoverage": {},
        "missingReason": {},
        "progress": sound | {"progress": s.progress(0, 1)},
        "suggestion": sound | {"suggestions": [s.suggestion()]},
        "closedMembers": {**ending["complete"], **ending["unavailable"]},
        "duplicateActions": sound | {"suggestions": [twice]},
    }
    return defects[recipe["defect"]]
