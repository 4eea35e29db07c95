"""Questions about absolute, normalised paths."""

import os
from collections.abc import Iterable

from moorage.core.scope import Scope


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
