"""The record of one application of changes, from which any process can finish it or undo it."""

import os
import stat
from typing import Protocol

import msgspec
from msgspec import Struct

from moorage.core.effects import TimeChange

STATE = "state"
"""The name of the workspace's own holding directory, among the names of the roots."""

Place = tuple[str, bytes]
"""A root or `STATE`, and a path below it.

A *slot* is a place in a *holding directory*: a private directory on the same mount as a path that
is to change. New files wait there, and the files that they displace go there.
"""


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    """Enough to tell that a file is the same one, and that nobody has written to it.

    It leaves out the ctime, which a rename changes. A directory has only its inode.
    """

    inode: int
    size: int = 0
    mtime_ns: int = 0
    mode: int = 0

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        if stat.S_ISDIR(status.st_mode):
            return cls(status.st_ino)
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)


class Known(Struct, frozen=True, array_like=True, gc=False):
    """A file whose content is in the history, so that it may be deleted while it is unchanged."""

    stamp: Stamp
    digest: str | None


class Displaced(Known, frozen=True, array_like=True, gc=False):
    """What must be at `place` after the swap. It came from `origin`."""

    place: Place
    origin: Place


class Take(Struct, frozen=True, array_like=True, tag=True, gc=False):
    """Rename what is at `place` to `slot`."""

    place: Place
    slot: Place
    inode: int


class Put(Struct, frozen=True, array_like=True, tag=True, gc=False):
    """Rename `source` to `place`, or `exchange` the two. Undoing it renames the file to `back`."""

    place: Place
    source: Place
    back: Place
    inode: int
    exchange: bool


class SetMode(Struct, frozen=True, array_like=True, tag=True, gc=False):
    place: Place
    inode: int
    before: int
    after: int


Operation = Take | Put | SetMode


class Append(Struct, frozen=True, array_like=True):
    """Add `data` to a file that was `size` bytes long when the plan was made."""

    place: Place
    size: int
    data: bytes


class Plan(Struct):
    """It is committed once the journal has a finished entry after `last_entry`.

    `operations` come before the commit, and can be undone. `appends` and `times` cannot, so they
    come after it. `holdings` are the holding directories inside the roots, and `staged` the new
    files.
    """

    session: str
    last_entry: int
    holdings: list[Place] = []
    operations: list[Operation] = []
    staged: list[Known] = []
    displaced: list[Displaced] = []
    appends: list[Append] = []
    times: list[TimeChange] = []

    def clear(self) -> None:
        self.holdings, self.operations, self.staged, self.displaced = [], [], [], []
        self.appends, self.times = [], []


class PlanStore(Protocol):
    """Keeps a workspace's one unfinished plan. Its calls block."""

    def read(self) -> bytes:
        """Empty if there is none."""

    def write(self, data: bytes, *, synced: bool) -> None: ...


def encode_plan(plan: Plan) -> bytes:
    return msgspec.msgpack.encode(plan)


def decode_plan(data: bytes) -> Plan:
    return msgspec.msgpack.decode(data, type=Plan)
