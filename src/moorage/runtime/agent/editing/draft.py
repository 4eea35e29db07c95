"""The sandbox's files with changes that are only in memory, to try a patch before it is applied."""

from posixpath import normpath

from moorage.runtime.egress.programs import Shim


class Draft:
    def __init__(self, files: Shim) -> None:
        self._files = files
        self._changed: dict[str, bytes | None] = {}

    async def read(self, path: str) -> bytes | None:
        if (key := normpath(path)) in self._changed:
            return self._changed[key]
        return await self._files.read(path)

    async def write(self, path: str, data: bytes) -> None:
        self._changed[normpath(path)] = data

    async def remove(self, path: str) -> None:
        self._changed[normpath(path)] = None

    async def move(self, path: str, target: str) -> None:
        self._changed[normpath(target)] = await self.read(path)
        await self.remove(path)
