"""Instruction files: AGENTS.md, or CLAUDE.md where there is none."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from moorage.core.effects import FOLDER, Root
from moorage.core.errors import UsageError
from moorage.core.scope import Scope
from moorage.core.text import inert_line
from moorage.runtime.log.turn_state import Execution

_NAMES = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", "claude.md")
_GUIDE_BYTES = 64 * 1024
_MOST_PATHS = 200
_MOST_NEW_GUIDES = 5
_WORD = re.compile(r"""'([^'\n]{1,300})'|"([^"\n]{1,300})"|([\w./@+-]{1,300})""")
# Other people's packages bring guides of their own, which are not the user's instructions.
_VENDORED = frozenset({".git", "node_modules", "site-packages", "vendor"})


@dataclass
class Project:
    """The folder, and the repository around it, as a session may read them."""

    roots: tuple[Root, ...]
    scope: Scope

    @cached_property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.roots[0].path))

    @cached_property
    def directories(self) -> list[Path]:
        """From the repository's top down to the folder."""
        upwards = [self.folder, *self.folder.parents]
        if len(self.roots) > 1 and self.roots[0].shown_at is None:
            for depth, directory in enumerate(upwards):
                if os.path.lexists(directory / ".git"):
                    return upwards[depth::-1]
        return [self.folder]

    def resolved(self, path: Path) -> Path | None:
        """A command can plant a link, and this process can read what the command cannot."""
        real = Path(os.path.realpath(path))
        if real.is_relative_to(self.folder):
            return real if self.scope.can_read(str(real.relative_to(self.folder))) else None
        # No command can write above the folder, so the links there are the user's own.
        is_above = not path.is_relative_to(self.folder)
        return real if is_above and real.is_relative_to(self.directories[0]) else None


def read_start(path: Path, size: int) -> bytes | None:
    """Of a regular file. A command may have left a pipe under its name."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read(size)
    return None


def decoded(data: bytes) -> str:
    """Without a byte order mark, and with line feeds for every kind of line ending."""
    return re.sub("\r\n?", "\n", data.decode("utf-8-sig", "replace"))


def opening_guides(project: Project, home: Path | None) -> Iterator[str]:
    """For the prompt, the most general first."""
    if home and (guide := _guide(home, None)):
        yield f"The user's instructions for every folder, from their own {guide[0]}:\n{guide[1]}"
    for directory in project.directories:
        if guide := _guide(directory, project):
            name = os.path.relpath(directory / guide[0], project.folder)
            yield f"The user's instructions for this folder, from {name}:\n{guide[1]}"


def subfolder_guides(project: Project, execution: Execution, directory: str) -> dict[str, str]:
    """Each with its heading, of the subfolders that a command ended in, named or changed."""
    current = Path(directory)
    words = islice(_WORD.finditer(execution.started.command), _MOST_PATHS)
    named = [word[word.lastindex or 0] for word in words]
    changes = execution.effects.changes[:_MOST_PATHS] if execution.effects else []
    paths = [current, *(current / name for name in named)]
    paths += [Path(change.path) for change in changes if change.root == FOLDER]
    guides = {}
    for subfolder in _subfolders(project, paths):
        with suppress(UsageError):  # One that is not text is no reason to end a turn midway.
            if guide := _guide(project.folder / subfolder, project):
                place = inert_line(str(subfolder))
                guides[f"The user's instructions for {place}/, from its {guide[0]}:"] = guide[1]
    return dict(islice(guides.items(), _MOST_NEW_GUIDES))


def _subfolders(project: Project, paths: Iterable[Path]) -> list[Path]:
    found = set()
    for path in set(paths):
        inner = Path(os.path.relpath(project.roots[0].place / path, project.roots[0].place))
        if ".." not in inner.parts:
            found |= {each for each in (inner, *inner.parents) if _VENDORED.isdisjoint(each.parts)}
    return sorted(each for each in found if each.parts and os.path.isdir(project.folder / each))


def _guide(directory: Path, project: Project | None) -> tuple[str, str] | None:
    """The name and the text of a directory's instruction file."""
    for name in _NAMES:
        path = project.resolved(directory / name) if project else directory / name
        if path and (data := read_start(path, _GUIDE_BYTES + 1)) is not None:
            text = decoded(data[:_GUIDE_BYTES]).strip()
            if "\0" in text:
                raise UsageError(f"{name} is not UTF-8 text.", "Save it as UTF-8.")
            cut = "\n[The rest of the file is left out.]" if len(data) > _GUIDE_BYTES else ""
            return (name, text + cut) if text else None
    return None
