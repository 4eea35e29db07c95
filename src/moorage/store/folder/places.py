"""Access to the places that a plan names."""

import os
import stat
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from typing import Self

from moorage.core.effects import path_label
from moorage.core.text import inert_line
from moorage.store.durable import sync_filesystem, sync_path
from moorage.store.folder.plan import Place
from moorage.store.folder.syscalls import Located
from moorage.store.tree import Tree, parent_of

_SYNC_ONE_BY_ONE = 32


def label_of(place: Place) -> str:
    return inert_line(path_label(*place))


def parent_place(place: Place) -> Place:
    return place[0], parent_of(place[1])


class Places:
    """A tree for each name in `paths`, opened when it is first needed. See `Tree` for the rest."""

    def __init__(
        self, paths: Mapping[str, str], *, writable: bool = False, as_is: bool = False
    ) -> None:
        self.paths = paths
        self._options = {"writable": writable, "as_is": as_is}
        self._trees: dict[str, Tree] = {}
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def __getitem__(self, name: str) -> Tree:
        if name not in self._trees:
            tree = Tree(self.paths[name], **self._options)
            self._trees[name] = self._closing.enter_context(tree)
        return self._trees[name]

    def lstat(self, place: Place) -> os.stat_result | None:
        return self[place[0]].lstat(place[1])

    def locate(self, place: Place) -> Located:
        return self[place[0]].locate(place[1])

    def move(self, rename: Callable[[Located, Located], None], first: Place, second: Place) -> None:
        directory, name = self.locate(first)
        if first[0] != second[0]:
            rename((directory, name), self.locate(second))
        else:
            directory = os.dup(directory)  # Locating `second` may close this descriptor.
            try:
                rename((directory, name), self.locate(second))
            finally:
                os.close(directory)
        for tree, path in (first, second):
            self._trees[tree].forget_directories(path)

    def sync(self, files: Collection[Place], directories: Collection[Place]) -> None:
        """Flush each, or the whole of their filesystems where that is quicker or the only way.

        One that has moved or gone is passed over, since its parent is among them too.
        """
        if len(files) + len(directories) <= _SYNC_ONE_BY_ONE:
            with suppress(PermissionError):
                for place in files:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        self._sync_file(place)
                for name, path in directories:
                    with suppress(FileNotFoundError, NotADirectoryError):
                        sync_path(".", self[name].directory(path))
                return
        flushed = set()
        for name, path in {*map(parent_place, files), *directories}:
            with suppress(PermissionError, FileNotFoundError, NotADirectoryError):
                directory = self[name].directory(path)
                if (device := os.fstat(directory).st_dev) not in flushed:
                    sync_filesystem(".", directory)
                    flushed.add(device)

    def _sync_file(self, place: Place) -> None:
        parent, name = self.locate(place)
        can_open = stat.S_IFMT(os.lstat(name, dir_fd=parent).st_mode) in (
            stat.S_IFREG,
            stat.S_IFDIR,
        )
        sync_path(name if can_open else ".", parent)
