"""Holding packages to what an earlier commit sealed, which deleting a manifest cannot undo."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from moorage.conformance.files import read_json
from moorage.conformance.packages.git import git
from moorage.conformance.packages.layout import CONTRACT, MANIFEST, Contract, Manifest
from moorage.conformance.packages.sealing import file_digests, losses
from moorage.core.errors import UsageError


def losses_since(folder: Path, revision: str) -> Iterator[str]:
    """What the packages at or under `folder` had at `revision` and have no longer."""
    for _, package, before in _sealed_at(folder, revision):
        try:
            found = list(losses(before, read_json(folder / package / MANIFEST, Manifest)))
        except UsageError as error:
            found = [f"The version is gone. {error}"]
        yield from (f"{before.name} {before.version}, since {revision}: {loss}" for loss in found)


def changes_since(folder: Path, revision: str) -> Iterator[str]:
    """The normative files that differ from `revision`, in the versions that it had."""
    for commit, package, before in _sealed_at(folder, revision):
        if not (folder / package).is_dir():
            continue  # That is a loss.
        # The old contract decides what is normative, so that a file cannot be relabelled.
        text = git(folder, "show", f"{commit}:./{package / CONTRACT}").removeprefix("\ufeff")
        try:
            contract = msgspec.json.decode(text, type=Contract)
        except msgspec.DecodeError as error:
            raise UsageError(f"{package / CONTRACT} at {revision} is invalid: {error}.") from None
        now = file_digests(folder / package)
        for name in sorted(now.keys() | before.files.keys()):
            old, new = before.files.get(name), now.get(name)
            if old != new and (name == CONTRACT or contract.is_normative(name)):
                change = "added" if old is None else "removed" if new is None else "changed"
                yield (
                    f"{before.name} {before.version}, since {revision}: The normative file {name} "
                    f"was {change}. Undo that, and put the change in a new version."
                )


def _sealed_at(folder: Path, revision: str) -> Iterator[tuple[str, Path, Manifest]]:
    """The commit, and each package's path within `folder` and its manifest."""
    commit = git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    for name in git(folder, "ls-tree", "-r", "-z", "--name-only", commit).split("\0"):
        if Path(name).name != MANIFEST:
            continue
        try:
            manifest = msgspec.json.decode(git(folder, "show", f"{commit}:./{name}"), type=Manifest)
        except msgspec.DecodeError:
            continue  # Some other file of that name.
        yield commit, Path(name).parent, manifest
