"""Limiting a command to a part of the folder."""

import os
from collections.abc import Iterable

from msgspec import Struct

from moorage.core.effects import FOLDER
from moorage.core.errors import UsageError


class Scope(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Paths relative to the folder, each with everything below it. `only=None` is the whole."""

    only: tuple[str, ...] | None = None
    hidden: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for paths in (self.only or (), self.hidden, self.read_only):
            if isinstance(paths, str):
                raise UsageError("A scope takes lists of paths.", f"Write [{paths!r}].")
            for path in paths:
                if not path or "\0" in path or path.startswith(("/", "~")) or ".." in _parts(path):
                    raise UsageError(
                        f"The scope's path {path!r} is not inside the folder.",
                        "Give it relative to the folder.",
                    )
                if "*" in path:
                    raise UsageError(
                        f"The scope's path {path!r} is a pattern.", "Name each file or folder."
                    )

    def __and__(self, other: "Scope") -> "Scope":
        """What both allow."""
        if self == WHOLE or other == WHOLE:
            return other if self == WHOLE else self
        only = other.only if self.only is None else self.only
        if self.only is not None and other.only is not None:
            both = (*self.only, *other.only)
            only = tuple(p for p in both if _under(p, self.only) and _under(p, other.only))
        return Scope(only, (*self.hidden, *other.hidden), (*self.read_only, *other.read_only))

    def can_read(self, path: str) -> bool:
        return (self.only is None or _under(path, self.only)) and not _under(path, self.hidden)

    def can_write(self, root: str, path: bytes) -> bool:
        name = os.fsdecode(path) if root == FOLDER else f".git/{os.fsdecode(path)}"
        return self.can_read(name) and not _under(name, self.read_only)

    def shows_no_more_than(self, other: "Scope") -> bool:
        shown = (".",) if self.only is None else self.only
        return all(other.only is None or _under(path, other.only) for path in shown) and not any(
            self.can_read(secret) or any(_under(path, [secret]) for path in shown)
            for secret in other.hidden
            if not _under(secret, self.hidden)
        )


WHOLE = Scope()


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _under(path: str, tops: Iterable[str]) -> bool:
    parts = _parts(path)
    return any(parts[: len(top)] == top for top in map(_parts, tops))
