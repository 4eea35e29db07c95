"""The package's JSON and frame vectors, as bytes and the verdict that each is owed."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from moorage.conformance.refine import samples as s
from moorage.conformance.refine.package.reading import (
    OBJECT,
    TEXT,
    PackageError,
    demand,
    list_of,
    read,
    record,
)

HANDSHAKE = "schema/handshake.schema.json"
ENVELOPE = "schema/envelope.schema.json"
REGISTRY_SCHEMA = "schema/capability-registry.schema.json"

_CASE = record(
    {"id": TEXT},
    schema=TEXT,
    documentText=TEXT,
    hex=TEXT,
    generate=OBJECT,
    expected={"enum": ["valid", "valid-framing", "invalid"]},
    error=TEXT,
)
_COLLECTION = record({"formatVersion": {"const": 1}, "cases": list_of(_CASE)})


@dataclass(frozen=True)
class Vector:
    id: str
    data: bytes
    schema: str | None
    error: str | None  # `None` for a valid one.
    is_frame: bool = False


def read_vectors(
    root: Path, folder: Literal["json/positive", "json/negative", "frames"]
) -> list[Vector]:
    vectors, is_frame = [], folder == "frames"
    for path in sorted((root / "vectors" / folder).glob("*.json")):
        for case in read(path, _COLLECTION)["cases"]:
            name, schema, error = case["id"], case.get("schema"), case.get("error")
            is_invalid = (
                case.get("expected") == "invalid" if is_frame else folder == "json/negative"
            )
            demand(bool(error) == is_invalid, f"{name} and its stated error disagree.")
            demand(case.get("expected") if is_frame else schema, f"{name} expects nothing.")
            try:
                vectors.append(Vector(name, _data(case), schema, error, is_frame))
            except (KeyError, TypeError, ValueError):
                raise PackageError(f"The vector {name} is malformed.") from None
    return vectors


def _data(case: s.Json) -> bytes:
    if "hex" in case:
        return bytes.fromhex(case["hex"])
    if "documentText" in case:
        return str(case["documentText"]).encode(errors="surrogatepass")
    value = _generated(case["generate"]) if "generate" in case else case["value"]
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def _generated(recipe: s.Json) -> s.Json | bytes:
    if any(type(size) is int and size > 1 << 24 for size in recipe.values()):
        raise ValueError
    kind = recipe["kind"]
    if kind == "paddedObject":
        size = int(recipe["payloadBytes"])
        return (size.to_bytes(4, "big") + b"{}").ljust(4 + size)
    if kind == "helloCapabilities":
        offers = [f"org.example.f{n}.v1" for n in range(recipe["count"])]
        return s.hello(launchToken="0" * 64, capabilities=offers)
    if kind == "sourceBytes":
        return s.command(s.body("openDocument", snapshot=s.snapshot("r", "x" * recipe["bytes"])))
    if kind == "capabilityRegistry":
        entries = [
            {
                "id": f"{recipe['publisher']}.f{n}.v1",
                "specification": "f.md",
                "digest": "0" * 64,
            }
            for n in range(recipe["count"])
        ]
        return {"schemaVersion": 1, "protocol": s.VERSION, "capabilities": entries}
    if kind == "invalidProgress":
        return s.event(s.presentation("checking", progress=s.progress(2, 1)))
    if kind == "invalidPresentation":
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
