"""A directory of one's own, in a scratch area that several processes share."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from moorage.sandbox.native.removal import removing

UNSAVED = "unsaved"
"""A directory with a file of this name holds a wrapped program's work, and is never removed."""

_PREFIX = "warm-"
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Claim:
    """A locked directory. The kernel drops the lock when the last holder dies, however it dies."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.lock = os.open(path, _DIRECTORY)
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.stat(path)  # Whoever held the lock until now may have removed it.
        except OSError:
            os.close(self.lock)
            raise

    def removing(self) -> Iterator[int]:
        """Remove it step by step. Whatever cannot be removed now is left for a later sweep."""
        try:
            with contextlib.suppress(OSError):
                if UNSAVED in (names := os.listdir(self.lock)):
                    return
                for name in names:
                    for _ in removing(self.lock, name):
                        yield 0
                os.rmdir(self.path)
        finally:
            os.close(self.lock)

    def remove(self) -> None:
        for _ in self.removing():
            pass


def claim_new(scratch: str) -> Claim:
    os.makedirs(scratch, 0o700, exist_ok=True)
    while True:
        path = os.path.join(scratch, _PREFIX + os.urandom(6).hex())
        os.mkdir(path, 0o700)
        # Another process may sweep it up before it is locked.
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            return Claim(path)


def claim_abandoned(scratch: str, *, unsaved: bool = False) -> list[Claim]:
    """Those whose owner has died: either the ones that hold unsaved work, or the others."""
    claims = []
    for name in os.listdir(scratch):
        if name.startswith(_PREFIX) and os.path.exists(f"{scratch}/{name}/{UNSAVED}") == unsaved:
            with contextlib.suppress(OSError):
                claims.append(Claim(os.path.join(scratch, name)))
    return claims
