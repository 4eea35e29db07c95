"""Telling other processes that a wrapped program has changes which are not collected yet.

Its owner keeps a file in the sandbox's directory for as long as that is so. Another process renames
the file to ask for them, and the owner removes it once it has collected them.
"""

import asyncio
from contextlib import suppress
from glob import glob
from pathlib import Path

_BUSY, _WANTED = "busy", "wanted"
_SECONDS_TO_ANSWER = 10
_POLL_SECONDS = 0.02


class BusySign:
    def __init__(self, directory: str, label: bytes = b"") -> None:
        self.label = label
        self._busy, self._wanted = Path(directory, _BUSY), Path(directory, _WANTED)

    @property
    def is_wanted(self) -> bool:
        return self._wanted.exists()

    def put_up(self, label: bytes) -> None:
        self._busy.write_bytes(label)

    def take_down(self) -> None:
        self._busy.unlink(missing_ok=True)
        self._wanted.unlink(missing_ok=True)

    async def ask_to_collect(self) -> None:
        with suppress(FileNotFoundError, TimeoutError):
            self._busy.rename(self._wanted)
            async with asyncio.timeout(_SECONDS_TO_ANSWER):
                while self.is_wanted:
                    await asyncio.sleep(_POLL_SECONDS)


def busy_views(scratch: str) -> list[BusySign]:
    found = []
    for name in glob(f"warm-*/{_BUSY}", root_dir=scratch):
        with suppress(FileNotFoundError):
            if label := (path := Path(scratch, name)).read_bytes():
                found.append(BusySign(str(path.parent), label))
    return found
