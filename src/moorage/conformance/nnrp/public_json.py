"""Checking a checkout's baseline, profiles, scenarios and examples against its own schemas."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from moorage.conformance.nnrp.baseline import load_baseline, load_claims, require_known
from moorage.conformance.nnrp.documents.base import Refused, read, require, require_same, within
from moorage.conformance.nnrp.documents.baseline import CaseManifest, ProtocolManifest
from moorage.conformance.nnrp.documents.wire import WireSuite
from moorage.conformance.nnrp.profile import recipes_of
from moorage.conformance.nnrp.vectors import Recipes
from moorage.conformance.packages.fixtures import Schemas
from moorage.core.errors import UsageError

EXAMPLE_CLAIMS = "example-capabilities.json"
# An example has the schema of its own name, except for these.
_EXAMPLE_SCHEMAS = {"wire-conformance-host-route-target": "wire-conformance-target"}


class PublishedSchemas:
    def __init__(self, root: Path) -> None:
        try:
            self._schemas = Schemas(root)
        except UsageError as error:
            raise Refused(error.cause, error.remedy) from None
        require(not self._schemas.problems, f"{root}: {' '.join(self._schemas.problems)}")

    def check(self, path: Path, name: str) -> None:
        if (validator := self._schemas.get(f"schemas/{name}.schema.json")) is None:
            raise Refused(f"{path} needs the schema {name}, which the checkout lacks.")
        document: Any = read(path, object)
        problems = [
            f"At `${''.join(map(_step, error.absolute_path))}`: {error.message[:300]}."
            for error in validator.iter_errors(document)
        ]
        require(not problems, f"{path} does not follow {name}. {' '.join(problems[:10])}")


def validate_public_json(protocol: Path) -> int:
    """Gives the number of files that were checked."""
    marker = "schemas/protocol-manifest.schema.json"
    root = next((each for each in protocol.resolve().parents if (each / marker).exists()), None)
    if root is None:
        raise Refused(f"No folder above {protocol} has {marker}.", "Name a manifest in a checkout.")
    schemas, count = PublishedSchemas(root), 0
    for path, name in _files(root, protocol):
        schemas.check(path, name)
        count += 1
    baseline = load_baseline(protocol)
    if (example := protocol.parent / EXAMPLE_CLAIMS).exists():
        claims = load_claims(example, baseline)
        with within(example):
            require_known(claims, baseline.cases)
    _require_unique_names(protocol.parent, baseline.manifest)
    return count


def _files(root: Path, protocol: Path) -> Iterator[tuple[Path, str]]:
    """Each file and its schema. A manifest comes first, so it is checked before it is read."""
    yield protocol, "protocol-manifest"
    manifest, folder = read(protocol, ProtocolManifest), protocol.parent
    for names, schema in (
        (manifest.case_manifests, "case-manifest"),
        (manifest.vector_recipe_manifests, "semantic-vector-recipes"),
        (manifest.vector_manifests, "vector-manifest"),
    ):
        yield from ((folder / name, schema) for name in names if name)
    if (folder / EXAMPLE_CLAIMS).exists():
        yield folder / EXAMPLE_CLAIMS, "capability-manifest"
    for path in sorted(root.glob("docs/examples/*.sample.json")):
        name = path.name.removesuffix(".sample.json")
        name = _EXAMPLE_SCHEMAS.get(name, name)
        if (root / f"schemas/{name}.schema.json").exists():
            yield path, name
    for path in sorted(root.glob("profiles/*/*/manifest.json")):
        yield path, "api-profile-suite"
        yield from ((recipe, "api-profile-recipe") for recipe in recipes_of(path, None))
    for path in sorted(root.glob("wire-conformance/*/manifest.json")):
        yield path, "wire-conformance-suite"
        for name in read(path, WireSuite).scenario_manifests:
            yield path.parent / name, "wire-conformance-scenario"


def _require_unique_names(folder: Path, manifest: ProtocolManifest) -> None:
    places: dict[tuple[str, str], str] = {}

    def note(path: Path, member: str, names: list[str]) -> None:
        for index, name in enumerate(names):
            place = f"{path}: `$.{member}[{index}]`"
            require(name, f"{place} has no name.")
            require(
                (member, name) not in places,
                f"{place} repeats {name}, of {places.get((member, name))}.",
            )
            places[member, name] = place

    for path in (folder / name for name in manifest.case_manifests):
        note(path, "cases", [case.id for case in read(path, CaseManifest).cases])
    for path in (folder / name for name in manifest.vector_recipe_manifests if name):
        recipes = read(path, Recipes)
        with within(path):
            require_same(manifest, recipes, "protocol_version")
        note(path, "vectors", [str(recipe.get("name", "")) for recipe in recipes.vectors])


def _step(part: str | int) -> str:
    return f"[{part}]" if isinstance(part, int) else f".{part}"
