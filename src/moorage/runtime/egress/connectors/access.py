"""A workspace's connectors: attaching them, and finding the ones that a session may use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from moorage.core import events
from moorage.core.connector import Connector, ConnectorLibrary, ConnectorTool, Listing, RefusedError
from moorage.core.errors import NotFoundError, UsageError
from moorage.core.records import new_id
from moorage.core.store import Commit, WorkspaceStore
from moorage.core.text import inert_line, listed
from moorage.runtime.deployment import Deployment
from moorage.runtime.egress.connectors.attachments import Attachment, Attachments
from moorage.runtime.lease import SharedLease

_BRIEF_LENGTH = 80


@dataclass
class Reach:
    """One connector, as far as one attachment allows."""

    attachment: Attachment
    connector: Connector

    async def tools(self) -> list[ConnectorTool]:
        return [tool for tool in await self.connector.tools() if self.attachment.allows(tool.name)]

    async def tool(self, name: str) -> ConnectorTool:
        owner = self.attachment.connector
        for tool in await self.connector.tools():
            if tool.name == name and self.attachment.allows(name):
                return tool
            if tool.name == name:
                raise RefusedError(f"{owner} is attached without its tool {inert_line(name)}.")
        names = listed([tool.name for tool in await self.tools()], 30)
        raise UsageError(f"{owner} has no tool {inert_line(name)}.", f"It has: {names or 'none'}.")


class Connectors:
    """Get it as `Workspace.connectors`."""

    def __init__(
        self,
        store: WorkspaceStore,
        lease: SharedLease,
        deployment: Deployment,
        open_library: Callable[[], ConnectorLibrary] | None,
    ) -> None:
        self._store = store
        self._lease = lease
        self._open_library = open_library
        self._deployment = deployment
        self._library: ConnectorLibrary | None = None
        self._attachments = Attachments(deployment.documents)

    async def attach(
        self, name: str, *, session: str | None = None, tools: Sequence[str] | None = None
    ) -> Attachment:
        """Let the workspace, or one session of it, use a connector that the user has added."""
        if (listing := self._find(name)) is None:
            remedy = "Add it first, with `moorage connector add FILE`."
            if name in await self.declarations():
                remedy = (
                    f"This workspace carries its declaration. Read that with `moorage connector "
                    f"show {inert_line(name)}`, then add it with `add --imported`."
                )
            raise NotFoundError(f"You have no connector named {inert_line(name)}.", remedy)
        if session is not None and await self._store.session(session) is None:
            raise NotFoundError(f"This folder has no session {inert_line(session)}.")
        if tools is not None:
            whole = Reach(Attachment("", name, listing.id), await self._open(name))
            for tool in tools:
                await whole.tool(tool)
        await self._declare([listing])
        return self._attachments.add(listing, session, None if tools is None else tuple(tools))

    def detach(self, name: str, *, session: str | None = None) -> None:
        """From one session, or else from the workspace and all its sessions."""
        if not self._attachments.remove(name, session):
            where = "that session by itself" if session else "this workspace"
            raise NotFoundError(f"{inert_line(name)} is not attached to {where}.")

    def attachments(self) -> list[Attachment]:
        return [each for each in self._attachments.all() if self._listing_of(each)]

    async def declarations(self) -> dict[str, dict[str, Any]]:
        """The newest that the log has of each name. They grant nothing, and may be a stranger's."""
        found = [
            event
            for session in reversed(await self._store.sessions())
            for event in await self._store.read_events(
                session.id, types=[events.ConnectorDeclared.type]
            )
        ]
        payloads = (event.data for event in sorted(found, key=lambda event: event.at))
        return {p.name: p.declaration for p in payloads if isinstance(p, events.ConnectorDeclared)}

    async def refresh_declarations(self) -> None:
        """Bring the log level with what is attached, which the user may have added anew."""
        await self._declare([*filter(None, map(self._listing_of, self._attachments.all()))])

    def listings(self, session: str) -> list[Listing]:
        attachments = self._attachments.of(session)
        return [*filter(None, (self._listing_of(attachments[n]) for n in sorted(attachments)))]

    def briefing(self, session: str) -> str:
        """For the model's prompt."""
        names = [
            f"{each.name} ({inert_line(each.description[:_BRIEF_LENGTH])})".removesuffix(" ()")
            for each in self.listings(session)
        ]
        usage = "Call them with the `connector` command; `connector --help` tells how."
        return f"Connectors to outside services: {', '.join(names)}. {usage}" if names else ""

    async def reach(self, session: str, name: str) -> Reach:
        attachment = self._attachments.of(session).get(name)
        if attachment is None or self._listing_of(attachment) is None:
            raise RefusedError(
                f"No connector named {inert_line(name)} is attached to this session.",
                "Only the user can attach one, with `moorage connector attach`.",
            )
        return Reach(attachment, await self._open(name))

    async def fence(self) -> None:
        """Call just before a request leaves, which a worker that was replaced must not send."""
        await self._deployment.confirm_lease()

    async def aclose(self) -> None:
        if self._library:
            await self._library.aclose()

    def _find(self, name: str) -> Listing | None:
        if self._library is None and self._open_library:
            self._library = self._open_library()
        return self._library.find(name) if self._library else None

    def _listing_of(self, attachment: Attachment) -> Listing | None:
        listing = self._find(attachment.connector)
        return listing if listing and listing.id == attachment.listing else None

    async def _open(self, name: str) -> Connector:
        assert self._library is not None
        return await self._library.open(name)

    async def _declare(self, listings: Sequence[Listing]) -> None:
        """Put them in the log, which is how they travel in an export."""
        known = await self.declarations() if listings else {}
        payloads: list[events.EventData] = [
            events.ConnectorDeclared(name, declaration)
            for name, declaration in {each.name: each.declaration for each in listings}.items()
            if known.get(name) != declaration
        ]
        if not payloads:
            return
        async with self._lease.held():
            # A session on a branch may be under another lease.
            if newest := [info for info in await self._store.sessions() if not info.branch]:
                await self._store.commit(Commit(newest[0].id, None, payloads))
            else:
                started = events.SessionStarted(self._deployment.settings.mode)
                await self._store.commit(Commit(new_id("s"), None, [started, *payloads]))
