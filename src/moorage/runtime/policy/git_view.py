"""Asking git about a repository, as it is and as a change would leave it, without changing it.

A repository's configuration can name programs, and a command may have written it. So git is never
pointed at the repository. It is given a temporary git directory of links into the real one, with a
configuration of ours, and with the change's files in place of those that it replaces.
"""

import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import NamedTuple, Self

from moorage.core.effects import GIT, Root, Step

_SECONDS = 60
_FORMATS = re.compile(rb"^\s*(objectformat|refstorage)\s*=\s*(\w+)\s*$", re.I | re.M)
_ALTERNATES = b"objects/info/alternates"
_NOT_LINKED = re.compile(
    rb"(worktrees/[^/]+/)?(config|config\.worktree|commondir|hooks)(/.*)?", re.S
)


class GitError(Exception):
    """Git is missing, failed, or took too long."""


class Contents(NamedTuple):
    """Where a change's files can be had: by digest, and as in `SyncReport.staged`."""

    read: Callable[[str], bytes]
    staged: Mapping[str, str] = {}


class Repository(NamedTuple):
    """Absolute paths. `own` is where a linked worktree's part lies within `directory`."""

    directory: bytes
    top: bytes = b"/"
    own: bytes = b""


class GitView:
    """One state of one repository."""

    def __init__(self, git: str, repository: Repository, place: bytes) -> None:
        self.repository = repository
        self._git = git
        self._place = place

    def run(self, *arguments: str, given: Iterable[bytes] = (), **variables: str) -> bytes:
        """`given` is its input. An exit status of 1 means "none found", and is no failure."""
        environment = {
            name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ
        }
        environment |= {
            "GIT_DIR": os.fsdecode(os.path.join(self._place, self.repository.own)),
            "GIT_WORK_TREE": os.fsdecode(self.repository.top),
            "GIT_OPTIONAL_LOCKS": "0",
            **variables,
        }
        try:
            done = subprocess.run(
                [self._git, "-c", "core.fsmonitor=false", *arguments],
                input=b"".join(given),
                cwd=self.repository.top,
                env=environment,
                capture_output=True,
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError from error
        if done.returncode not in (0, 1):
            raise GitError(done.stderr)
        return done.stdout


class GitViews:
    """The repositories of a workspace around one change. Everything blocks."""

    def __init__(
        self,
        find_git: Callable[[], str | None],
        roots: Sequence[Root],
        steps: Sequence[Step],
        contents: Contents,
    ) -> None:
        self._find_git = find_git
        self._roots = {root.name: os.fsencode(os.path.realpath(root.path)) for root in roots}
        self._steps = steps
        self._contents = contents
        self._views: dict[tuple[Repository, bool], GitView] = {}
        self._owners: dict[bytes, Repository | None] = {}
        self._temporary = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._temporary.close()

    def absolute(self, root: str, path: bytes) -> bytes:
        return os.path.join(self._roots[root], path).rstrip(b"/")

    def owner_of(self, directory: bytes) -> Repository | None:
        """The repository whose working tree has this directory, which is an absolute path."""
        passed = []
        while directory not in self._owners:
            passed.append(directory)
            is_last = directory == b"/" or (
                GIT not in self._roots and directory in self._roots.values()
            )
            if (found := self._repository_at(directory)) or is_last:
                self._owners[directory] = found
            else:
                directory = os.path.dirname(directory)
        self._owners |= dict.fromkeys(passed, self._owners[directory])
        return self._owners[directory]

    def before(self, repository: Repository) -> GitView:
        return self._view(repository, is_after=False)

    def after(self, repository: Repository) -> GitView:
        return self._view(repository, is_after=True)

    def without_repository(self, top: bytes) -> GitView:
        """For reading the ignore files of a folder that has no repository."""
        return self._view(Repository(b"", top), is_after=False)

    @cached_property
    def _git(self) -> str:
        if git := self._find_git():
            return git
        raise GitError

    def _repository_at(self, top: bytes) -> Repository | None:
        if os.path.isdir(marker := os.path.join(top, b".git")):
            directory = marker
        elif line := _read(marker).partition(b"\n")[0].removeprefix(b"gitdir:").strip():
            directory = os.path.join(top, line)
        else:
            return None
        directory = os.path.realpath(directory)
        if not any((directory + b"/").startswith(root + b"/") for root in self._roots.values()):
            return None
        common, separator, name = directory.rpartition(b"/worktrees/")
        if separator and b"/" not in name and os.path.exists(directory + b"/commondir"):
            return Repository(common, top, b"worktrees/" + name)
        return Repository(directory, top)

    def _view(self, repository: Repository, *, is_after: bool) -> GitView:
        if (repository, is_after) not in self._views:
            from tempfile import TemporaryDirectory

            git, place = self._git, os.fsencode(self._temporary.enter_context(TemporaryDirectory()))
            try:
                self._build(repository, place, self._changed_in(repository) if is_after else {})
            except OSError as error:
                raise GitError from error
            self._views[repository, is_after] = GitView(git, repository, place)
        return self._views[repository, is_after]

    def _changed_in(self, repository: Repository) -> dict[bytes, Step]:
        start = repository.directory + b"/"
        paths = ((self.absolute(step.root, step.path), step) for step in self._steps)
        return {path.removeprefix(start): step for path, step in paths if path.startswith(start)}

    def _build(self, repository: Repository, place: bytes, changed: dict[bytes, Step]) -> None:
        real, files = repository.directory, _own_files(repository)
        if not real:
            for name in (b"objects", b"refs"):
                os.mkdir(os.path.join(place, name))
        for path, step in changed.items():
            if path.endswith(b"HEAD") or (path == _ALTERNATES and step.after is None):
                files.pop(path, None)
        directories = {
            path[:end]
            for path in (*files, *changed)
            for end in (0, *(match.start() for match in re.finditer(b"/", path)))
        }
        for directory in sorted(directories | changed.keys()):
            own = changed.get(directory)
            if own and not (own.after and own.after.type == "directory"):
                continue
            os.makedirs(os.path.join(place, directory), exist_ok=True)
            for name in _names(os.path.join(real, directory)) if real else ():
                path = os.path.join(directory, name)
                is_ours = path in directories or path in files or path in changed
                if not (is_ours or _NOT_LINKED.fullmatch(path)):
                    os.symlink(os.path.join(real, path), os.path.join(place, path))
        for path, step in changed.items():
            if not (path in files or path == _ALTERNATES or _NOT_LINKED.fullmatch(path)):
                self._place(step, os.path.join(place, path))
        for path, content in files.items():
            with suppress(FileNotFoundError), open(os.path.join(place, path), "wb") as file:
                file.write(content)

    def _place(self, step: Step, target: bytes) -> None:
        if not (step.after and step.after.type == "file" and step.after.digest):
            return
        staged = self._contents.staged.get(step.root)
        if staged and step.path.endswith(b".pack"):  # It may be too large to read.
            os.symlink(os.path.join(os.fsencode(staged), step.path), target)
        else:
            with open(target, "wb") as file:
                file.write(self._contents.read(step.after.digest))


def _own_files(repository: Repository) -> dict[bytes, bytes]:
    """Those that cannot be links, or that must not be the repository's."""
    real, own = repository.directory, repository.own
    config = b"[core]\nrepositoryformatversion = 1\n[extensions]\n"
    if not real:
        return {b"config": config, b"HEAD": b"ref: refs/heads/main\n"}
    config += b"".join(b"%s = %s\n" % each for each in _FORMATS.findall(_read(real + b"/config")))
    files = {b"config": config}
    for head in {b"HEAD", os.path.join(own, b"HEAD")}:
        files[head] = _read(os.path.join(real, head))
    if own:
        files[own + b"/commondir"] = b"../..\n"
    if lines := _read(os.path.join(real, _ALTERNATES)).splitlines():
        files[_ALTERNATES] = b"".join(os.path.join(real, b"objects", x) + b"\n" for x in lines)
    return files


def _names(directory: bytes) -> list[bytes]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(directory)
    return []


def _read(path: bytes) -> bytes:
    """It may be a pipe that a command has left there."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
        return file.read(1 << 20) or b""
    return b""
