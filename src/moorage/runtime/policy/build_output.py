"""Recognising what a build made, and can make again.

A marker file or an ignore rule says so only if no command put it over files that were already
there. Those that a command did put there are remembered, beside the workspace's other grants.
"""

import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from moorage.core.documents import DocumentStore
from moorage.core.effects import FOLDER, Step, path_label
from moorage.core.renames import move_sources
from moorage.runtime.path_kinds import (
    COMPILED_MAGIC,
    OFTEN_OUTPUT,
    is_always_output,
    is_library,
    is_object_file,
)
from moorage.runtime.policy.git_view import GitError, GitView, GitViews
from moorage.runtime.policy.rules import RuleBook
from moorage.runtime.private_state import PrivateState

_CACHE_TAG, _SIGNATURE = b"CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55"
_VENV_CONFIG = b"pyvenv.cfg"
_VENV_PARTS = frozenset(b"bin etc include lib lib64 man share pyvenv.cfg .gitignore .lock".split())
_IGNORE_FILES = (b".gitignore", b"info/exclude")
_PROBE = b"/.any-name-at-all"

FindOutput = Callable[[Collection[bytes]], Awaitable[set[bytes]]]
"""Gives those of the folder's paths that are build output."""


def may_plant(step: Step) -> bool:
    return step.after is not None and step.path.endswith((_CACHE_TAG, _VENV_CONFIG, *_IGNORE_FILES))


class BuildOutput:
    """Judges paths of the folder as it is before a change. Everything blocks."""

    def __init__(self, views: GitViews, rules: RuleBook, documents: DocumentStore) -> None:
        self._views = views
        self._rules = rules
        self._planted = PrivateState(documents, "planted-markers", bool)
        self._top = views.absolute(FOLDER, b"")

    def among(self, paths: Iterable[bytes]) -> set[bytes]:
        distrusted = set(map(bytes.fromhex, self._planted.read()))
        found, markers = set(), dict[bytes, bytes | None]()
        if_ignored: dict[bytes, bytes] = {}
        for path in paths:
            if is_always_output(path) or self._rules.is_build_output(path_label(FOLDER, path)):
                found.add(path)
                continue
            for directory in (each for each in _from_the_top(path) if each not in distrusted):
                if directory not in markers:
                    markers[directory] = self._marker_in(directory)
                inner = path[len(directory) + 1 :].partition(b"/")[0]
                if markers[directory] == _CACHE_TAG or (
                    markers[directory] and inner in {b"", *_VENV_PARTS}
                ):
                    found.add(path)
                    break
                if directory.rpartition(b"/")[2] in OFTEN_OUTPUT and not self._is_file(directory):
                    if_ignored.setdefault(path, directory + _PROBE)
            else:
                if is_object_file(path) and self._is_compiled(path):
                    found.add(path)
                elif path not in if_ignored and path not in distrusted and self._is_program(path):
                    if_ignored[path] = path
        ignored = self._ignored({*if_ignored, *if_ignored.values()})
        return found | {
            path
            for path, probe in if_ignored.items()
            if probe in ignored and (path in ignored or probe == path + _PROBE)
        }

    def note_planted(self, steps: Sequence[Step]) -> None:
        """Remember what these steps would disguise as build output, though it was here before."""
        planting = [step for step in steps if may_plant(step)]
        moved_to = {path for root, path in move_sources(steps) if root == FOLDER}
        receiving = {directory for path in moved_to for directory in _from_the_top(path)}
        suspects: set[bytes] = set()
        for step in planting:
            directory, _, name = step.path.rpartition(b"/")
            is_new = step.before is None or name == _CACHE_TAG
            if name in (_CACHE_TAG, _VENV_CONFIG) and step.root == FOLDER and is_new:
                is_marked = self._marker_in(directory) is not None
                if directory in receiving or (self._has_files(directory) and not is_marked):
                    suspects.add(directory)
        if any(step.path.endswith(_IGNORE_FILES) for step in planting):
            suspects |= self._could_be_hidden([*self._not_ignored(planting), *moved_to])
        made = {s.path for s in steps if s.before is None and s.root == FOLDER} - receiving
        known = set(map(bytes.fromhex, self._planted.read()))
        if (now := (known - made) | suspects) != known:
            self._planted.write({path.hex(): True for path in now})

    def _could_be_hidden(self, paths: Iterable[bytes]) -> set[bytes]:
        found = set()
        for path in paths:
            found |= {d for d in _from_the_top(path) if d.rpartition(b"/")[2] in OFTEN_OUTPUT}
            if self._is_program(path):
                found.add(path)
        return found

    def _not_ignored(self, planting: Sequence[Step]) -> Iterator[bytes]:
        """The folder's files below these ignore files, which the present rules let through."""
        for step in (each for each in planting if each.path.endswith(_IGNORE_FILES)):
            directory = os.path.dirname(self._views.absolute(step.root, step.path))
            if step.path.endswith(b"exclude"):
                directory = os.path.dirname(os.path.dirname(directory))
            directory = max(directory, self._top, key=len)
            if os.path.isdir(directory) and not is_always_output(step.path):
                with suppress(GitError):
                    view = self._view_of(directory)
                    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
                    names = view.run("--literal-pathspecs", *listing, "--", os.fsdecode(directory))
                    for name in names.split(b"\0")[:-1]:
                        yield os.path.relpath(os.path.join(view.repository.top, name), self._top)

    def _ignored(self, paths: Collection[bytes]) -> set[bytes]:
        """Git does not count a tracked file as ignored."""
        by_view: dict[GitView, dict[bytes, bytes]] = defaultdict(dict)
        found = set()
        with suppress(GitError):
            for path in paths:
                absolute = os.path.join(self._top, path)
                view = self._view_of(os.path.dirname(absolute))
                by_view[view][b"./" + os.path.relpath(absolute, view.repository.top)] = path
            for view, names in by_view.items():
                given = (name + b"\0" for name in names)
                answer = view.run("check-ignore", "-z", "--stdin", given=given)
                found |= {names[name] for name in answer.split(b"\0") if name in names}
        return found

    def _view_of(self, directory: bytes) -> GitView:
        repository = self._views.owner_of(directory)
        return (
            self._views.before(repository)
            if repository
            else self._views.without_repository(self._top)
        )

    def _marker_in(self, directory: bytes) -> bytes | None:
        if self._start_of(os.path.join(directory, _CACHE_TAG)).startswith(_SIGNATURE):
            return _CACHE_TAG
        return _VENV_CONFIG if self._start_of(os.path.join(directory, _VENV_CONFIG)) else None

    def _has_files(self, directory: bytes) -> bool:
        try:
            return bool(os.listdir(os.path.join(self._top, directory)))
        except OSError as error:
            return isinstance(error, PermissionError)

    def _is_file(self, path: bytes) -> bool:
        absolute = os.path.join(self._top, path)
        return os.path.islink(absolute) or os.path.isfile(absolute)

    def _is_program(self, path: bytes) -> bool:
        may_be = is_library(path) or os.access(os.path.join(self._top, path), os.X_OK)
        return may_be and self._is_compiled(path)

    def _is_compiled(self, path: bytes) -> bool:
        return self._start_of(path).startswith(COMPILED_MAGIC)

    def _start_of(self, path: bytes) -> bytes:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError):
            descriptor = os.open(os.path.join(self._top, path), flags)
            try:
                return os.pread(descriptor, len(_SIGNATURE), 0)
            finally:
                os.close(descriptor)
        return b""


def _from_the_top(path: bytes) -> Iterator[bytes]:
    """Each directory on the way to a path, and the path itself, which may be one too."""
    end = 0
    while (end := path.find(b"/", end + 1)) > 0:
        yield path[:end]
    yield path
