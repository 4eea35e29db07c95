"""Forwarding ports of the host's loopback to servers in the sandbox."""

import asyncio
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from moorage.core.documents import DocumentStore
from moorage.core.errors import MoorageError, StateError, UsageError
from moorage.core.events import ApprovalRequested, Concern
from moorage.core.hosts import parse_ports
from moorage.core.progress import Progress, ProgressSink
from moorage.core.sandbox import NetworkedSandbox
from moorage.runtime.egress.programs import Caller, Reply
from moorage.runtime.egress.relay import relay
from moorage.runtime.egress.streams import Streams
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.presence import Presence, announced
from moorage.runtime.private_state import PrivateState

_MOST_CONNECTIONS = 256
_MOST_PORTS = 32
_REFRESH_SECONDS = 0.5
_USAGE = "Usage: publish PORT | publish HOST_PORT:PORT"


class _Published(NamedTuple):
    """`session` is the one whose servers it leads to, if it was published for just one."""

    port: int
    session: str | None
    listeners: list[asyncio.Server]


class Publisher:
    """`running` gives the commands and jobs that run now. A port stays open until `close`."""

    def __init__(
        self,
        asked: Sequence[int | str],
        running: Callable[[], list[Caller]],
        documents: DocumentStore,
        scratch: str,
        on_progress: ProgressSink,
    ) -> None:
        self.published: dict[int, _Published] = {}
        self._asked = dict(map(parse_ports, asked))
        self._running = running
        self._grants = PrivateState(documents, "ports", list[str])
        self._connections: set[asyncio.Task[None]] = set()
        self._following: dict[int, asyncio.Task[None]] = {}
        self._opening = asyncio.Lock()
        self._told: set[str] = set()
        self._scratch = scratch
        self._on_progress = on_progress
        self._notices = ExitStack()

    async def open_asked(self, caller: Caller) -> None:
        """Before each command, since a port that was taken may have been freed."""
        successes, failures = [], []
        for outer, inner in self._asked.items():
            try:
                _check_sandbox(caller, outer, inner)
                if caller.sandbox and caller.sandbox.has_own_ports:
                    await self._open(outer, inner, None)
                successes.append(_success(outer, inner))
            except MoorageError as error:
                failures.append(str(error))
        for note in (*failures, *successes):  # A result has room for only so many notes.
            if note not in self._told:
                self._told.add(note)
                caller.note(note)
                self._on_progress(Progress(note))  # The result comes only when the server stops.

    async def program(self, caller: Caller, arguments: list[str]) -> Reply:
        """The sandbox's `publish`."""
        try:
            (entry,) = arguments
            outer, inner = parse_ports(entry)
        except ValueError as error:
            raise UsageError(_USAGE) from error
        if _check_sandbox(caller, outer, inner).has_own_ports:
            if not self._leads_to(outer, inner, caller.session):
                await self._ask(caller, outer, inner)
            await self._open(outer, inner, caller.session)
        return Reply(f"{_success(outer, inner)}\n".encode())

    async def grant_later(self, recorder: Recorder, request: ApprovalRequested) -> None:
        self._grant(request.subject, recorder.session)
        if any(caller.session == recorder.session for caller in self._running()):
            with suppress(MoorageError):  # The model is told to run `publish` again, and hears why.
                await self._open(*parse_ports(request.subject.split()[-1]), recorder.session)

    async def close(self) -> None:
        self._notices.close()
        for published in self.published.values():
            for listener in published.listeners:
                listener.close()
        if tasks := {*self._connections, *self._following.values()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _leads_to(self, outer: int, inner: int, session: str | None) -> bool:
        known = self.published.get(outer)
        return known is not None and known.port == inner and known.session in (None, session)

    async def _ask(self, caller: Caller, outer: int, inner: int) -> None:
        subject = f"port {inner}" if outer == inner else f"port {outer}:{inner}"
        if caller.mode == "trust" or caller.session in self._grants.read().get(subject, []):
            return
        remedy = f"The user can also start Moorage with `--publish {subject.split()[-1]}`."
        if caller.mode == "read-only" or caller.questions is None:
            raise StateError("A background job or a read-only session cannot ask for that.", remedy)
        concern = Concern("port", f"Serves the sandbox's port {inner} at your localhost:{outer}")
        decision = await caller.questions.ask("port", subject, concern)
        if decision is None:
            raise StateError(f"Publishing {subject} needs approval.", remedy)
        if not decision.approved:
            raise StateError(f"The user did not allow {subject} to be published.")
        self._grant(subject, caller.session)

    def _grant(self, subject: str, session: str) -> None:
        with self._grants.changing() as grants:
            grants[subject] = [*{*grants.get(subject, []), session}]

    async def _open(self, outer: int, inner: int, session: str | None) -> None:
        async with self._opening:
            if self._leads_to(outer, inner, session):
                return
            if len(self.published) >= _MOST_PORTS:
                raise StateError(f"{_MOST_PORTS} ports are published already, which is the limit.")
            accept = partial(self._accept, outer)
            try:
                listeners = [await asyncio.start_server(accept, "127.0.0.1", outer)]
            except OSError as error:
                raise StateError(
                    f"Port {outer} could not be published: {os.strerror(error.errno or 0)}.",
                    f"Name another port of the host first, as in {outer % 60000 + 1000}:{inner}.",
                ) from error
            with suppress(OSError):  # Browsers try this one first, where there is IPv6.
                listeners.append(await asyncio.start_server(accept, "::1", outer))
            self.published[outer] = _Published(inner, session, listeners)
            self._notices.enter_context(announced(self._scratch, Presence(session, port=outer)))

    def _accept(
        self, outer: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if len(self._connections) >= _MOST_CONNECTIONS or outer not in self.published:
            writer.transport.abort()
            return
        task = asyncio.create_task(self._forward(self.published[outer], (reader, writer)))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: writer.transport.abort())

    async def _forward(self, published: _Published, client: Streams) -> None:
        with suppress(OSError):
            await relay(client, await asyncio.open_connection(sock=await self._reach(published)))
            client[1].close()
            await client[1].wait_closed()

    async def _reach(self, published: _Published) -> socket.socket:
        """Each branch has a loopback of its own, so try them in turn: jobs first, newest first."""
        callers = sorted(self._running(), key=lambda each: not each.questions)
        for caller in reversed(callers):
            if caller.sandbox and published.session in (None, caller.session):
                with suppress(OSError):
                    server = await caller.sandbox.connect(published.port)
                    if caller.questions and id(caller) not in self._following:
                        following = asyncio.create_task(self._follow(caller, caller.sandbox))
                        self._following[id(caller)] = following
                    return server
        raise ConnectionRefusedError

    async def _follow(self, caller: Caller, sandbox: NetworkedSandbox) -> None:
        """A command that serves a browser is shown the user's edits, as a job is."""
        try:
            while any(each is caller for each in self._running()):
                await sandbox.hydrate()
                await asyncio.sleep(_REFRESH_SECONDS)
        finally:
            del self._following[id(caller)]


def _check_sandbox(caller: Caller, outer: int, inner: int) -> NetworkedSandbox:
    if caller.sandbox is None or not (caller.sandbox.has_own_ports or outer == inner):
        raise StateError(
            f"This sandbox cannot forward port {outer} to its port {inner}.",
            "Use `--sandbox overlay`.",
        )
    return caller.sandbox


def _success(outer: int, inner: int) -> str:
    return f"The sandbox's port {inner} is published at http://localhost:{outer}."
