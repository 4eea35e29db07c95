"""Finding the documents in a folder."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.cli.proofreading.files import SYNTAX_BY_SUFFIX
from moorage.core.errors import UsageError
from moorage.writing.setup import require_extra

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# The patterns in force, innermost first, each with the folder that they count from.
_Ignores = list[tuple[Path, "GitIgnoreSpec"]]

# Programs read these, whatever their extension says.
_NOT_PROSE = re.compile(r"(?:.*(?:requirements|constraints).*|CMake\w+|robots|runtime)\.txt")


def documents_in(folder: Path, start: Path, fail: Callable[[UsageError], None]) -> list[Path]:
    """As paths from `folder`. Links, hidden files and what git would ignore are left out.

    The `.gitignore` files above it count up to its repository's top. Outside a repository, they
    count up to the current folder or `start`.
    """
    require_extra()
    folder = folder.resolve()
    repositories = [each for each in (folder, *folder.parents) if os.path.exists(each / ".git")]
    tops = (*repositories, Path().resolve(), start.resolve(), folder)
    top = next(each for each in tops if folder.is_relative_to(each))
    ignores = [
        *(rules for each in folder.parents if each.is_relative_to(top) for rules in _rules(each)),
        *_rules(top, ".git/info/exclude"),
    ]
    return sorted(path.relative_to(folder) for path in _walk(folder, ignores, fail))


def _walk(top: Path, outer: _Ignores, fail: Callable[[UsageError], None]) -> Iterator[Path]:
    waiting = [(top, outer)]
    while waiting:
        folder, ignores = waiting.pop()
        ignores = _rules(folder) + ignores
        try:
            entries = [each for each in os.scandir(folder) if not each.name.startswith(".")]
        except OSError as error:
            fail(UsageError(f"Cannot list {folder}: {error.strerror}."))
            continue
        for entry in entries:
            path = folder / entry.name
            if entry.is_dir(follow_symlinks=False) and not _is_ignored(path, ignores, "/"):
                waiting.append((path, ignores))
            elif _is_document(entry) and not _is_ignored(path, ignores):
                yield path


def _is_document(entry: os.DirEntry[str]) -> bool:
    is_known = os.path.splitext(entry.name)[1].lower() in SYNTAX_BY_SUFFIX
    is_prose = is_known and not _NOT_PROSE.fullmatch(entry.name)
    return is_prose and entry.is_file(follow_symlinks=False)


def _is_ignored(path: Path, ignores: _Ignores, ending: str = "") -> bool:
    verdicts = (
        patterns.check_file(f"{path.relative_to(base)}{ending}").include
        for base, patterns in ignores
    )
    return next((each for each in verdicts if each is not None), False)


def _rules(folder: Path, name: str = ".gitignore") -> _Ignores:
    """Like git, it passes over a file that it cannot read and a line that is no pattern."""
    from pathspec import GitIgnoreSpec

    if not os.path.isfile(folder / name) or not os.access(folder / name, os.R_OK):
        return []
    patterns = GitIgnoreSpec([])
    for line in (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines():
        with suppress(ValueError):
            patterns += GitIgnoreSpec.from_lines([line])
    return [(folder, patterns)]
