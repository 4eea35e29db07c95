"""The manifest: every file, three digests, and the IDs of the vectors."""

import hashlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from moorage.conformance.refine.package.reading import (
    TEXT,
    PackageError,
    demand,
    list_of,
    read,
    record,
)
from moorage.conformance.refine.samples import VERSION, Json
from moorage.core.errors import UsageError
from moorage.core.text import listed

REGISTRY = "registry/capabilities.json"

_BASE_KINDS = ("schema", "spec", "vectors")
_FOLDER_KINDS = (*_BASE_KINDS, "registry", "runner", "reference")


DIGESTS = ("artifactDigest", "baseArtifactDigest", "capabilityRegistryDigest")
INVENTORIES = ("jsonPositiveCaseIds", "jsonNegativeCaseIds", "frameCaseIds", "stateScenarioIds")

_MANIFEST = record(
    {
        "formatVersion": {"const": 1},
        "protocol": {"const": VERSION},
        **dict.fromkeys(DIGESTS, TEXT),
        **dict.fromkeys(INVENTORIES, list_of(TEXT)),
        "artifacts": list_of(record(dict.fromkeys(("path", "sha256", "kind"), TEXT))),
    }
)
# Upstream's own editors call the first digest `upstreamArtifactDigest`.
_PIN = record(dict.fromkeys(DIGESTS[1:], TEXT), artifactDigest=TEXT, upstreamArtifactDigest=TEXT)


class Artifact(NamedTuple):
    path: str
    sha256: str
    kind: str


def check_files(root: Path, data_only: bool, ignored: Collection[Path]) -> tuple[Json, list[str]]:
    """Gives the manifest, and the files that a vendored copy has left out."""
    manifest, present = read(root / "manifest.json", _MANIFEST), _files(root, ignored)
    artifacts = [Artifact(e["path"], e["sha256"], e["kind"]) for e in manifest["artifacts"]]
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
    for number, computed in enumerate((_aggregate(artifacts), _aggregate(base), registry)):
        demand(manifest[DIGESTS[number]] == computed, f"The manifest's {DIGESTS[number]} is wrong.")
    return manifest, absent


def check_pin(manifest: Json, path: Path) -> None:
    try:
        pin = read(path, _PIN)
    except PackageError as error:
        raise UsageError(error.cause) from None
    if not pin.setdefault("artifactDigest", pin.get("upstreamArtifactDigest")):
        raise UsageError(f"{path} has no artifactDigest.")
    for name in DIGESTS:
        is_same = pin[name].strip().lower() == manifest[name]
        demand(is_same, f"The {name} is {manifest[name]}, but {path} pins {pin[name]}.")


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
