"""The files of a contract package, as data."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from msgspec import UNSET, Struct

from moorage.conformance.files import read_json, read_text
from moorage.core.errors import UsageError

CONTRACT = "contract.json"
MANIFEST = "manifest.json"
REGISTRY = "capabilities.json"


class Contract(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    version: str
    v: Literal[1] = 1
    informative: tuple[str, ...] = ("README.md",)  # Patterns for the files that bind nobody.
    terms: dict[str, tuple[str, ...]] = {}  # Each defined term, and the words not to use for it.
    event_schema: str = ""  # The schema whose valid fixtures must show every event `type`.

    def is_normative(self, name: str) -> bool:
        """The registry is left out because it may grow."""
        return name != REGISTRY and not any(fnmatchcase(name, each) for each in self.informative)


class Capability(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    description: str


class Registry(Struct, frozen=True, forbid_unknown_fields=True):
    capabilities: tuple[Capability, ...]


class Refusal(Struct, frozen=True, forbid_unknown_fields=True):
    """Why a fixture is invalid: the schema's keyword, and a JSON Pointer into the fixture."""

    keyword: str
    at: str = ""


class Vector(Struct, frozen=True):
    id: str
    value: Any = UNSET
    invalid: Refusal | None = None


class VectorFile(Struct, frozen=True):
    """With a `schema`, its vectors are fixtures. Without, they mean what their suite reads in."""

    vectors: tuple[Vector, ...]
    schema: str = ""


class Digests(Struct, frozen=True, forbid_unknown_fields=True):
    package: str
    normative: str
    capabilities: str


class Manifest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    v: Literal[1] = 1
    name: str
    version: str
    digests: Digests
    files: dict[str, str]
    capabilities: dict[str, str]  # In the registry's order, each with the digest of its entry.
    vectors: dict[str, tuple[str, ...]]
    retired: tuple[str, ...] = ()


def shipped_files(root: Path) -> list[str]:
    return sorted(name for name in _walk(root, "") if name != MANIFEST)


def _walk(folder: Path, prefix: str) -> Iterator[str]:
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise UsageError(f"Cannot read {folder}: {error.strerror}.") from None
    for entry in entries:
        name = prefix + entry.name
        if not name.isprintable():
            raise UsageError(f"The name {name!r} cannot go in a manifest.", "Rename the file.")
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(Path(entry.path), f"{name}/")
        elif entry.is_file(follow_symlinks=False):
            yield name
        else:
            raise UsageError(f"{name} is a link or a special file.", "A package holds only files.")


def read_documents(root: Path) -> dict[str, str]:
    paths = sorted(root.rglob("*.md"))
    return {path.relative_to(root).as_posix(): read_text(path) for path in paths}


def read_specs(root: Path) -> dict[str, str]:
    contract = read_json(root / CONTRACT, Contract)
    return {
        name: text for name, text in read_documents(root).items() if contract.is_normative(name)
    }


def read_registry(root: Path) -> tuple[Capability, ...]:
    return read_json(root / REGISTRY, Registry).capabilities if (root / REGISTRY).exists() else ()


def read_vectors(root: Path) -> dict[str, VectorFile]:
    paths = sorted(root.glob("vectors/**/*.json"))
    return {path.relative_to(root).as_posix(): read_json(path, VectorFile) for path in paths}
