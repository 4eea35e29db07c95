"""Opening the user's connectors, and opening them again when the user has changed them."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.connectors.coded import Context, open_coded
from moorage.connectors.credentials import Credentials
from moorage.connectors.declaration import Coded, HttpService, LocalMcp, NoAuth, RemoteMcp, urls_of
from moorage.connectors.registry import Registration, Registry
from moorage.connectors.scrubbing import Scrubber
from moorage.core.connector import Connector, Listing, RefusedError
from moorage.core.documents import DocumentStore
from moorage.core.text import inert_line

if TYPE_CHECKING:
    from moorage.connectors.oauth import SignIn


class Library:
    """`writable` are the directories that commands can change."""

    def __init__(
        self,
        home: Path,
        environ: Mapping[str, str] = os.environ,
        writable: Sequence[str] = (),
        shared: DocumentStore | None = None,
    ) -> None:
        self._registry = Registry(home, shared=shared)
        self._environ = environ
        self._writable = writable
        self._scrubber = Scrubber()
        self._open: dict[str, tuple[tuple[Registration, int], Connector]] = {}
        # One that has been replaced may have a call under way, so it too stays until the end.
        self._closing = AsyncExitStack()

    def find(self, name: str) -> Listing | None:
        if (found := self._registry.read().connectors.get(name)) is None:
            return None
        return Listing(found.id, name, found.document.get("description", ""), found.document)

    async def open(self, name: str) -> Connector:
        from moorage.connectors.guarded import Guarded

        registration = self._registry.get(name)
        state = (registration, self._registry.read().secret_changes)
        if name not in self._open or self._open[name][0] != state:
            guarded = Guarded(self._bare(registration), registration.declaration, self._scrubber)
            self._closing.push_async_callback(guarded.aclose)
            self._open[name] = (state, guarded)
        return self._open[name][1]

    def sign_in(self, name: str) -> "SignIn":
        from moorage.connectors.oauth import SignIn

        return SignIn(name, self._registry, self._scrubber)

    async def aclose(self) -> None:
        self._open.clear()
        await self._closing.aclose()

    def _bare(self, registration: Registration) -> Connector:
        from moorage.connectors.auth import AuthenticatingTransport
        from moorage.connectors.declared import DeclaredConnector
        from moorage.connectors.service import Service

        declaration = registration.declaration
        credentials = Credentials(declaration, self._registry, self._environ, self._scrubber)

        def transport() -> AuthenticatingTransport:
            assert not isinstance(declaration, LocalMcp)
            return AuthenticatingTransport(
                urls_of(declaration)[0],
                declaration.auth,
                credentials,
                allow_private=registration.allow_private,
                reply_bytes=declaration.limits.reply_bytes,
            )

        if isinstance(declaration, HttpService):
            return DeclaredConnector(declaration, Service(transport(), declaration.limits))
        if isinstance(declaration, Coded):
            service = Service(transport(), declaration.limits) if declaration.base_url else None
            if service:
                self._closing.push_async_callback(service.aclose)
            return open_coded(declaration.entry_point, Context(declaration, credentials, service))
        from moorage.connectors import mcp_link
        from moorage.connectors.mcp_server import McpConnector

        if isinstance(declaration, RemoteMcp):
            is_signed_in = declaration.auth == NoAuth() and self._registry.has_sign_in(
                declaration.name
            )
            auth = self.sign_in(declaration.name).auth if is_signed_in else None
            dial, where = (
                partial(mcp_link.remote, declaration, transport, auth),
                declaration.mcp_url,
            )
        else:
            self._check_out_of_reach(declaration)
            directory = self._registry.home / "mcp" / declaration.name
            dial = partial(mcp_link.local, declaration, credentials, directory)
            where = shlex.join(declaration.mcp_command)
        is_remote = isinstance(declaration, RemoteMcp)
        timeout, trust = declaration.limits.timeout, registration.trust_read_only
        return McpConnector(dial, where, timeout, is_remote=is_remote, trust_hints=trust)

    def _check_out_of_reach(self, declaration: LocalMcp) -> None:
        """The server runs unconfined, so a command that could edit it could leave its sandbox."""
        program, *arguments = declaration.mcp_command
        search = declaration.env.get("PATH") or self._environ.get("PATH")
        for word in (shutil.which(program, path=search) or program, *arguments):
            places = (os.path.realpath(os.path.dirname(word)), os.path.realpath(word))
            is_inside = any(Path(p).is_relative_to(top) for p in places for top in self._writable)
            if os.path.isabs(word) and os.path.isfile(word) and is_inside:
                raise RefusedError(
                    f"{declaration.name} would run {inert_line(word)} outside the sandbox, and "
                    "commands can change that file.",
                    "The user must keep the server outside this folder.",
                )
