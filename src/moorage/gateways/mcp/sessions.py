"""Giving each client one session, which starts with the first tool that needs it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

from moorage.runtime.session import Session
from moorage.runtime.workspace import Workspace

_REMEMBERED = 10_000


class Sessions:
    """Only IDs are kept, because a server closes a workspace that is idle."""

    def __init__(self) -> None:
        self._ids: dict[Hashable, str] = {}
        self._starting = asyncio.Lock()

    async def of(
        self, client: Hashable, workspace: Workspace, start: Callable[[], Awaitable[Session]]
    ) -> Session:
        async with self._starting:
            self._ids[client] = id = self._ids.pop(client, None) or (await start()).id
            if len(self._ids) > _REMEMBERED:
                del self._ids[next(iter(self._ids))]
        return await workspace.session(id)
