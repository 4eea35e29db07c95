"""Holding packages to what an earlier commit sealed, which deleting a manifest cannot undo."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from moorage.conformance.files import read_json
from moorage.conformance.packages.git import git
from moorage.conformance.packages.layout import MANIFEST, Manifest
from moorage.conformance.packages.sealing import losses
from moorage.core.errors import UsageError


def losses_since(folder: Path, revision: str) -> Iterator[str]:
    """What the packages at or under `folder` had at `revision` and have no longer."""
    commit = git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    for name in git(folder, "ls-tree", "-r", "-z", "--name-only", commit).split("\0"):
        if Path(name).name != MANIFEST:
            continue
        try:
            before = msgspec.json.decode(git(folder, "show", f"{commit}:./{name}"), type=Manifest)
        except msgspec.DecodeError:
            continue  # Some other file of that name.
        try:
            found = list(losses(before, read_json(folder / name, Manifest)))
        except UsageError as error:
            found = [f"The version is gone. {error}"]
        yield from (f"{before.name} {before.version}, since {revision}: {loss}" for loss in found)
