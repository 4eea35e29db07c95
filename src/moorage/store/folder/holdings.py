"""Choosing, for each path, a holding directory that its files can be renamed to and from."""

import itertools
import os
import sys
from contextlib import suppress

from moorage.core.attributes import DEFAULT_ACL
from moorage.store.folder.places import Places
from moorage.store.folder.plan import STATE, Place
from moorage.store.folder.syscalls import on_one_mount
from moorage.store.tree import Tree, parent_of

_PREFIX = b".moorage-applying-"


class Holdings:
    """The workspace's own is best, since nothing then shows in the folder. For a path on another
    mount, one is made at the top of that mount, or of the root, for as long as it is needed."""

    def __init__(self, places: Places, *, may_use_state: bool) -> None:
        self.inside: dict[Place, Place] = {}
        """Those in the roots, each with a path that needs it."""
        self._places = places
        self._may_use_state = may_use_state
        self._token = os.urandom(6).hex().encode()
        self._numbers = itertools.count()
        self._by_directory: dict[Place, Place] = {}

    def of(self, root: str, tree: Tree, path: bytes) -> Place:
        """`tree` is the root as it is now, where the parent of `path` may not exist yet."""
        directory, unknown = parent_of(path), []
        while (holding := self._by_directory.get((root, directory))) is None:
            unknown.append(directory)
            try:
                holding = self._find(root, tree, directory)
                break
            except (FileNotFoundError, NotADirectoryError):
                directory = parent_of(directory)
        for directory in unknown:
            self._by_directory[root, directory] = holding
        return holding

    def are_shared(self, root: str, tree: Tree, first: bytes, second: bytes) -> bool:
        """Whether a file can be renamed from the one path to the other."""
        try:
            return self.of(root, tree, first) == self.of(root, tree, second)
        except OSError:
            return False

    def new_slot(self, root: str, tree: Tree, path: bytes) -> Place:
        name, directory = holding = self.of(root, tree, path)
        if name != STATE:
            self.inside.setdefault(holding, (root, path))
        start = directory + b"/" if directory else b""
        return name, b"%s%s.%d" % (start, self._token, next(self._numbers))

    def make(self, holding: Place) -> None:
        parent, name = self._places.locate(holding)
        os.mkdir(name, 0o700, dir_fd=parent)
        directory = self._places[holding[0]].directory(holding[1])
        if sys.platform == "linux":
            with suppress(OSError):  # Staged files must not inherit the parent's default ACL.
                os.removexattr(f"/proc/self/fd/{directory}", DEFAULT_ACL)
        # A `git add` that runs meanwhile must ignore this directory.
        flags = os.O_WRONLY | os.O_CREAT
        with open(os.open(".gitignore", flags, 0o600, dir_fd=directory), "wb") as file:
            file.write(b"*\n")

    def _find(self, root: str, tree: Tree, directory: bytes) -> Place:
        here = os.dup(tree.directory(directory))
        try:
            if self._may_use_state and on_one_mount(here, self._places[STATE].directory(b"")):
                return STATE, b""
            top = b""
            for name in directory.split(b"/") if directory else ():
                if on_one_mount(here, tree.directory(top)):
                    break
                top = os.path.join(top, name)
            return root, os.path.join(top, _PREFIX + self._token)
        finally:
            os.close(here)
