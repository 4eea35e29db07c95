"""Giving the first reply again when a request is repeated with the same `Idempotency-Key`."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from weakref import WeakValueDictionary

from starlette.responses import Response

from moorage.gateways.api.problems import Problem

HEADER = "Idempotency-Key"

_MOST_REPLIES = 5000
_MOST_BYTES = 32 << 20


class Replies:
    """The newest successful ones. A request that failed changed nothing, so it may run again."""

    def __init__(self) -> None:
        self._replies: OrderedDict[Hashable, tuple[str, Response]] = OrderedDict()
        self._bytes = 0
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def once(
        self, key: Hashable, fingerprint: str, respond: Callable[[], Awaitable[Response]]
    ) -> Response:
        """A repeat that arrives while the first is still at work waits for it."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            if key not in self._replies:
                self._remember(key, fingerprint, await respond())
            first, response = self._replies[key]
        if first != fingerprint:
            raise Problem(422, "key_reused", f"This {HEADER} was used for another request.")
        return response

    def _remember(self, key: Hashable, fingerprint: str, response: Response) -> None:
        self._bytes += len(response.body)
        while self._replies and (len(self._replies) >= _MOST_REPLIES or self._bytes > _MOST_BYTES):
            self._bytes -= len(self._replies.popitem(last=False)[1][1].body)
        self._replies[key] = fingerprint, response
