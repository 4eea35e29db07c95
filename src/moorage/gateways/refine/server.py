"""Accepting connections: the handshake (section 8), then the command loop (sections 10 and 15)."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from moorage.gateways.refine.endpoint import published
from moorage.gateways.refine.link import Link
from moorage.gateways.refine.run import Run
from moorage.gateways.refine.runs import Runs
from moorage.gateways.refine.settings import Settings
from moorage.protocols.refine import messages as m
from moorage.protocols.refine.discovery import DESCRIPTOR_NAME, Descriptor
from moorage.protocols.refine.errors import ProtocolError
from moorage.protocols.refine.sequencing import Counter
from moorage.protocols.refine.stream import FrameStream
from moorage.protocols.refine.values import Count, Identifier, Value
from moorage.writing.checker import Checker

logger = logging.getLogger(__name__)

_BAD_SNAPSHOT = ("duplicate-source-id", "source-byte-limit")
_BAD_RANGE = ("range-overflow", "visible-range")


class _Header(Value, frozen=True):
    """Read first, since a wrong sequence and a wrong document each have a fault of their own."""

    type: Literal["command"]
    sequence: Count
    id: Identifier


@asynccontextmanager
async def serve(
    folder: Path, checker: Checker, settings: Settings | None = None
) -> AsyncIterator[Path]:
    """Serve for the length of the block. Gives the descriptor's path."""
    with published(folder) as (listener, descriptor):
        server = _Server(descriptor, checker, settings or Settings())
        accepting = await asyncio.start_unix_server(server.accept, sock=listener)
        try:
            yield folder / DESCRIPTOR_NAME
        finally:
            accepting.close()
            await server.aclose()


class _Server:
    def __init__(self, descriptor: Descriptor, checker: Checker, settings: Settings) -> None:
        self._descriptor = descriptor
        self._settings = settings
        self._runs = Runs(checker, settings)
        self._connections: set[asyncio.Task[None]] = set()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        stream = FrameStream(reader, writer)
        if len(self._connections) >= 4 * self._settings.max_clients or not stream.is_same_user():
            stream.close()
            return
        task = asyncio.create_task(self._converse(stream))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def aclose(self) -> None:
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
        self._runs.clear()

    async def _converse(self, stream: FrameStream) -> None:
        try:
            if (value := await self._authenticated(stream)) is None:
                return
            hello = _read_hello(value)
            admitted = hello if isinstance(hello, m.Rejected) else await self._runs.admit(hello)
            if isinstance(admitted, m.Rejected):
                stream.write(m.encode(admitted))
                return
            run, is_resumed = admitted
            epoch = self._descriptor.server_epoch
            link = Link(stream, epoch)
            try:
                stream.write(m.encode(m.Welcome(m.VERSION, epoch, is_resumed, m.LIMITS, ())))
                run.attach(link)
                await _obey(stream, link, run)
            finally:
                self._runs.release(run)
        finally:
            await stream.aclose()

    async def _authenticated(self, stream: FrameStream) -> dict[str, Any] | None:
        """Whoever lacks the token learns nothing."""
        with suppress(ProtocolError, TimeoutError):
            async with asyncio.timeout(self._settings.hello_seconds):
                value = await stream.read() or {}
            token, ours = value.get("launchToken"), self._descriptor.launch_token
            is_hello = value.get("type") == "hello" and isinstance(token, str)
            if is_hello and hmac.compare_digest(str(token).encode(), ours.encode()):
                return value
        return None


def _read_hello(value: dict[str, Any]) -> m.Hello | m.Rejected:
    try:
        version: m.Version = m.convert(value.get("protocol"), m.Version)
        if version != m.VERSION:
            return m.Rejected("incompatibleProtocol", "none", m.VERSION, version)
        hello: m.Hello = m.convert(value, m.Hello)
    except ProtocolError:
        return m.Rejected("invalidClient", "none", m.VERSION)
    return hello


async def _obey(stream: FrameStream, link: Link, run: Run) -> None:
    commands = Counter()
    try:
        while not stream.is_closing and (value := await stream.read()) is not None:
            header: _Header = m.convert(value, _Header)
            commands.advance(header.sequence)
            _dispatch(value, header.id, link, run)
            await asyncio.sleep(0)  # A burst from one client must not starve the others.
    except ProtocolError as error:
        link.send(
            m.Fault("invalidSequence" if error.reason == "sequence" else "malformedMessage", True)
        )
    except Exception as error:
        # Its message may quote the user's text, so only its type is logged.
        logger.error("A Refine connection failed with %s.", type(error).__name__)
        link.send(m.Fault("internalError", True))


def _dispatch(value: dict[str, Any], command_id: str, link: Link, run: Run) -> None:
    try:
        command: m.Command = m.convert(value, m.Command)
    except ProtocolError as error:
        if error.reason in _BAD_SNAPSHOT:
            link.send(m.ResyncRequired("invalidDocument"), command_id)
        elif error.reason in _BAD_RANGE:
            link.send(m.Fault("invalidDocument", False), command_id)
        else:
            raise
    else:
        run.obey(command.command, command_id)
