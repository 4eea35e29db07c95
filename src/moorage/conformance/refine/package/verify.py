"""`verify`: the files, then every vector, under both the package's schemas and our codec."""

import functools
from pathlib import Path
from typing import Any

import jsonschema_rs

from moorage.conformance.refine.package import codec
from moorage.conformance.refine.package.manifest import REGISTRY, check_files, check_pin
from moorage.conformance.refine.package.reading import PackageError, demand, read
from moorage.conformance.refine.package.scenario import read_scenario
from moorage.conformance.refine.package.transcripts import check_scenario
from moorage.conformance.refine.package.vectors import read_vectors
from moorage.protocols.refine import ProtocolError
from moorage.protocols.refine.messages import convert

_BASE = "package:///"


def verify(root: Path, *, data_only: bool = False, pin: Path | None = None) -> dict[str, object]:
    """The makers' result object, or `PackageError`."""
    try:
        manifest, absent = check_files(root, data_only, [pin.resolve()] if pin else [])
    except OSError as error:
        raise PackageError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if pin:
        check_pin(manifest, pin)
    schemas = _Schemas(root)
    judge = functools.cache(schemas.verdict)  # Transcripts repeat their messages.
    registry = (root / REGISTRY).read_bytes()
    demand(not judge(registry, codec.REGISTRY_SCHEMA), "The capability registry is invalid.")
    demand(not codec.parse(registry, False)["capabilities"], "The 1.0 registry is not empty.")
    positive, negative = read_vectors(root, "json/positive"), read_vectors(root, "json/negative")
    frames = read_vectors(root, "frames")
    scenarios = [read_scenario(path) for path in sorted(root.glob("vectors/state/*.json"))]
    for name, listed, found in (
        ("positive", manifest.json_positive_case_ids, [each.id for each in positive]),
        ("negative", manifest.json_negative_case_ids, [each.id for each in negative]),
        ("frame", manifest.frame_case_ids, [each.id for each in frames]),
        ("state", manifest.state_scenario_ids, [each.id for each in scenarios]),
    ):
        is_whole = listed == found and len(set(found)) == len(found)
        demand(is_whole, f"The {name} vectors are not those of the manifest's inventory.")
    for vector in (*positive, *negative, *frames):
        seen = schemas.verdict(vector.data, vector.schema, vector.is_frame)
        wrong = f"{vector.id} should be {vector.error or 'valid'}, but is {seen or 'valid'}."
        demand(seen == vector.error, f"The vector {wrong}")
    for scenario in scenarios:
        check_scenario(scenario, judge)
    return {
        "status": "ok",
        "protocol": {"major": 1, "minor": 0},
        "artifactDigest": manifest.artifact_digest,
        "baseArtifactDigest": manifest.base_artifact_digest,
        "capabilityRegistryDigest": manifest.capability_registry_digest,
        "jsonPositive": len(positive),
        "jsonNegative": len(negative),
        "frameVectors": len(frames),
        "stateVectors": len(scenarios),
        **({"notChecked": absent} if data_only else {}),
    }


class _Schemas:
    def __init__(self, root: Path) -> None:
        names = [path.relative_to(root).as_posix() for path in sorted(root.glob("schema/*.json"))]
        # Each `$id` is its bare file name, which would add nothing to the address given here.
        documents = [(name, read(root / name, dict[str, Any])) for name in names]
        resources = [(_BASE + name, {**each, "$id": _BASE + name}) for name, each in documents]
        self._validators: dict[str, Any] = {}
        try:
            self._registry = jsonschema_rs.Registry(resources, retriever=_never_fetch)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise PackageError(f"The schemas do not fit together: {error}") from None
        for name in names:
            self._validator(name)

    def verdict(self, data: bytes, schema: str | None, is_frame: bool = False) -> str | None:
        try:
            value = codec.parse(data, is_frame)
            if schema and not self._validator(schema).is_valid(value):
                return "schema"
            if schema in codec.SHAPES:  # For the rules of meaning, which no schema can state.
                convert(value, codec.SHAPES[schema])
        except ProtocolError as error:
            return "let through by its schema" if error.reason == "schema" else error.reason
        return None

    def _validator(self, schema: str) -> Any:
        if schema not in self._validators:
            try:
                self._validators[schema] = jsonschema_rs.Draft202012Validator(
                    {"$ref": _BASE + schema}, registry=self._registry, offline=True
                )
            except (ValueError, jsonschema_rs.ReferencingError):
                raise PackageError(f"The schema {schema} does not compile.") from None
        return self._validators[schema]


def _never_fetch(address: str) -> Any:
    raise LookupError(f"{address} is outside the package")
