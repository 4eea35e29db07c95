"""Finding out, for `doctor`, which of the safeguards a folder's filesystem supports."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from moorage.core.file_clock import dividing_time
from moorage.core.file_lease import lease_says_open
from moorage.store.folder import syscalls

_SLOW_TICK = 0.05


class Ability(Struct, frozen=True):
    """`otherwise` is shown in place of the claim where that does not hold."""

    claim: str
    holds: bool
    otherwise: str


def examine_folder(folder: Path, home: Path) -> list[Ability]:
    """This works in a temporary directory inside the folder, and so may raise `OSError`."""
    with tempfile.TemporaryDirectory(prefix=".moorage-doctor-", dir=folder) as top:
        for name in "ab":
            Path(top, name).touch()
        began = time.monotonic()
        for _ in range(2):
            dividing_time(top, top)
        is_quick = time.monotonic() - began < _SLOW_TICK
        directories = [os.open(path, os.O_RDONLY) for path in (top, home)]
        try:
            can_exchange = False
            with suppress(OSError):
                syscalls.exchange((directories[0], b"a"), (directories[0], b"b"))
                can_exchange = True
            is_beside_home = syscalls.on_one_mount(*directories)
        finally:
            for descriptor in directories:
                os.close(descriptor)
        with Path(top, "a").open("rb") as file:
            has_leases = lease_says_open(file.fileno()) is False
    return [
        Ability(
            "A file is replaced in one step",
            can_exchange,
            "A file is replaced in two steps, so other programs may find it missing for a moment.",
        ),
        Ability(
            "The kernel tells which files are open for writing",
            has_leases,
            "Open files are noticed only in the programs that you can see on this machine.",
        ),
        Ability(
            "File times are fine enough to order edits at once",
            is_quick,
            "File times are coarse, so each command first waits for the clock to move on.",
        ),
        Ability(
            "New files are prepared outside the folder",
            is_beside_home,
            "MOORAGE_HOME is on another mount, so new files are prepared in a hidden folder here.",
        ),
    ]
