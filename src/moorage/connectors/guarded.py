"""What holds for every kind of connector: checked arguments, limits, and no secret let out."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from typing import Any

import msgspec

from moorage.connectors.declaration import Common
from moorage.connectors.scrubbing import Scrubber
from moorage.connectors.transport import TooLargeError
from moorage.core.connector import (
    Connector,
    ConnectorError,
    ConnectorReply,
    ConnectorTool,
    NotSentError,
    RefusedError,
)
from moorage.core.errors import MoorageError, UsageError
from moorage.core.schemas import Validator, compile_schema
from moorage.core.text import inert_line

# A connector that minds its own time says more about what went wrong, so it is let speak first.
_GRACE_SECONDS = 1
_KEPT_KINDS = (UsageError, RefusedError, NotSentError)
_LARGE_REPLY = 1 << 18


@lru_cache(maxsize=256)
def _validator(schema: bytes) -> Validator:
    return compile_schema(msgspec.json.decode(schema))


class Guarded:
    def __init__(self, inner: Connector, declaration: Common, scrubber: Scrubber) -> None:
        self._inner = inner
        self._name = declaration.name
        self._limits = declaration.limits
        self._scrubber = scrubber
        self._unscrubbed: list[ConnectorTool] = []
        self._tools: dict[str, ConnectorTool] = {}

    async def tools(self) -> Sequence[ConnectorTool]:
        async with self._limited():
            if (tools := list(await self._inner.tools())) != self._unscrubbed:
                text = self._scrubber.data(msgspec.json.encode(tools))
                scrubbed = msgspec.json.decode(text, type=list[ConnectorTool])
                self._unscrubbed, self._tools = tools, {tool.name: tool for tool in scrubbed}
        return list(self._tools.values())

    def describe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        with self._scrubbing():
            self._check(tool, arguments)
            return self._scrubber.text(self._inner.describe(tool, arguments))

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ConnectorReply:
        if not self._tools:
            await self.tools()
        async with self._limited():
            self._check(tool, arguments)
            reply = await self._inner.call(tool, arguments)
            if len(reply.body) > self._limits.reply_bytes:
                raise TooLargeError(self._limits.reply_bytes)
            if len(reply.body) > _LARGE_REPLY:
                body = await asyncio.to_thread(self._scrubber.data, reply.body)
            else:
                body = self._scrubber.data(reply.body)
            media_type, problem = map(self._scrubber.text, (reply.media_type, reply.problem))
            return ConnectorReply(body, reply.ok, media_type, reply.status, problem)

    async def verify(self) -> None:
        async with self._limited():
            await self._inner.verify()

    async def aclose(self) -> None:
        with suppress(MoorageError):
            async with self._limited():
                await self._inner.aclose()

    def _check(self, tool: str, arguments: Mapping[str, Any]) -> None:
        if tool not in self._tools:
            raise UsageError(f"{self._name} has no tool {inert_line(tool)}.")
        try:
            validator = _validator(msgspec.json.encode(self._tools[tool].parameters))
        except ValueError:
            return  # A server whose schema is faulty must judge the arguments itself.
        for error in validator.iter_errors(dict(arguments)):
            flag = "".join(f"--{step}: " for step in [*error.absolute_path][:1])
            cause = inert_line(f"{flag}{error.message[-300:]}.")
            raise UsageError(cause, f"See `connector {self._name} {tool} --help`.")

    @asynccontextmanager
    async def _limited(self) -> AsyncIterator[None]:
        with self._scrubbing():
            async with asyncio.timeout(self._limits.timeout + _GRACE_SECONDS):
                yield

    @contextmanager
    def _scrubbing(self) -> Iterator[None]:
        scrubbed = self._scrubber.text
        try:
            yield
        except MoorageError as error:
            kind = next((each for each in _KEPT_KINDS if isinstance(error, each)), ConnectorError)
            raise kind(scrubbed(error.cause), scrubbed(error.remedy)) from None
        except TimeoutError:
            seconds = self._limits.timeout
            raise ConnectorError(f"{self._name} did not answer within {seconds:g} s.") from None
        except Exception as error:
            reason = scrubbed(f"{type(error).__name__}: {error}")
            raise ConnectorError(f"{self._name} failed: {inert_line(reason[:500])}") from None
