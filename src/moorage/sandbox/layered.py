"""Reading a root through a branch's layer, as an overlay would show the two."""

import os
import stat

from moorage.core.effects import Root
from moorage.core.sandbox import SandboxSpec
from moorage.sandbox.entries import is_whiteout
from moorage.sandbox.tree import FILE_FLAGS, Cursor, Opener


def cursor_in(root: Root, spec: SandboxSpec, opener: Opener) -> Cursor:
    """At the top of what a command's changes are compared with."""
    if (layer := spec.layers.get(root.name)) is None:
        return Cursor(root.path, opener)
    return _LayeredCursor(layer, root.path, opener)


class _LayeredCursor(Cursor):
    """`_levels` has, for each directory on the way down, the cursors that are in it, top first."""

    def __init__(self, layer: str, root: str, opener: Opener) -> None:
        top = Cursor(layer, opener)
        try:
            self._levels = [[top, Cursor(root, opener)]]
        except BaseException:
            top.__exit__()
            raise
        self._names: list[bytes] = []
        self.fd = self._levels[0][-1].fd

    def __exit__(self, *_: object) -> None:
        for cursor in self._levels[0]:
            cursor.__exit__()

    def enter(self, name: bytes) -> None:
        first, *others = self._having(name)
        first.enter(name)
        self._levels.append(entered := [first])
        self._names.append(name)
        for cursor in others:
            if (status := cursor.status(name)) and stat.S_ISDIR(status.st_mode):
                cursor.enter(name)
                entered.append(cursor)
        self.fd = entered[-1].fd

    def leave(self) -> None:
        for cursor in self._levels.pop():
            cursor.leave()
        self._names.pop()
        self.fd = self._levels[-1][-1].fd

    def names(self) -> list[bytes]:
        here = self._levels[-1]
        if here[0] is not self._levels[0][0]:
            return here[0].names()
        own = here[0].names()
        hidden = {name for name in own if self.status(name) is None}
        return [*{*own, *(here[1].names() if here[1:] else ())} - hidden]

    def status(self, name: bytes) -> os.stat_result | None:
        for cursor in self._levels[-1]:
            if status := cursor.status(name):
                return None if is_whiteout(status) else status
        return None

    def link_target(self, name: bytes) -> bytes:
        return self._having(name)[0].link_target(name)

    def open(self, name: bytes, flags: int = FILE_FLAGS) -> int:
        return self._having(name)[0].open(name, flags)

    def may_enter(self, name: bytes) -> bool:
        return self._having(name)[0].may_enter(name)

    def _having(self, name: bytes) -> list[Cursor]:
        """From the one whose version of the name shows."""
        here = self._levels[-1]
        return here[1:] if here[1:] and here[0].status(name) is None else here
