"""Telling this machine's other processes what this one has going: programs, jobs and ports.

Each notice is a locked file, so it is gone with its process, however that ends.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from moorage.core.errors import StoreError
from moorage.core.turn_locks import open_lock_file


class Presence(Struct, frozen=True):
    """A wrapped `program` that is running, or a published `port` of this machine's loopback.

    A port with no `session` leads to the servers of any. With neither a program nor a port, it is
    one of the session's background jobs.
    """

    session: str | None
    program: str | None = None
    port: int | None = None


@contextmanager
def announced(scratch: str, presence: Presence) -> Iterator[None]:
    """If the notice cannot be written, the work goes on without it."""
    path = Path(scratch, "presence", os.urandom(8).hex())
    with ExitStack() as stack:
        with suppress(OSError, StoreError):
            stack.callback(os.close, descriptor := open_lock_file(str(path)))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, msgspec.json.encode(presence))
            # It gets the name that readers look for only now that it is locked and whole.
            stack.callback(path.rename(path.with_suffix(".json")).unlink, missing_ok=True)
        yield


def present_in(scratch: str) -> list[Presence]:
    found = []
    for path in sorted(Path(scratch, "presence").glob("*.json")):
        with suppress(FileNotFoundError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found.append(msgspec.json.decode(file.read(), type=Presence))
            else:
                path.unlink()
    return found
