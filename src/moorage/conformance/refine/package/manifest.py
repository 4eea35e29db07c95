"""The manifest: every file, three digests, and the IDs of the vectors."""

import hashlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from moorage.conformance.files import read_json
from moorage.conformance.refine.package.reading import demand, read
from moorage.core.errors import UsageError
from moorage.core.text import listed
from moorage.protocols.refine.messages import VERSION, Version

REGISTRY = "registry/capabilities.json"

_BASE_KINDS = ("schema", "spec", "vectors")
_FOLDER_KINDS = (*_BASE_KINDS, "registry", "runner", "reference")


class Artifact(Struct, frozen=True):
    path: str
    sha256: str
    kind: str


class Manifest(Struct, frozen=True, rename="camel"):
    format_version: Literal[1]
    protocol: Version
    artifact_digest: str
    base_artifact_digest: str
    capability_registry_digest: str
    json_positive_case_ids: list[str]
    json_negative_case_ids: list[str]
    frame_case_ids: list[str]
    state_scenario_ids: list[str]
    artifacts: list[Artifact]


class _Pin(Struct, frozen=True, rename="camel"):
    base_artifact_digest: str
    capability_registry_digest: str
    artifact_digest: str = ""
    upstream_artifact_digest: str = ""  # As the makers' own editors name it.


def check_files(
    root: Path, data_only: bool, ignored: Collection[Path]
) -> tuple[Manifest, list[str]]:
    """Gives the manifest, and the files that a vendored copy has left out."""
    manifest = read(root / "manifest.json", Manifest)
    demand(manifest.protocol == VERSION, "The manifest is not for Protocol 1.0.")
    artifacts, present = manifest.artifacts, _files(root, ignored)
    paths = [artifact.path for artifact in artifacts]
    demand(paths == sorted(set(paths)), "The manifest's paths are repeated or out of order.")
    unlisted = sorted(present.difference(paths))
    demand(not unlisted, f"The manifest does not list {listed(unlisted)}.")
    absent = [path for path in paths if path not in present]
    missing = [path for path in absent if not data_only or _is_data(path)]
    hint = "" if any(map(_is_data, missing)) else " For a vendored copy, use --data-only."
    demand(not missing, f"The package lacks {listed(missing)}.{hint}")
    for each in artifacts:
        demand(each.kind == _kind(each.path), f"{each.path} is listed under a wrong kind.")
        if each.path in present:
            digest = hashlib.sha256((root / each.path).read_bytes()).hexdigest()
            demand(digest == each.sha256, f"{each.path} has changed: its digest does not match.")
    registry = next((each.sha256 for each in artifacts if each.path == REGISTRY), None)
    base = (each for each in artifacts if each.kind in _BASE_KINDS)
    demand(_aggregate(artifacts) == manifest.artifact_digest, "The artifact digest is wrong.")
    demand(_aggregate(base) == manifest.base_artifact_digest, "The base artifact digest is wrong.")
    demand(registry == manifest.capability_registry_digest, "The registry's digest is wrong.")
    return manifest, absent


def check_pin(manifest: Manifest, path: Path) -> None:
    pin = read_json(path, _Pin)
    if not (whole := pin.artifact_digest or pin.upstream_artifact_digest):
        raise UsageError(f"{path} has no artifactDigest.")
    for name, pinned, found in (
        ("artifact", whole, manifest.artifact_digest),
        ("base artifact", pin.base_artifact_digest, manifest.base_artifact_digest),
        ("registry", pin.capability_registry_digest, manifest.capability_registry_digest),
    ):
        is_same = pinned.strip().lower() == found
        demand(is_same, f"The {name} digest is {found}, but {path} pins {pinned}.")


def _aggregate(artifacts: Iterable[Artifact]) -> str:
    lines = "".join(f"{each.path}\0{each.sha256}\n" for each in artifacts)
    return hashlib.sha256(lines.encode(errors="surrogatepass")).hexdigest()


def _kind(path: str) -> str:
    if (top := path.partition("/")[0]) in _FOLDER_KINDS:
        return top
    return "license" if path.rpartition("/")[2] == "LICENSE" else "documentation"


def _is_data(path: str) -> bool:
    return path == REGISTRY or _kind(path) in ("schema", "vectors")


def _files(root: Path, ignored: Collection[Path]) -> set[str]:
    found = set()
    for folder, folders, names in os.walk(root):
        skipped = {"__pycache__", ".DS_Store"}
        if Path(folder) == root:
            skipped |= {".git", "manifest.json"}
        folders[:] = [name for name in folders if name not in skipped]
        for name in folders + names:
            path = Path(folder, name)
            if name in skipped or path.suffix in (".pyc", ".pyo") or path in ignored:
                continue
            relative = path.relative_to(root).as_posix()
            demand(not path.is_symlink(), f"{relative} is a symbolic link.")
            if path.is_file():
                found.add(relative)
    return found
