"""Questions about absolute, normalised paths."""

import os
from collections.abc import Iterable, Sequence

from moorage.core.scope import Scope

MOST_LINKS = 40


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def within_any(path: str, directories: Iterable[str]) -> bool:
    return any(is_within(path, directory) for directory in directories)


def resolved(scope: Scope, folder: str) -> Scope:
    """The scope by the real names of its paths, none of which is inside another of its list."""

    def real(paths: tuple[str, ...]) -> tuple[str, ...]:
        found = {os.path.realpath(os.path.join(folder, path)) for path in paths}
        inside = {path for path in found if is_within(path, folder)}
        tops = (path for path in inside if not within_any(path, inside - {path}))
        return tuple(sorted(os.path.relpath(path, folder) for path in tops))

    only = None if scope.only is None else real(scope.only)
    return Scope(None if only == (".",) else only, real(scope.hidden), real(scope.read_only))


def touches(path: str, roots: Sequence[str], links_left: int = MOST_LINKS) -> bool:
    """Whether resolving a path passes through a root at any point."""
    here = "/"
    parts = path.split("/")
    for index, part in enumerate(parts):
        parent, here = here, os.path.normpath(os.path.join(here, part))
        if within_any(here, roots):
            return True
        if os.path.islink(here):
            onward = os.path.join(parent, os.readlink(here), *parts[index + 1 :])
            return links_left == 0 or touches(onward, roots, links_left - 1)
    return False


def outermost(paths: Iterable[str]) -> list[str]:
    """Those that are not inside another."""
    kept: list[str] = []
    for path in sorted(paths):
        if not within_any(path, kept):
            kept.append(path)
    return kept
