"""The manifest of a contract package: writing it, and holding the package to it."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import msgspec

from moorage.conformance.files import json_bytes, read_json, write_file
from moorage.conformance.packages.layout import (
    CONTRACT,
    MANIFEST,
    Contract,
    Digests,
    Manifest,
    read_registry,
    read_vectors,
    shipped_files,
)
from moorage.core.errors import StateError, UsageError
from moorage.core.text import listed


def seal(root: Path, retire: Collection[str] = ()) -> Manifest:
    """Write the manifest, unless that would take back something that the last one promised."""
    previous = read_json(root / MANIFEST, Manifest) if (root / MANIFEST).exists() else None
    manifest = describe(root, (*previous.retired, *retire) if previous else ())
    if unknown := set(retire) - (_vector_ids(previous) if previous else set()):
        raise UsageError(f"No sealed vector is named {listed(sorted(unknown))}.")
    if previous and (lost := list(losses(previous, manifest))):
        raise StateError(
            " ".join(lost), "Put back what was sealed, or drop a vector openly with --retire ID."
        )
    write_file(root / MANIFEST, json_bytes(manifest))
    return manifest


def describe(root: Path, retired: tuple[str, ...] = ()) -> Manifest:
    """The manifest that the files call for."""
    contract = read_json(root / CONTRACT, Contract)
    files = file_digests(root)
    normative = {name: digest for name, digest in files.items() if contract.is_normative(name)}
    registry = read_registry(root)
    capabilities = {entry.id: _sha256(msgspec.json.encode(entry)) for entry in registry}
    vectors = {name: tuple(v.id for v in file.vectors) for name, file in read_vectors(root).items()}
    vector_ids = [*retired, *(each for ids in vectors.values() for each in ids)]
    for ids in (vector_ids, [entry.id for entry in registry]):
        if repeated := [name for name, uses in Counter(ids).items() if uses > 1]:
            raise UsageError(f"The ID {listed(repeated)} is used twice, or used though retired.")
    return Manifest(
        name=contract.name,
        version=contract.version,
        digests=Digests(_aggregate(files), _aggregate(normative), _aggregate(capabilities)),
        files=files,
        capabilities=capabilities,
        vectors=vectors,
        retired=retired,
    )


def file_digests(root: Path) -> dict[str, str]:
    try:
        return {name: _sha256((root / name).read_bytes()) for name in shipped_files(root)}
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None


def seal_problems(root: Path, sealed: Manifest) -> Iterator[str]:
    actual = file_digests(root)
    for name in sorted(actual.keys() | sealed.files.keys()):
        if name not in sealed.files:
            yield f"{name} is not in the manifest."
        elif name not in actual:
            yield f"{name} is missing."
        elif actual[name] != sealed.files[name]:
            yield f"{name} has changed since it was sealed."
    if actual == sealed.files:
        described = describe(root, sealed.retired)
        for member in Manifest.__struct_fields__:
            ours, theirs = getattr(described, member), getattr(sealed, member)
            if msgspec.json.encode(ours) != msgspec.json.encode(theirs):  # Order counts.
                yield f"`{member}` in {MANIFEST} does not agree with the files."


def losses(before: Manifest, after: Manifest) -> Iterator[str]:
    """What `after` takes back. Both the registry and the inventories only ever grow."""
    if (before.name, before.version) != (after.name, after.version):
        yield f"The package was sealed as {before.name} {before.version}."
    now = list(after.capabilities.items())
    for index, entry in enumerate(before.capabilities.items()):
        if now[index : index + 1] != [entry]:
            yield f"The capability {entry[0]} was removed, moved or reworded."
    for name, ids in before.vectors.items():
        present, sealed = after.vectors.get(name, ()), set(ids)
        kept = [each for each in ids if each not in after.retired]
        if gone := sorted(set(kept).difference(present)):
            yield f"{name} has lost {listed(gone)}."
        elif kept != [each for each in present if each in sealed]:
            yield f"The vectors of {name} have changed their order."
    if forgotten := sorted(set(before.retired).difference(after.retired)):
        yield f"{listed(forgotten)} is no longer recorded as retired."


def _vector_ids(manifest: Manifest) -> set[str]:
    return {each for ids in manifest.vectors.values() for each in ids}


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _aggregate(digests: Mapping[str, str]) -> str:
    return _sha256("".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode())
