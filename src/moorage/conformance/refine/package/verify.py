"""`verify`: the files, then every vector and transcript."""

from pathlib import Path

from moorage.conformance.refine.package.judge import Judge, parse
from moorage.conformance.refine.package.manifest import (
    DIGESTS,
    INVENTORIES,
    REGISTRY,
    check_files,
    check_pin,
)
from moorage.conformance.refine.package.reading import PackageError, demand
from moorage.conformance.refine.package.scenario import read_scenario
from moorage.conformance.refine.package.transcripts import check_scenario
from moorage.conformance.refine.package.vectors import REGISTRY_SCHEMA, read_vectors
from moorage.conformance.refine.samples import VERSION


def verify(root: Path, *, data_only: bool = False, pin: Path | None = None) -> dict[str, object]:
    """The upstream runner's result object, or `PackageError`."""
    try:
        manifest, absent = check_files(root, data_only, [pin.resolve()] if pin else [])
    except OSError as error:
        raise PackageError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if pin:
        check_pin(manifest, pin)
    judge, registry = Judge(root), (root / REGISTRY).read_bytes()
    demand(not judge(registry, REGISTRY_SCHEMA), "The capability registry is invalid.")
    demand(not parse(registry, False)["capabilities"], "The 1.0 registry is not empty.")

    positive, negative = read_vectors(root, "json/positive"), read_vectors(root, "json/negative")
    frames = read_vectors(root, "frames")
    scenarios = [read_scenario(path) for path in sorted(root.glob("vectors/state/*.json"))]
    found = [[each.id for each in group] for group in (positive, negative, frames, scenarios)]
    for number, name in enumerate(INVENTORIES):
        is_whole = manifest[name] == found[number] and len(set(found[number])) == len(found[number])
        demand(is_whole, f"The vectors are not those of the manifest's inventory {name}.")
    for vector in (*positive, *negative, *frames):
        seen = judge(vector.data, vector.schema, vector.is_frame)
        verdict = seen or ("let through by its schema" if vector.error == "schema" else "valid")
        wrong = f"The vector {vector.id} should be {vector.error or 'valid'}, but is {verdict}."
        demand(seen == vector.error, wrong)
    for scenario in scenarios:
        check_scenario(scenario, judge)
    return {
        "status": "ok",
        "protocol": VERSION,
        **{name: manifest[name] for name in DIGESTS},
        "jsonPositive": len(positive),
        "jsonNegative": len(negative),
        "frameVectors": len(frames),
        "stateVectors": len(scenarios),
        **({"notChecked": absent} if data_only else {}),
    }
